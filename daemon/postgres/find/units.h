/* What the init system starts: each cluster's next start, and whether one is due. */
#pragma once

#include "postgres/find/cluster.h"

/* Fills in survey->starters. `wanted` may name instances that no file does; with `only_wanted`, no other
 * service is read. */
void units_read(Survey *survey, const Words *wanted, bool only_wanted);

/* Whether all of them could be read. */
bool units_are_seen(const Survey *survey);

/* The data directory that the unit of that name or alias surely starts; or NULL. */
const char *units_find_directory(const Survey *survey, const char *name);

/* For a cluster that has just been found. */
void units_amend(const Survey *survey, Cluster *cluster);

/* Once their clusters have been looked for: adds what is wrong with the enabled services to the survey. */
void units_note_problems(Survey *survey);

/* Appends the enabled units to the consumers' own. */
void units_describe(const Survey *survey, Consumers *consumers);
