#include "plan/upgrade.h"

static bool is_elder_of(const Verdict *elder, const Verdict *later)
{
    return elder->consumer && later->consumer && verdict_is_managed(later) &&
           elder->record.identity.owner.uid == later->record.identity.owner.uid && elder->size.version &&
           elder->size.version < later->size.version;
}

/* Whether an upgrade from `elder` to `successor` has begun and not ended: pg_upgrade was the last to start
 * the old cluster, and the new one is not in service yet. */
static bool is_under_way(const Verdict *elder, const Verdict *successor)
{
    return is_elder_of(elder, successor) && elder->consumer->may_be_upgraded && successor->consumer->is_new;
}

bool upgrade_may_use_pages_of(const Verdict *verdict, const Verdict *other)
{
    if (is_elder_of(other, verdict))
        return verdict->consumer->is_new || other->consumer->may_be_upgraded;
    return is_under_way(verdict, other);
}

const Verdict *upgrade_find_elder(const Verdicts *verdicts, const Verdict *verdict)
{
    FOR_EACH_IN(other, *verdicts) {
        if (is_under_way(verdict, other))
            return verdict;
        if (is_under_way(other, verdict) && !pages_are_none(&other->record.promised))
            return other;
    }
    return NULL;
}
