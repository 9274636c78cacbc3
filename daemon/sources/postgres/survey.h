/* Which clusters there are: the discovered ones as the config amends them, and those that are asked for. */
#pragma once

#include "plan/intent.h"
#include "sources/options.h"
#include "sources/postgres/cluster.h"

/* Fills in a survey that has only its first part, sorted by name, and one match for each request. */
int survey_run(Survey *survey, const Intent *intent, const WhatIf *what_if, const Postmaster *postmasters,
               size_t count, Match *matches, Error *error);
