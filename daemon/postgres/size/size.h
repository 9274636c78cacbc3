/* The size of the segment that each cluster's next start will map.
 *
 * size.c decides which clusters need sizing now, and runs a child for each. As the owner, that child reads
 * the settings (inputs.c, options.c) and works out an estimate (estimate.c). Then, if the cluster's own
 * binary is safe to run, it has that tell the exact size (probe.c). segment.c has that order. */
#pragma once

#include "postgres/find/find.h"

/* `consumers` and `pairings` follow the look's clusters. A request waits only for its own cluster, so the
 * others keep their sizes. A match whose cluster is too slow for a batch gets -EAGAIN. */
void size_clusters(const Look *look, const Pairing *pairings, Consumer *consumers, Match *matches);
