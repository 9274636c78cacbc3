/* Who is to be served, and with how many pages: rule 1. */
#pragma once

#include "plan/verdict.h"

/* Fills in the verdict's second part. */
void needs_assess(Verdict *verdict, const Consumers *consumers, const Host *host, const Occasion *occasion);

/* Why nothing can be had on pages of that size. */
Reason needs_no_such_pool(const Host *host, uint64_t page_bytes, ConsumerKind kind);
