/* The one loop. It goes down a list of claims, and holds each whole or refuses it, naming what is in the
 * way. */
#pragma once

#include "plan/tally.h"

/* The first weighs the claims that the pools are to hold. The second goes on with the DEMAND claims; after it
 * a size means the pool and its allowance together, and a shortfall means that not even that will do. */
void weigh_for_pools(Tally *tally, const Claims *claims);
void weigh_for_allowance(Tally *tally, const Claims *claims);
