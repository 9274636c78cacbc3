/* From admitted demands back to what is remembered: each consumer's grant and promise. */
#pragma once

#include "plan/limits.h"
#include "plan/verdict.h"

/* Fills in the verdicts' third part. A demand that was admitted, but whose pages the pools at `targets` do
 * not hold, gets its `shortfall` here. */
void settle_grants(Verdicts *verdicts, Demand *demands, const Conditions *conditions, const Intent *intent,
                   const Pages *targets);

/* The record to save once the plan is carried out. */
Record settle_record(const Verdict *verdict, const Demand *demand);

/* Whether that differs from the last one in a way that is worth a line in the log. */
bool settle_is_news(const Verdict *verdict, const Demand *demand);
