/* Why a running server is not on the pool. It is noted when the server is first seen, which is before
 * hugekeep next changes the pool, and stays as it is for as long as that server is not on the pool. */
#pragma once

#include "plan/demand.h"
#include "plan/limits.h"
#include "plan/verdict.h"

/* Brings verdict->record.fell_back up to date. */
void fell_back_note(Verdict *verdict, const Demand *demand, const Conditions *conditions);
