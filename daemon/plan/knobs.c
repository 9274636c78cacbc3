#include "plan/knobs.h"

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

    /* On another host, a group of the same name has another gid. */
    if (intent->memory_bytes && number_parse(setting, &number) < 0)
        return value;
    if (!text_equal(setting, "auto"))
        return intent->configured_gid;
    bool is_free = text_equal(now, "0") || text_equal(now, history->written.text);
    if (is_free && clusters_group)
        PRINT(value.text, "%u", clusters_group);
    return value;
}

KnobPlan knobs_plan(Knob knob, const Host *host, KnobHistory history, const Intent *intent, Mandate mandate,
                    gid_t clusters_group)
{
    const char *setting = knob == KNOB_THP ? intent->policy.thp : intent->policy.shm_group;
    KnobValue now = host->knobs[knob];
    KnobPlan plan = { .history = history };
    bool is_ours = text_equal(now.text, history.written.text);
    bool may_write = mandate.sets_knobs && !intent->outcome.knob_refused[knob];

    if (!now.text[0])
        return plan;
    /* To leave a setting alone is also to undo what we did to it. A value that someone has set since is
     * theirs. */
    if (text_equal(setting, "keep") || intent->occasion == OCCASION_RELEASE) {
        if (may_write && is_ours && !text_equal(now.text, history.original.text))
            plan.write = history.original;
        else if (may_write)
            plan.history = (KnobHistory){ 0 };
        return plan;
    }

    if (knob == KNOB_THP)
        SET(plan.wanted.text, setting);
    else
        plan.wanted = wanted_group(now.text, &history, intent, clusters_group);
    if (!may_write || !plan.wanted.text[0] || text_equal(plan.wanted.text, now.text))
        return plan;

    plan.write = plan.wanted;
    plan.history = (KnobHistory){ is_ours ? history.original : now, plan.wanted };
    plan.is_repair = text_equal(history.written.text, plan.wanted.text);
    return plan;
}
