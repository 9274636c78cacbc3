/* What the rules are told from: the simulated host's own facts, and the grants in the saved account. */
#pragma once

#include "history.h"

/* Each use has its own counter, which the linker gathers, so that a rule which no history reaches is noticed.
 */
typedef struct {
    const char *words;
    uint64_t tries;
} Rule;

#define RULE(words, holds)                                                                   \
    do {                                                                                     \
        static Rule rule __attribute__((section("rules"), used)) = { words, 0 };             \
        rule.tries++;                                                                        \
        if (!(holds))                                                                        \
            fail_msg("%s; to see it: HISTORY=%" PRIu64 " history_test", words, world->seed); \
    } while (0)

static inline size_t index_of(const World *world, const Server *server)
{
    return (size_t)(server - world->servers);
}

static inline uint64_t pages_in(Need need, size_t p)
{
    return need.pool == p ? need.pages : 0;
}

static inline uint64_t kept(const World *world, size_t p)
{
    return simulated_persistent(&world->kernel.pools[p]);
}

static inline uint64_t kept_before(const World *world, size_t p)
{
    return simulated_persistent(&world->turn.before.pools[p]);
}

static inline uint64_t used_by_others(const World *world, size_t p)
{
    uint64_t pages = 0;
    FOR_EACH(mapping, world->neighbours, NEIGHBOURS_MAX)
        pages += mapping->pool == p ? mapping->pages : 0;
    return pages;
}

static inline uint64_t mapped_by(const Server *server, size_t p)
{
    return server->mapping.pool == p ? server->mapping.pages : 0;
}

/* The keeper cannot tell such a server from one that has just crashed. */
static inline bool is_in_doubt(const Server *server)
{
    return server->state == CRASHED || (server->state == RUNNING && server->unreadable && !server->removed);
}

static inline bool any_is_in_doubt(const World *world)
{
    EACH_SERVER(server)
        if (is_in_doubt(server))
            return true;
    return false;
}

static inline const Record *record_of(const World *world, const Server *server)
{
    static const Record none;

    FOR_EACH_IN(record, world->account.records)
        if (text_equal(record->identity.name, server->name))
            return record;
    return &none;
}

static inline Pages grant_of(const World *world, const Server *server)
{
    return record_of(world, server)->grant;
}

static inline Lot lot_of(const World *world, const Server *server)
{
    return world->turn.lots[index_of(world, server)];
}

static inline uint64_t granted_to(const World *world, ConsumerKind kind, size_t p)
{
    uint64_t pages = 0;
    FOR_EACH_IN(record, world->account.records)
        pages += record->identity.kind == kind ? record->grant.in[p] : 0;
    return pages;
}

static inline uint64_t accounted_for(const World *world, size_t p, uint64_t others)
{
    return granted_to(world, CONSUMER_CLUSTER, p) +
           MAX(others + granted_to(world, CONSUMER_ALLOCATION, p), granted_to(world, CONSUMER_RESERVE, p));
}

static inline bool is_attended(const Turn *turn)
{
    return turn->freedom == MAY_REVIEW_ALL || turn->freedom == MAY_GROW;
}

static inline uint64_t limit_bytes(const World *world, Amount amount)
{
    return amount_bytes(amount, world->kernel.memory_bytes);
}

/* The kernel gave all that was asked of it, and nothing else happened meanwhile. */
static inline bool went_smoothly(const Turn *turn)
{
    return !turn->killed && !turn->refused && !turn->fell_short && !turn->stopped && !turn->raced;
}

/* Whether the call may take back some of what the server had. */
static inline bool is_reviewed(const World *world, const Server *server)
{
    const Turn *turn = &world->turn;

    if (is_in_doubt(server))
        return false;
    if (turn->freedom == MAY_REVIEW_ALL || turn->call == CALL_RELEASE || turn->asked == server)
        return true;
    /* What it took from a neighbour is its own only while it runs on it. */
    if (turn->overdrawn[index_of(world, server)])
        return true;
    return turn->freedom == MAY_GROW && (server->dormant || server->removed || !server->is_known);
}

/* What the call must leave the server of its grant. */
static inline uint64_t safe_pages(const World *world, const Server *server, size_t p)
{
    const Turn *turn = &world->turn;
    uint64_t had = turn->had[index_of(world, server)].in[p];

    if (is_reviewed(world, server))
        return 0;
    if (turn->freedom != MAY_GROW || is_in_doubt(server))
        return had;
    /* Where someone asks, it is sure only of what it needs, and not against a higher priority. */
    EACH_SERVER(other)
        if (other->priority > server->priority)
            return 0;
    return MIN(had, pages_in(server->known, p));
}

static inline bool gives_knob_back(const World *world, Knob knob)
{
    const Turn *turn = &world->turn;
    bool sets_knobs = turn->freedom != MAY_KEEP_SURPLUS && turn->freedom != MAY_NOT_GROW;
    bool is_kept = (knob != KNOB_SHM_GROUP && text_equal(world->config.policy.thp, "keep")) ||
                   (knob == KNOB_THP_SHMEM && !world->config.policy.advises_shmem);

    return turn->call == CALL_RELEASE || (sets_knobs && is_kept);
}
