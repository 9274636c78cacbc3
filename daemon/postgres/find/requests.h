/* Which cluster each request is about, and whether its caller may ask that. */
#pragma once

#include "plan/intent.h"
#include "postgres/find/cluster.h"

/* The units that are asked about, for units_read(). */
Words requests_list_units(const Survey *survey, const Intent *intent);

/* Makes each asked directory one of the clusters, where its caller may have it looked at. `directories` gets
 * one for each request: as the clusters spell it, or "". Refusals go to `matches`. */
void requests_add_directories(Survey *survey, const Intent *intent, Words *directories, Match *matches);

/* Once the survey is whole. A match's `consumer` is an index in the survey's clusters. */
void requests_match(const Survey *survey, const Intent *intent, const Words *directories, Match *matches);

/* Root, [discovery] users, and the owners of configured clusters. */
bool may_reserve(const Survey *survey, uid_t uid);

/* The remembered cluster that a request names; or NULL. */
const Record *requests_find_record(const Survey *survey, const Request *request);

/* Marks the cluster of `plan --cluster`, which is named as in a request. -EINVAL if there is none. */
int requests_imagine(Survey *survey, const char *name, Error *error);
