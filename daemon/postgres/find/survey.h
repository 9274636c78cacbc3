/* Which clusters there are: the discovered ones as the config amends them, and those that are asked for. */
#pragma once

#include "plan/intent.h"
#include "plan/source_options.h"
#include "postgres/find/cluster.h"

/* Fills in a survey that has only its first part, sorted by name, and one match for each request. */
int survey_run(Survey *survey, const Intent *intent, const WhatIf *what_if, const Postmaster *postmasters,
               size_t count, Match *matches, Error *error);

/* The same for the one request's cluster alone, found by its record. The others count by their records. */
void survey_asked(Survey *survey, const Intent *intent, Match *match);
