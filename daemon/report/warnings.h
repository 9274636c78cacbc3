/* What a person should know of a plan, though it keeps nothing from being served. */
#pragma once

#include "plan/plan.h"

/* The arguments are report_make()'s. */
Words warnings_make(const Consumers *consumers, const Host *host, const Intent *intent, const Plan *plan,
                    const Host *found);
