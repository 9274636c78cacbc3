/* The results of `bench`, for people. */
#pragma once

#include "tool/bench/results.h"

void bench_print_text(const Results *results);
