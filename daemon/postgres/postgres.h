/* PostgreSQL's clusters, as consumers: which there are, what each will need, and what each uses now.
 *
 * find/ finds the clusters and matches requests with them, size/ learns the size of each one's next start,
 * and conf/ reads settings for both. postgres.c runs them and puts the result in the planner's terms.
 * A distribution's directories are one row in find/layouts.c. */
#pragma once

#include "config/config.h"
#include "plan/source.h"
#include "plan/source_options.h"

Source *postgres_source(const Config *config, const SourceOptions *options);
