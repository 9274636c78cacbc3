/* A Cluster in the planner's terms, and what a person should know of how it was found. */
#pragma once

#include "postgres/find/cluster.h"

/* All but its size, its usage, and what depends on its record. */
Consumer describe_cluster(const Survey *survey, const Cluster *cluster);

/* Why it gets no pages even if it asks. `record` may be NULL. */
Reason describe_exclusion(const Cluster *cluster, const Record *record);

/* A cluster may be planned for before it exists, but a typo looks just the same. `consumers` are sized, and
 * follow the survey's clusters. */
void describe_likely_typos(const Survey *survey, const Consumer *consumers, Words *warnings);

/* Adds a problem for each running server that turned out to be no cluster's. */
void describe_unplaced_servers(const Survey *survey, Reasons *problems);
