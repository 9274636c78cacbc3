/* Why a running server is not on the pool. It is noted when the server is first seen, which is before
 * hugekeep next changes the pool, and stays as it is for as long as that server is not on the pool. */
#pragma once

#include "plan/plan.h"

/* Brings the `fell_back` of each verdict's record up to date. */
void fell_back_note(Plan *plan, const Host *host);
