/* The results of `bench`, for programs. */
#pragma once

#include <jansson.h>

#include "tool/bench/results.h"

json_t *bench_to_json(const Results *results);
