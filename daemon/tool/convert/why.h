/* Why memory was not moved, and what would work. The kernel's EINVAL has many causes, and names none. */
#pragma once

#include "plan/host.h"
#include "tool/convert/server.h"

/* These two return a negative errno. The second is for a kernel that answered EINVAL to every range. */
int why_misaligned(const Host *host, Error *error);
int why_refused(const Host *host, const Server *server, Error *error);

/* Returns the reason's id. `failure` is an error of madvise(2), or -ENOSPC for keep_available, -EINTR for a
 * signal, or -ESTALE for a segment that is gone. */
const char *why_short(int failure, uint64_t keep_available_bytes, Error *ret);
