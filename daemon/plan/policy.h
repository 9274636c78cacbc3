/* What the administrator allows. */
#pragma once

#include "base/size.h"

/* A size, or a share of the host's memory. */
typedef struct {
    uint64_t bytes;
    unsigned permyriad; /* hundredths of a percent; counts where `bytes` is 0 */
} Amount;

static inline uint64_t amount_bytes(Amount amount, uint64_t memory_bytes)
{
    return amount.bytes
               ? amount.bytes
               : memory_bytes / 10000 * amount.permyriad + memory_bytes % 10000 * amount.permyriad / 10000;
}

typedef struct {
    Amount max_memory;
    Amount keep_available;
    bool adopt;
    NodeSet nodes;
} Policy;
