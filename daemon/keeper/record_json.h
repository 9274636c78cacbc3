/* A Record as it stands in the state files. */
#pragma once

#include <jansson.h>

#include "plan/state.h"

json_t *record_to_json(const Host *host, const Record *record, bool lasting_only);

/* What is absent is 0 or "". */
Record record_from_json(const Host *host, const json_t *object);

/* Only its kind, its name and its promise, which record_from_json() reads too. */
json_t *promise_to_json(const Host *host, const Record *record);
