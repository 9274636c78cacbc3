/* PostgreSQL's clusters, as consumers: which there are, what each will need, and what each uses now. */
#pragma once

#include "config/config.h"
#include "plan/source.h"
#include "plan/source_options.h"

Source *postgres_source(const Config *config, const SourceOptions *options);
