/* Finds the clusters that no config names: those that run, those in a distribution's layout, those that
 * a service starts, and remembered ones. */
#pragma once

#include "postgres/find/cluster.h"
#include "postgres/find/process.h"

void discover(Survey *survey, const Postmaster *postmasters, size_t count);

/* Only that remembered cluster, under the name that it had. False if its directory has a new owner. */
bool discover_again(Survey *survey, const Record *record);
