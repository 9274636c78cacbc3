/* One pass down the line: survey, size, decide, enact, report. Private to keeper/ and its tests. */
#pragma once

#include "base/clock.h"
#include "keeper/keeper.h"

#define ASKED_USEC SECONDS(60) /* how long a reservation waits to be mapped */
#define NO_RECORD (-1)

typedef struct {
    char name[PATH_BYTES];
    Owner owner;
    bool owner_is_guess; /* its files are root's, or not there yet */
    bool is_stranger;    /* found as a process of no [discovery] user */
    bool debian, takes_unnamed;
    bool configured;      /* by a section, or by the keys before any */
    bool ours;            /* configured, or it belongs to one of [discovery] users */
    ClusterConfig config; /* borrows its strings */
    Site site;
    Size size;
    bool has_new_fault;
    int record; /* an index in the state, and in the plan's demands */
} Cluster;

typedef struct {
    char path[128];
    KnobValue from, to;
} Change;

typedef struct Round Round;
struct Round {
    const Keeper *keeper;
    const Focus *focus;     /* or NULL */
    const Request *request; /* or NULL */
    PlanMode mode;
    bool skips_late_paths, booting;
    bool reuses_sizes;   /* runs no binary for a cluster whose fingerprint is the known one */
    bool retries_probes; /* but for one whose probe failed a while ago */
    bool releasing;      /* everything, or the asked cluster */
    uint64_t now_usec, deadline_usec;

    /* The two places where enacting touches anything but the Kernel. */
    int (*observe)(Round *round, Error *error); /* reads `host` and the clusters' usage again */
    int (*save)(Round *round, bool is_final, Error *error);

    Host host;
    State state;
    Cluster *clusters;
    size_t cluster_count;
    Cluster *asked;        /* the request's cluster, or NULL */
    bool asked_by_itself;  /* the request came from its postmaster */
    int loan;              /* the request's record, or NO_RECORD */
    Postmaster *contained; /* postmasters in containers */
    size_t contained_count;
    Plan plan;
    NodeSet nodes; /* where pools grow */
    Pages initial; /* the pools before any write */
    Change *changes;
    size_t change_count;
    Words warnings, errors;
    bool repaired;
};

/* Why a cluster gets no pages, whatever room there is. */
typedef enum {
    WANTS_PAGES,
    SKIPPED_OTHER_USER,
    SKIPPED_DISABLED,
    SKIPPED_NO_CLUSTER,
    SKIPPED_UNSIZED,
    SKIPPED_OFF,
    SKIPPED_SYSV,
    SKIPPED_PAGE_SIZE,
    SKIPPED_DORMANT,
    SKIPPED_RELEASED,
} Skip;

/* survey.c: which clusters there are */
int round_survey(Round *round, Error *error);
int round_observe(Round *round, Error *error);

/* candidates.c: whose a cluster is, and where */
bool may_reserve(const Config *config, uid_t uid);
bool is_discovery_user(const Config *config, uid_t uid);
Owner stand_in(const Config *config);
Cluster *candidate_add(Round *round, Cluster *candidate, bool owner_is_known);
void discover(Round *round);

/* sizes.c: pairs clusters with what is remembered of them, and sizes them */
bool cluster_was_moved(const Cluster *cluster, const Record *record);
void round_recall(Round *round);
void round_size(Round *round);
void cluster_take_size(Cluster *cluster, Record *record);

/* demands.c */
Skip cluster_skip(const Round *round, const Cluster *cluster);
uint64_t cluster_pages(const Round *round, const Cluster *cluster);
Pages cluster_mapped(const Round *round, const Cluster *cluster);
void round_end_loans(Round *round);
void round_add_loan(Round *round);
void round_decide(Round *round);
void round_commit(Round *round);

/* knobs.c: the value that the config asks for, or "" to leave it alone */
KnobValue knob_wanted(const Round *round, Knob knob);
int round_set_knobs(Round *round, Error *error);

/* enact.c */
int round_enact(Round *round, Error *error);
void round_add_change(Round *round, const char *path, const char *from, const char *to);
void round_add_pool_change(Round *round, size_t pool, uint64_t pages);
void round_refused(Round *round, const char *path, int r);
void round_notify(const Round *round, const Notice *notice);

/* grow.c: how many pages to add at a time; and true if the pool reached its target */
uint64_t pool_step(const Pool *pool);
bool pool_grow(Round *round, Pool *pool, uint64_t target);
bool pool_shrink(Round *round, Pool *pool, uint64_t target);

/* reasons.c */
typedef struct {
    const char *id; /* NULL: nothing to say */
    Error words;
} Reason;

Reason reason_make(const char *id, const char *format, ...) PRINTF(2, 3);
Reason cluster_reason(const Round *round, const Cluster *cluster);
Reason shortfall_reason(const Round *round, const Demand *demand, Shortfall shortfall, const char *remedy);
void round_add_warnings(Round *round);

/* fit.c: would this allocation get huge pages now? */
typedef struct {
    bool fits;
    uint64_t available, unclaimed;
    Reason reason;
} Fit;

Fit cluster_fit(const Round *round, const Cluster *cluster, const Request *caller);
json_t *answer_for_size(const Host *host, const State *state, const Request *request, const Reason *refusal);
json_t *answer_for_cluster(const Round *round, const Cluster *cluster);

/* report.c, status.c */
json_t *cluster_json(const Round *round, const Cluster *cluster, const Reason *reason);
json_t *reserves_json(const Round *round);
json_t *memory_json(const Round *round);
json_t *knob_json(Knob knob, KnobValue value);
json_t *words_json(const Words *words);
json_t *round_report(const Round *round);
json_t *round_status(const Round *round);
void round_announce(const Round *round);
