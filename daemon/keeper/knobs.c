/* Transparent huge pages and vm.hugetlb_shm_group. */
#include "keeper/round.h"

/* The one group of the clusters that want pages; 0 if there is none, or more than one. */
static gid_t clusters_group(const Round *round)
{
    gid_t group = 0;

    FOR_EACH(cluster, round->clusters, round->cluster_count) {
        if (cluster_skip(round, cluster) != WANTS_PAGES || !cluster->owner.gid ||
            (cluster->owner_is_guess && !is_discovery_user(round->keeper->config, cluster->owner.uid)))
            continue;
        if (group && group != cluster->owner.gid)
            return 0;
        group = cluster->owner.gid;
    }
    return group;
}

static KnobValue group_wanted(const Round *round)
{
    const char *setting = round->keeper->config->shm_group, *now = round->host.knobs[KNOB_SHM_GROUP].text;
    KnobValue value = { 0 };
    gid_t group = 0;

    if (text_equal(setting, "auto")) {
        bool is_free =
            text_equal(now, "0") || text_equal(now, round->state.knobs[KNOB_SHM_GROUP].written.text);
        group = is_free ? clusters_group(round) : 0;
        if (!group)
            return value;
    } else if (text_equal(setting, "keep") || group_find(setting, &group) < 0) {
        return value;
    }
    PRINT(value.text, "%u", group);
    return value;
}

KnobValue knob_wanted(const Round *round, Knob knob)
{
    const KnobHistory *history = &round->state.knobs[knob];
    const char *now = round->host.knobs[knob].text;
    KnobValue value = { 0 };

    if (!now[0])
        return value;
    /* A value that someone has set since is theirs. */
    if (round->releasing)
        return !round->asked && text_equal(now, history->written.text) ? history->original : value;
    if (knob == KNOB_SHM_GROUP)
        return group_wanted(round);
    if (!text_equal(round->keeper->config->thp, "keep"))
        SET(value.text, round->keeper->config->thp);
    return value;
}

static int set_knob(Round *round, Knob knob, KnobValue wanted, Error *error)
{
    Kernel *kernel = round->keeper->kernel;
    KnobHistory *history = &round->state.knobs[knob], old_history = *history;
    KnobValue *now = &round->host.knobs[knob], before = *now;
    const char *path = kernel_knob_path(knob);

    if (!round->releasing) {
        /* What release puts back is the last value that was not ours. */
        if (!text_equal(before.text, history->written.text))
            history->original = before;
        history->written = wanted;
    }
    int r = round->save(round, false, error);
    if (r < 0)
        return r;

    r = kernel->write(kernel, path, wanted.text);
    kernel_read_knob(kernel, knob, now);
    if (!text_equal(now->text, wanted.text)) {
        *history = old_history;
        round_refused(round, path, r < 0 ? r : -EINVAL);
        return 0;
    }
    round->repaired |= text_equal(old_history.written.text, wanted.text);
    round_add_change(round, path, before.text, wanted.text);
    if (knob == KNOB_THP && text_equal(before.text, "never") && !round->releasing)
        words_add_format(&round->warnings,
                         "transparent huge pages were set to never, and are %s now; to leave them alone, "
                         "write `thp = keep` under [kernel]",
                         wanted.text);
    return 0;
}

int round_set_knobs(Round *round, Error *error)
{
    if (!round->releasing && (round->mode == PLAN_WATCH || round->mode == PLAN_PROTECT))
        return 0;

    for (Knob knob = 0; knob < KNOB_COUNT; knob++) {
        KnobValue wanted = knob_wanted(round, knob);
        const char *now = round->host.knobs[knob].text;
        int r = wanted.text[0] && !text_equal(wanted.text, now) ? set_knob(round, knob, wanted, error) : 0;
        if (r < 0)
            return r;
        if (round->releasing && !round->asked && (!wanted.text[0] || text_equal(wanted.text, now)))
            round->state.knobs[knob] = (KnobHistory){ 0 };
    }
    return 0;
}
