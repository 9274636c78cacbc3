/* A Report as JSON and back, and its types in Varlink's language. All three come from one table. */
#pragma once

#include <jansson.h>

#include "report/report.h"

/* Which members a reader gets. */
typedef enum {
    VIEW_POOLS = 1 << 0,   /* GetPools */
    VIEW_STATUS = 1 << 1,  /* status, GetStatus */
    VIEW_PLAN = 1 << 2,    /* plan, apply, release, Apply */
    VIEW_HOLDERS = 1 << 3, /* on top of VIEW_STATUS, for the command alone */
} View;

json_t *report_to_json(const Report *report, View view);
json_t *answer_to_json(const Answer *answer);

/* A member that is absent, as from an earlier release's daemon, is not known. */
Report report_from_json(const json_t *object, View view);
Answer answer_from_json(const json_t *object);

/* For an interface description: every "type NAME (...)", each followed by a blank line; and the "(...)" that
 * a method returns. The caller frees them. */
char *describe_types(void);
char *describe_report(View view);
char *describe_answer(void);

/* "exact", "estimate" and "last"; NULL for SIZING_NONE. */
const char *sizing_name(Sizing sizing);

/* Each has NULL for the unknown value, and ends with NULL. */
extern const char *const BACKING_NAMES[];
extern const char *const NEXT_START_NAMES[];
