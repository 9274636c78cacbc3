/* What hugekeep.conf and the flags of `plan` say of clusters: which they add, and which they amend. */
#pragma once

#include "plan/source_options.h"
#include "postgres/find/cluster.h"

/* The [cluster NAME] sections. */
void sections_add_named(Survey *survey);

/* The keys before any section, which describe the host's one cluster. If it has several, that is -EINVAL
 * where `is_strict`, and else one of the survey's problems. */
int sections_add_unnamed(Survey *survey, bool is_strict, Error *error);

/* The one cluster that the flags describe, in place of all others. */
int sections_add_what_if(Survey *survey, const WhatIf *what_if, Error *error);

/* For a cluster that is looked at alone: applies the sections that are about it. */
void sections_amend(const Config *config, Cluster *cluster, const WhatIf *what_if);
