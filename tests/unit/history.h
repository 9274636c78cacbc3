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

typedef struct {
    SimulatedKernel kernel; /* first, so that the seam leads back here */
    int (*write)(Kernel *kernel, const char *path, const char *value);
    Config config;
    ReserveConfig reserve;
    Server servers[SERVERS_MAX];
    size_t server_count;
    Mapping neighbours[NEIGHBOURS_MAX];
    State account, lasting; /* the two state files */
    uint64_t seed, random, now_usec;
    bool backing_off, is_calm; /* calm: no races and no kills */
    Turn turn;

    /* Pages that others put there. After a kill, only bounds can be told. */
    Pages theirs_at_least, theirs_at_most, left;
    Pages others_allowed_for;
    bool was_killed;
    KnobValue their_knobs[KNOB_COUNT];
} World;

void rules_before_round(World *world);
void rules_after_write(World *world, const SimulatedKernel *before, const char *path, const char *value);
void rules_after_round(World *world, const Round *round);
void rules_after_second_apply(World *world);

/* Fails if the histories hardly put some rule to the test. */
void rules_were_all_tried(unsigned times);
