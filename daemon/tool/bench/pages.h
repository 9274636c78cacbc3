/* Gets pool pages that are no cluster's. It asks as any client does, and never writes the pool itself. */
#pragma once

#include "keeper/keeper.h"
#include "tool/bench/results.h"

typedef struct {
    LocalKeeper keeper;
    Caller caller;
    const Report *status; /* from before the first measurement */
    void (*warn)(const char *text);
} PageSupply;

/* All zero is fit for pages_give_back(). */
typedef struct {
    PageOrigin origin;
    bool must_return; /* this process has borrowed, or tried to */
    uint64_t page_bytes;
    uint64_t size_before; /* of the pool, where pages were added */
} PoolPages;

/* With ORIGIN_NONE, `error` says why; else it is left alone. Give back in either case. */
PoolPages pages_get(const PageSupply *supply, uint64_t bytes, uint64_t page_bytes, Error *error);
void pages_give_back(const PageSupply *supply, const PoolPages *pages);
