/* A simulated host's life. history_test.c plays it, and history_call.c calls the real keeper in it. The
 * history_*_rules.c files judge that from outside: by what the simulated kernel holds, which starts succeed,
 * and what the keeper's report tells its users. They read nothing of a plan or of the saved state. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include "base/clock.h"
#include "config/config.h"
#include "keeper/store.h"
#include "simulated_kernel.h"

#include <cmocka.h>

#define SERVERS_MAX 4
#define STRANGERS_MAX 2
#define ALLOCATIONS_MAX 64
#define SERVER_UID 104

typedef struct {
    size_t pool;
    uint64_t pages; /* 0: huge_pages = off */
} Need;

/* One mmap(), on the host and on its twin. */
typedef struct {
    Mapping mapping, on_twin;
    bool is_within_allowance; /* it took no more than hugekeep's allowance had left */
    bool is_made_up_for;      /* and the daemon has had its pass since */
} Process;

/* A cluster as it really is. */
typedef struct {
    char name[2];
    enum {
        STOPPED,
        RUNNING,
        CRASHED /* its postmaster is about to map `segment` again */
    } state;
    pid_t pid;
    Need need, segment; /* of the next start, and of this one */
    Process process;
    int priority;
    bool dormant, unreadable, has_run;
    bool unsizable;   /* its config is broken */
    bool probe_fails; /* its config is fine, but only an estimate can be had */
    bool removed;
    bool is_deleted;   /* once removed; else it is only unmounted, or a stranger's */
    bool has_stranger; /* once removed, another user has a cluster of its name in its directory */
    bool is_released;

    /* What the keeper has had the chance to learn. */
    Need seen_on;    /* the pages that it was mapping at the last quiet call, unless it has stopped since */
    bool is_as_seen; /* and it has not crashed since */
    bool is_known;   /* `known` is its last exact size */
    Need known;
    uint64_t asked_usec;
    uint64_t idle_since_usec;  /* the earliest time from which it has needed less than `owned` */
    uint64_t quiet_since_usec; /* of the first call since it last did anything; 0 before that call */

    /* What follows from what it was told. */
    Pages owned, at_most; /* it can count on the first, and the second is all that may be set aside for it */
    Need served;          /* what it has had at every call since it first had it, also across boots */
    Pages largest_served;
} Server;

typedef enum {
    CALL_APPLY,
    CALL_START,
    CALL_FOLLOW,
    CALL_RESERVE,
    CALL_ALLOCATE,
    CALL_BORROW,
    CALL_RELEASE,
    CALL_RELEASE_ONE,
    CALL_LOOK,
    CALL_PLAN,
    CALL_CHANGED,
    CALL_LOWERED,
    CALL_STOP,
} Call;

/* What the manual lets a call do to the pools. */
typedef enum {
    MAY_REVIEW_ALL,
    MAY_GROW,
    MAY_GROW_GENTLY,
    MAY_KEEP_SURPLUS,
    MAY_NOT_GROW,
} Freedom;

/* What a cluster was told. */
typedef struct {
    Need need; /* with 0 pages unless it is to be served */
    bool covered;
    ReasonId reason;
} Lot;

/* How one pool's size has gone up and down in a call. */
typedef struct {
    int direction;       /* of its last change */
    NodeSet raised_node; /* if that change raised one NUMA node */
    bool has_turned_up;  /* it is rising, and had fallen before */
    unsigned turns;
} Course;

/* What has happened in the call under way. */
typedef struct {
    Call call;
    Freedom freedom;
    bool booting;
    const Server *asked;
    Need allocation;
    NodeSet bound_to;
    SimulatedKernel before;
    bool holds[LOCK_COUNT];
    unsigned writes, saves;
    Course courses[POOLS_MAX];
    bool raced, refused, allowance_refused, fell_short, stopped, killed;
    Lot lots[SERVERS_MAX];
} Turn;

typedef struct World World;

typedef struct {
    Source source;
    World *world;
} SimulatedSource;

/* In memory, or passed on to the real files. */
typedef struct {
    Store store;
    World *world;
    FileStore *files; /* or NULL */
    State account;    /* what the keeper would load now */
    State lasting;    /* as the next boot finds it */
} SimulatedStore;

