/* Watches the running servers for a moment, all at once. */
#pragma once

#include "tool/advise/advice.h"

/* One for each of the report's clusters; to be freed. */
Activity *activities_watch(const Report *report);
