/* What the two modes of transparent huge pages and vm.hugetlb_shm_group are to be set to, and when they are
 * put back. */
#include "plan/steps.h"

gid_t knobs_clusters_group(const Verdicts *verdicts)
{
    gid_t group = 0;

    FOR_EACH_IN(verdict, *verdicts) {
        const Consumer *consumer = verdict->consumer;
        if (!consumer || !verdict->wants_pages || !consumer->has_real_owner || !consumer->identity.owner.gid)
            continue;
        if (group && group != consumer->identity.owner.gid)
            return 0;
        group = consumer->identity.owner.gid;
    }
    return group;
}

static KnobValue wanted_group(const char *now, const KnobHistory *history, const Intent *intent,
                              gid_t clusters_group)
{
    const char *setting = intent->policy.shm_group;
    KnobValue value = { 0 };
    uint64_t number;

    /* `memory_bytes` is set by `plan --memory`, which plans for another host. A group's name may have another
     * gid there, so only a group that is given by number is planned. */
    if (intent->memory_bytes && number_parse(setting, &number) < 0)
        return value;
    if (!text_equal(setting, "auto"))
        return intent->configured_gid;
    bool is_free = text_equal(now, "0") || text_equal(now, history->written.text);
    if (is_free && clusters_group)
        PRINT(value.text, "%u", clusters_group);
    return value;
}

/* The config's value for a knob. THP for shared memory is left alone where `thp` is `keep` or `never`. */
static const char *setting_of(Knob knob, const Policy *policy)
{
    if (knob == KNOB_SHM_GROUP)
        return policy->shm_group;
    if (knob == KNOB_THP)
        return policy->thp;
    bool wants_thp = !text_equal(policy->thp, "never") && !text_equal(policy->thp, "keep");
    return policy->advises_shmem && wants_thp ? "advise" : "keep";
}

KnobPlan knobs_plan(Knob knob, const Host *host, KnobHistory history, const Intent *intent,
                    gid_t clusters_group)
{
    const char *setting = setting_of(knob, &intent->policy);
    KnobValue now = host->knobs[knob];
    KnobPlan plan = { .history = history };
    bool is_ours = text_equal(now.text, history.written.text);
    bool may_write =
        intent->occasion->sets_knobs && !intent->outcome.knob_refused[knob] && !intent->outcome.is_final;

    if (!now.text[0])
        return plan;
    /* `keep` and `release` put back the value that a knob had before we wrote it. If someone else has written
     * it since, their value stays. */
    if (text_equal(setting, "keep") || intent->occasion->releases) {
        if (may_write && is_ours && !text_equal(now.text, history.original.text))
            plan.write = history.original;
        else if (may_write)
            plan.history = (KnobHistory){ 0 };
        return plan;
    }

    /* THP for shared memory is changed only from the kernel's default of `never`. Any other mode, `deny`
     * above all, is someone's choice. */
    if (knob == KNOB_SHM_GROUP)
        plan.wanted = wanted_group(now.text, &history, intent, clusters_group);
    else if (knob == KNOB_THP || text_equal(now.text, "never") || text_equal(now.text, setting))
        SET(plan.wanted.text, setting);

    const char *override = host->overrides[knob].text;
    bool differs = knob == KNOB_THP_SHMEM ? text_equal(override, "never") : !text_equal(override, setting);
    plan.is_overridden = plan.wanted.text[0] && override[0] && differs;
    if (!may_write || !plan.wanted.text[0] || text_equal(plan.wanted.text, now.text))
        return plan;

    plan.write = plan.wanted;
    plan.history = (KnobHistory){ is_ours ? history.original : now, plan.wanted };
    plan.is_repair = text_equal(history.written.text, plan.wanted.text);
    return plan;
}
