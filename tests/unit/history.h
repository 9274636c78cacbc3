/* A simulated host's life: history_test.c plays it, and history_rules.c judges it. */
#pragma once

#include "keeper/round.h"
#include "simulated_kernel.h"

#define SERVERS_MAX 4
#define NEIGHBOURS_MAX 2

typedef struct {
    size_t pool;
    uint64_t pages; /* 0: huge_pages = off */
} Need;

/* A cluster as it really is. */
typedef struct {
    enum {
        STOPPED,
        RUNNING,
        CRASHED /* its postmaster is about to map `segment` again */
    } state;
    pid_t pid;
    Need need, segment; /* of the next start; of this one, with 0 pages if it is on small ones */
    Mapping mapping;
    int priority;
    bool dormant, unsizable, unreadable, removed;

    bool seen;       /* a round has ended since its postmaster started */
    bool is_as_seen; /* and since its last crash */
    bool is_known;   /* the keeper has had the chance to learn `known` */
    Need known;
} Server;

typedef enum {
    CALL_APPLY,
    CALL_FOLLOW,
    CALL_RESERVE,
    CALL_LOAN,
    CALL_RELEASE,
    CALL_RELEASE_ONE,
} Call;

/* What has happened in the round under way. */
typedef struct {
    Call call;
    PlanMode mode;
    bool booting;
    const Server *asked;
    SimulatedKernel before;
    Pages had[SERVERS_MAX], had_in_all;
    bool was_whole; /* the pools held every grant beside all that others use */
    unsigned writes;
    bool raced, refused, fell_short, killed;
} Turn;

typedef struct World World;
struct World {
    SimulatedKernel kernel; /* first, so that the seam leads back here */
    int (*write)(Kernel *kernel, const char *path, const char *value);
    void (*race)(World *world); /* what may happen just before a write */
    Config config;
    ReserveConfig reserve;
    Server servers[SERVERS_MAX];
    size_t server_count;
    Mapping neighbours[NEIGHBOURS_MAX];
    State account, lasting; /* the two state files */
    uint64_t seed, random, now_usec;
    bool is_aloud;
    bool backing_off, is_calm; /* calm: no races and no kills */
    Turn turn;

    /* Pages that others put there. After a kill, only bounds can be told. */
    Pages theirs_at_least, theirs_at_most, left;
    Pages others_allowed_for;
    bool was_killed;
    KnobValue their_knobs[KNOB_COUNT];
};

#define SAY(...) (world->is_aloud ? print_message(__VA_ARGS__) : (void)0)

static inline uint64_t below(World *world, uint64_t bound)
{
    world->random = world->random * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return ((world->random >> 32) * bound) >> 32;
}

static inline bool one_in(World *world, uint64_t odds)
{
    return below(world, odds) == 0;
}

/* history_round.c */
int watched_write(Kernel *kernel, const char *path, const char *value);
void play_round(World *world, Call call, Server *asked, Need loan, bool booting);

/* history_rules.c */
void rules_before_round(World *world);
void rules_after_write(World *world, const SimulatedKernel *before, const char *path, const char *value);
void rules_after_round(World *world, const Round *round);
void rules_after_second_apply(World *world);

/* Fails if the histories hardly put some rule to the test. */
void rules_were_all_tried(unsigned times);
