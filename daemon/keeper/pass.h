/* The steps of a pass. */
#pragma once

#include <signal.h>

#include "base/text.h"
#include "keeper/notice.h"
#include "kernel/kernel.h"
#include "plan/consumer.h"
#include "plan/intent.h"
#include "plan/plan.h"
#include "plan/source.h"
#include "report/report.h"

/* Gathers the planner's inputs from the kernel and the sources, so that they agree with each other. */

/* Fills in what the kernel knows of the caller: its cgroup's limits and its cpuset. */
void collect_caller(Kernel *kernel, const Host *host, Request *request);

/* `sources` ends with NULL. `ret` needs consumers_free() whatever the result. */
int collect_consumers(Source **sources, const Host *host, const State *state, const Intent *intent,
                      Consumers *ret, Error *error);

/* Reads the host again and, if pages were mapped or freed since `host` was read, what the consumers use. */
int collect_again(Kernel *kernel, Source **sources, const State *state, const Intent *intent, Host *host,
                  Consumers *consumers, Error *error);

/* What if: the inputs as they would be at the moment when a cluster restarts. */

/* Each imagined consumer lets go of the pages that its server has mapped. */
void imagine_restarts(Consumers *consumers, Host *host);

/* Why a running server is not on the pool. It is noted when the server is first seen, which is before
 * hugekeep next changes the pool, and stays as it is for as long as that server is not on the pool. */

/* Brings the `fell_back` of each verdict's record up to date. */
void fell_back_note(Plan *plan, const Host *host);

/* Every write to the kernel passes through here, so that each is logged with who asked for it. */

typedef struct {
    Kernel kernel; /* `inner`, with its writes logged */
    Kernel *inner;
    char who[256];
    Notify *notify;                    /* or NULL */
    const volatile sig_atomic_t *stop; /* or NULL */
    uint64_t deadline_usec;            /* for growth */
    Words errors;                      /* writes that the kernel refused */
} Writer;

Writer writer_make(Kernel *kernel, const Intent *intent, Notify *notify, const volatile sig_atomic_t *stop);
void writer_free(Writer *writer);

void writer_notify(const Writer *writer, const Notice *notice);

/* Adds to `errors`, once for each path and cause. */
void writer_refused(Writer *writer, const char *path, int r);

/* Moves one pool to a size: in steps, node by node where that is asked, and trying harder when it falls
 * short. Each keeps `pool` up to date with what is read back. */

typedef struct {
    uint64_t pages;
    NodeSet nodes;
    uint64_t keep_bytes; /* of the available memory */
    bool may_drop_caches;
    uint64_t reach;             /* see Allowance */
    uint64_t overcommit_theirs; /* which is not ours to lower */
} GrowthGoal;

Stop pool_grow(Writer *writer, Pool *pool, GrowthGoal goal);

/* Takes `misplaced` pages from outside `nodes` first. False if the kernel refuses. */
bool pool_shrink(Writer *writer, Pool *pool, uint64_t target, NodeSet nodes, uint64_t misplaced);

/* Carries a plan out, and reads back what the kernel gave. The only writer of the pools and the settings. */

/* A plan is carried out in two parts, since only growth can take long. `host` is the one that the plan was
 * made for, and `outcome` gathers what the writes come to. */

/* Everything but growth. Returns whether a pool is to grow now. */
bool execute_all_but_growth(Writer *writer, const Plan *plan, const Host *host, Outcome *outcome);

void execute_growth(Writer *writer, const Plan *plan, const Host *host, Outcome *outcome);

/* Tells the log what came of a plan. When no one asked for the whole plan, it tells only what is new. */

void announce(Notify *notify, const Plan *plan, const Host *host, const Report *report,
              bool is_first_of_boot);
