/* A shortfall in words: the numbers, the cause, the neighbours in the way, and the remedy. */
#pragma once

#include "plan/limits.h"
#include "plan/verdict.h"

/* For demands[index], which is the verdict's and has been admitted. */
Reason explain_shortfall(const Conditions *conditions, const Demand *demands, size_t count, size_t index,
                         const Verdict *verdict, ReasonId shortfall);

/* A clause to follow a cause, if a neighbour has mapped the demand's pages; else "". */
Path explain_taker(const Demand *demands, size_t count, size_t index);

/* Why a size that is served is in doubt; REASON_NONE if it is not. */
Reason explain_doubt(const Size *size);
