#include "tool/cli/plan_fit.h"

/* A megabyte of buffers with their descriptors, locks and lookup entries. */
#define SEGMENT_BYTES_A_MEGABYTE (MiB(1) + KiB(21))
#define TRIES_BEFORE_HALVING 7

static uint64_t within(uint64_t megabytes, const FitSearch *search)
{
    uint64_t most = search->too_large ? search->too_large - 1 : FIT_MEGABYTES_MAX;
    return MIN(MAX(megabytes, search->fits + 1), most);
}

uint64_t fit_first(uint64_t room_bytes)
{
    return within(room_bytes / SEGMENT_BYTES_A_MEGABYTE, &(FitSearch){ 0 });
}

uint64_t fit_next(FitSearch *search, uint64_t tried, uint64_t segment_bytes, uint64_t room_bytes)
{
    uint64_t guess;

    if (segment_bytes <= room_bytes) {
        search->fits = tried;
        guess = tried + (room_bytes - segment_bytes) / SEGMENT_BYTES_A_MEGABYTE;
    } else {
        search->too_large = tried;
        guess = size_sub(tried, pages_for(segment_bytes - room_bytes, SEGMENT_BYTES_A_MEGABYTE));
    }
    search->tries++;
    if (search->fits == FIT_MEGABYTES_MAX || search->too_large == search->fits + 1)
        return 0;
    if (!search->fits || !search->too_large)
        return within(guess, search);

    /* The lookup table doubles at each power of two. Guesses would jump to and fro over that step. */
    uint64_t step = UINT64_C(1) << (63 - __builtin_clzll(search->too_large));
    if (step > search->fits && guess < step && tried >= step)
        guess = step - 1;
    else if (step > search->fits && guess >= step)
        guess = step;
    else if (search->tries >= TRIES_BEFORE_HALVING)
        guess = (search->fits + search->too_large) / 2;
    return within(guess, search);
}
