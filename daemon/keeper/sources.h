/* The sources of a real host: PostgreSQL and [reserve]. */
#pragma once

#include "config/config.h"
#include "plan/source.h"
#include "plan/source_options.h"

/* Ended by NULL. They borrow the config and the options, and each can collect once. */
Source **sources_make(const Config *config, const SourceOptions *options);
void sources_free(Source ***sources);
