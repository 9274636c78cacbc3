/* The steps of a pass, which keeper.c puts in order. */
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

/* collect.c: gathers the planner's inputs from the kernel and the sources. */

/* Fills in what the kernel knows of a request's caller: the limits of its cgroup, and its NUMA nodes. */
void collect_caller(Kernel *kernel, const Host *host, Request *request);

/* Makes the look. `sources` ends with NULL. `ret` needs consumers_free() whatever the result. */
int collect_consumers(Source **sources, const Host *host, const State *state, const Intent *intent,
                      Consumers *ret, Error *error);

/* Reads the host again. If pages have been mapped or freed since `host` was read, it also reads again what
 * the consumers have mapped. Then it lists in `consumers->live_servers` the records' and the callers'
 * processes that are running servers. It sizes no cluster. */
int collect_again(Kernel *kernel, Source **sources, const State *state, const Intent *intent, Host *host,
                  Consumers *consumers, Error *error);

/* For `hugekeep plan` with settings that a running cluster does not have yet, as in `plan -c`. Changes the
 * inputs to what they would be in the middle of that cluster's restart, when its server has let go of its
 * pages. */
void imagine_restarts(Consumers *consumers, Host *host);

/* fell_back.c: notes, in each verdict's record, why a running server is not on the pool. The reason is worked
 * out once, when that server is first seen and before hugekeep changes the pool again. It then stays for as
 * long as that server runs outside the pool. */
void fell_back_note(Plan *plan, const Host *host);

/* writer.c: every write to the kernel passes through a Writer, so that it is logged with who asked for it. */

typedef struct {
    Kernel kernel; /* reads and writes through `inner`, and logs the writes */
    Kernel *inner;
    char who[256];                     /* the user, the occasion and the process, for the log */
    Notify *notify;                    /* or NULL */
    const volatile sig_atomic_t *stop; /* once this is set, growth ends; or NULL */
    uint64_t deadline_usec;            /* growth ends then, too */
    Words errors;                      /* a message for each write that the kernel refused */
    char *writes;                      /* a line for each write that no NOTICE_EVENT has told of; or NULL */
} Writer;

Writer writer_make(Kernel *kernel, const Intent *intent, Notify *notify, const volatile sig_atomic_t *stop);
void writer_free(Writer *writer);
void writer_notify(const Writer *writer, const Notice *notice);

/* Logs `notice` as the one line for all the writes so far, and adds who asked for them. */
void writer_sum_up(Writer *writer, Notice notice);

/* Adds a message to `errors` for a write that failed with the code `r`, unless the same one is there already.
 */
void writer_refused(Writer *writer, const char *path, int r);

/* resize.c: brings one pool to a size. Each function reads the pool's counters back into `pool` after every
 * write. */

typedef struct {
    uint64_t pages;
    NodeSet nodes;       /* on which the new pages are to be */
    uint64_t keep_bytes; /* of the host's available memory, which the growth has to leave */
    bool may_drop_caches;
    /* The most pages that the pool and hugekeep's allowance may come to together. The allowance is lowered as
     * the pool grows, to stay within this. */
    uint64_t reach;
    uint64_t
        overcommit_theirs; /* the administrator's part of nr_overcommit_hugepages, which is never lowered */
} GrowthGoal;

/* Grows the pool in steps, and tries harder when the kernel falls short. Returns why it stopped. */
Stop pool_grow(Writer *writer, Pool *pool, GrowthGoal goal);

/* Lowers the pool to `target`. Up to `misplaced` pages are taken from outside `nodes` first. Returns false if
 * the kernel refuses. */
bool pool_shrink(Writer *writer, Pool *pool, uint64_t target, NodeSet nodes, uint64_t misplaced);

/* Gives back surplus pages that are free, which the kernel would keep until some mapping ends. */
void pool_free_surplus(Writer *writer, Pool *pool, uint64_t pages);

/* execute.c: carries a plan out. Growth has a function of its own, since only growth can take long, and the
 * caller lets go of the account's lock for it. `host` is the one that the plan was made for, and `outcome`
 * gathers what the kernel gave and refused. */

/* Sets the knobs and the allowances, and shrinks pools. Returns whether execute_growth() is to follow. */
bool execute_all_but_growth(Writer *writer, const Plan *plan, const Host *host, Outcome *outcome);
void execute_growth(Writer *writer, const Plan *plan, const Host *host, Outcome *outcome);

/* announce.c: logs what came of a pass. After a plan that reviews every consumer, such as that of `apply`,
 * and after the first pass of a boot, each consumer gets a line. Otherwise only those do that a request
 * names, whose verdict has changed, or that may be the reason for a write. `found` and `old` are the host and
 * the records from before the pass. */
void announce(Writer *writer, const Plan *plan, const Host *found, const Host *host, const State *old,
              const Report *report, bool is_first_of_boot);

/* For `observe = yes`: logs what `plan` would write, and for whom. Returns a hash of those lines, to be
 * passed as `logged` next time. The same lines are not logged twice in a row, unless the occasion is one that
 * lets the pools grow up to the limits, such as a call of Reserve. */
uint64_t announce_trial(Notify *notify, const Plan *plan, const Host *host, uint64_t logged);
