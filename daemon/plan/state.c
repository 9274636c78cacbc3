#include "plan/state.h"

/* The ways to tell that a record is a consumer's, from the surest to the least sure. */
typedef enum {
    BY_DIRECTORY,
    BY_NAME,
    BY_INODE,
    BY_UNNAMED_KEYS,
    LIKENESSES
} Likeness;

State state_copy(const State *state)
{
    State copy = *state;

    copy.records.items = NULL;
    copy.records.count = 0;
    FOR_EACH_IN(record, state->records)
        *ADD_TO(copy.records) = *record;
    return copy;
}

void state_free(State *state)
{
    free(state->records.items);
    *state = (State){ 0 };
}

bool state_any_has_run(const State *state)
{
    FOR_EACH_IN(record, state->records)
        if (record->ran)
            return true;
    return false;
}

bool state_has_allowance(const State *state)
{
    FOR_EACH(ledger, state->ledgers, POOLS_MAX)
        if (ledger->allowance.most || ledger->allowance.opened)
            return true;
    return false;
}

/* Whether the remembered identity `old` is this consumer's, by one likeness. Any user can name any path as a
 * data directory, and must not get another user's record that way. So a match by directory or inode needs the
 * same owner. One by name does too, unless the name comes from root's config or from a config directory that
 * root made. */
static bool are_alike(const Consumer *consumer, const Identity *old, Likeness likeness)
{
    const Identity *new = &consumer->identity;
    bool same_owner = old->owner.uid == new->owner.uid;

    if (old->kind != new->kind)
        return false;
    switch (likeness) {
    case BY_DIRECTORY:
        return same_owner && old->data_directory[0] && text_equal(old->data_directory, new->data_directory);
    case BY_NAME:
        return text_equal(old->name, new->name) &&
               (same_owner || consumer->is_configured || new->named_by_conf);
    case BY_INODE:
        return same_owner && old->inode && old->inode == new->inode;
    default:
        return old->takes_unnamed && new->takes_unnamed;
    }
}

static Pairing take_record(const State *state, bool *is_taken, const Consumer *consumer, Likeness likeness)
{
    for (size_t r = 0; r < state->records.count; r++) {
        const Record *record = &state->records.items[r];
        if (!is_taken[r] && are_alike(consumer, &record->identity, likeness)) {
            is_taken[r] = true;
            return (Pairing){ record, likeness == BY_UNNAMED_KEYS };
        }
    }
    return (Pairing){ 0 };
}

Pairing *state_pair(const State *state, const Consumer *consumers, size_t count)
{
    Pairing *pairings = must(calloc(count + 1, sizeof *pairings));
    AUTO_FREE bool *is_taken = must(calloc(state->records.count + 1, sizeof *is_taken));

    for (Likeness likeness = 0; likeness < LIKENESSES; likeness++)
        for (size_t c = 0; c < count; c++)
            if (consumers[c].is_managed && !pairings[c].record)
                pairings[c] = take_record(state, is_taken, &consumers[c], likeness);
    return pairings;
}
