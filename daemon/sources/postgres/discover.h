/* Finds the clusters that no config names: those that run, those in a distribution's layout, and remembered
 * ones. */
#pragma once

#include "sources/postgres/cluster.h"
#include "sources/postgres/process.h"

void discover(Survey *survey, const Postmaster *postmasters, size_t count);
