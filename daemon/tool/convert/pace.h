/* Keeps the server's stalls short. A backend that needs a range waits for as long as its move takes, so a
 * move must not lose the CPU to the backends, and they get it back between two moves. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* For the rest of this process's life, a signal to stop waits for pace_rest(). */
void pace_begin(void);

/* Runs ahead of other processes until pace_rest(). */
void pace_hurry(void);

/* For a multiple of the time since pace_hurry(), and `extra_usec`. False if a signal asks us to stop. */
bool pace_rest(uint64_t extra_usec);
