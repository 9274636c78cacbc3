/* A shortfall in words: the numbers, the cause, the neighbours in the way, and the remedy. */
#pragma once

#include "plan/verdict.h"

/* Why the verdict has only that share. Its neighbours' shares are those of the plan. */
Reason explain_shortfall(const Conditions *conditions, const Verdicts *verdicts, const Verdict *verdict,
                         const Share *share);

/* A clause to follow a cause, if a neighbour has mapped the verdict's pages; else "". */
Message explain_taker(const Verdicts *verdicts, const Verdict *verdict);

/* Why a size that is served is in doubt; REASON_NONE if it is not. */
Reason explain_doubt(const Size *size);