/* What the rules keep track of in one pool, over one boot. */
typedef struct {
    uint64_t left, left_overcommit; /* by the keeper's last call */
    uint64_t theirs_seen;           /* the twin's size at that call */
    uint64_t theirs_at_most; /* the twin's size, or more where the keeper cannot tell who has written */
    uint64_t allowed;        /* the largest allowance since the last look at the clusters */
    uint64_t others;         /* the strangers' pages at that look */
    uint64_t others_asked;   /* of those, the most that a request has made up for */
    uint64_t others_let_in;  /* and the most that an allowance has */
    uint64_t on_top;         /* the most that may not have fitted the twin */
    uint64_t reserve_at_most;
    bool is_unsure; /* a race or a kill has hidden what the keeper saw of others */
} Tracked;

struct World {
    SimulatedKernel kernel; /* first, so that the seam leads back here */
    SimulatedKernel twin;   /* the same host without hugekeep, and with all the memory that it wants */
    int (*write)(Kernel *kernel, const char *path, const char *value);
    void (*race)(World *world); /* what may happen just before the lock or a write */
    Config config;
    ReserveConfig reserve;
    Server servers[SERVERS_MAX];
    size_t server_count;
    Process strangers[STRANGERS_MAX];
    SimulatedStore store;
    uint64_t seed, random;
    pid_t last_pid;
    sig_atomic_t stop;
    bool is_aloud;
    bool daemon_runs, backing_off;
    bool is_calm; /* no races, signals or kills */
    Turn turn;

    Tracked pools[POOLS_MAX];
    struct {
        Need need;
        uint64_t until_usec;
    } allocations[ALLOCATIONS_MAX];
    size_t allocation_count;
    bool has_planned;           /* in this boot */
    bool was_killed;            /* and no call has come to its end since */
    bool has_refused_allowance; /* the kernel has, since the daemon started */
    bool had_room_for_all; /* at the last look at the clusters, each had its pages and there was room to spare
                            */
    KnobValue their_knobs[KNOB_COUNT];
};

#define SAY(...) (world->is_aloud ? print_message(__VA_ARGS__) : (void)0)
#define EACH_POOL(p) for (size_t p = 0; (p) < world->kernel.pool_count; (p)++)
#define EACH_SERVER(server) FOR_EACH(server, world->servers, world->server_count)

static inline uint64_t below(World *world, uint64_t bound)
{
    world->random = world->random * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return ((world->random >> 32) * bound) >> 32;
}

static inline bool one_in(World *world, uint64_t odds)
{
    return below(world, odds) == 0;
}

/* simulated_source.c */
SimulatedSource simulated_source(World *world);

/* simulated_store.c */
SimulatedStore simulated_store(World *world, FileStore *files);
void simulated_store_reboot(SimulatedStore *store);
void simulated_store_free(SimulatedStore *store);

/* history_call.c */
int watched_write(Kernel *kernel, const char *path, const char *value);
void play_call(World *world, Call call, Server *asked, Need allocation);

/* history_twin_rules.c: what happens on both hosts. `server` is NULL for a stranger. */
void twin_map(World *world, Process *process, Need need, const Server *server);
void twin_unmap(World *world, Process *process, const Server *server);
void twin_resize(World *world, size_t p, int node, uint64_t pages);
void twin_set_overcommit(World *world, size_t p, uint64_t pages);
void twin_rules_before_call(World *world);
void twin_rules_after_call(World *world);

/* history_write_rules.c */
void write_rules_after_write(World *world, const SimulatedKernel *before, const char *path,
                             const char *value);
void write_rules_after_call(World *world, const Report *report);

/* history_share_rules.c */
void share_rules_disturb(World *world, size_t p);
void share_rules_note_change(World *world, Server *server);
void share_rules_after_call(World *world, const Report *report);

/* history_allowance_rules.c */
void allowance_rules_after_write(const World *world, const SimulatedKernel *before);
void allowance_rules_after_call(World *world);

/* history_answer_rules.c */
void answer_rules_after_look(const World *world, const Report *report);
void answer_rules_after_call(const World *world, const Report *report);
void answer_rules_after_plan_and_apply(const World *world, const Turn *planned);
