/* What a child must not inherit. */
#pragma once

#include <stddef.h>

/* Closes every descriptor from 3 up but these; -1 stands for none. */
void close_all_but(const int *kept_fds, size_t count);

void silence_standard_streams(void);
