/* What the two modes of transparent huge pages and vm.hugetlb_shm_group are to be set to, and when they are
 * put back. */
#pragma once

#include "plan/verdict.h"

typedef struct {
    KnobValue wanted;    /* what the config asks for; "" to leave it alone */
    KnobValue write;     /* what is to be written now; "" for nothing */
    KnobHistory history; /* to remember, once that is written */
    bool is_repair;      /* something else has undone our write */
    bool is_overridden;  /* the switch for one page size undoes what is wanted */
} KnobPlan;

/* The one group of the clusters that want pages; 0 if there is none, or more than one. */
gid_t knobs_clusters_group(const Verdicts *verdicts);

KnobPlan knobs_plan(Knob knob, const Host *host, KnobHistory history, const Intent *intent,
                    gid_t clusters_group);
