/* A simulated host's life. history_test.c plays it, history_call.c calls the real keeper in it, and the
 * history_rules*.c files judge what that does. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include "config/config.h"
#include "keeper/keeper.h"
#include "simulated_kernel.h"

#include <cmocka.h>

#define SERVERS_MAX 4
#define NEIGHBOURS_MAX 2
#define SERVER_UID 104

typedef struct {
    size_t pool;
    uint64_t pages; /* 0: huge_pages = off */
} Need;

/* A cluster as it really is. */
typedef struct {
    char name[2];
    enum {
        STOPPED,
        RUNNING,
        CRASHED /* its postmaster is about to map `segment` again */
    } state;
    pid_t pid;
    Need need, segment; /* of the next start; of this one, with 0 pages if it is on small ones */
    Mapping mapping;
    int priority;
    bool dormant, unreadable, has_run;
    bool unsizable;   /* its config is broken */
    bool probe_fails; /* its config is fine, but only an estimate can be had */
    bool removed;
    bool has_stranger; /* once removed, another user has a cluster of its name in its directory */

    bool seen;       /* a call has ended since its postmaster started */
    bool is_as_seen; /* and since its last crash */
    bool is_known;   /* the keeper has had the chance to learn `known` */
    Need known;
    Need served; /* what it has been told of at every call since it first had all of it */
} Server;

typedef enum {
    CALL_APPLY,
    CALL_START,
    CALL_FOLLOW,
    CALL_RESERVE,
    CALL_ALLOCATE,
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

/* What has happened in the call under way. */
typedef struct {
    Call call;
    Freedom freedom;
    bool booting;
    const Server *asked;
    NodeSet bound_to;
    SimulatedKernel before;
    Pages had[SERVERS_MAX], promised[SERVERS_MAX];
    bool overdrawn[SERVERS_MAX];
    bool was_whole; /* the pools held every grant beside all that others use */
    bool had_allowance[POOLS_MAX];
    bool allowance_refused;
    unsigned writes, saves;
    bool is_locked, raced, refused, fell_short, stopped, killed;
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
    State lasting;    /* as the next boot finds it */
} SimulatedStore;

struct World {
    SimulatedKernel kernel; /* first, so that the seam leads back here */
    int (*write)(Kernel *kernel, const char *path, const char *value);
    void (*race)(World *world); /* what may happen just before the lock or a write */
    Config config;
    ReserveConfig reserve;
    Server servers[SERVERS_MAX];
    size_t server_count;
    Mapping neighbours[NEIGHBOURS_MAX];
    SimulatedStore store;
    State account; /* what the keeper would load now */
    uint64_t seed, random;
    pid_t last_pid;
    sig_atomic_t stop;
    bool is_aloud;
    bool backing_off, is_calm; /* calm: no races, signals or kills */
    Turn turn;

    /* Pages that others put there. After a kill, only bounds can be told. */
    Pages theirs_at_least, theirs_at_most, left;
    Pages others_allowed_for, their_overcommit;
    bool was_killed;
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

/* history_rules*.c */
void rules_before_call(World *world);
void rules_after_write(World *world, const SimulatedKernel *before, const char *path, const char *value);
void rules_after_call(World *world, const Report *report);
void rules_for_answers(World *world, const Report *report);
void rules_after_look(const World *world, const Report *report);
void rules_after_second_apply(const World *world);
void rules_after_plan_and_apply(const World *world, const Turn *planned);
void allowance_rules_after_write(const World *world, const SimulatedKernel *before);
void allowance_rules_after_call(const World *world);
void allowance_rules_after_look(const World *world, const Report *report);

/* Fails if the histories hardly put some rule to the test. */
void rules_were_all_tried(unsigned times);
