/* Rule 12, the one that changed gives way: a consumer keeps what it was promised against a neighbour's
 * growth, unless that neighbour has a higher priority. Promises outlast a reboot. */
#pragma once

#include "plan/demand.h"
#include "plan/intent.h"

/* The pages that `demand` keeps against growth. */
Pages neighbours_protected_pages(const Demand *demand);

/* Whether its grant holds them, as it does not at a boot or after it has gone without. */
bool neighbours_has_its_pages(const Demand *demand);

/* Whether those of `holder` are set aside before `grower` may grow. */
bool neighbours_must_give_way(const Demand *grower, const Demand *holder);

/* The rest is for demands that have been admitted. */

/* A cluster that has mapped pages which were promised to `victim`, as the kernel lets anyone do; or NULL. */
const Demand *neighbours_find_taker(const Demand *demands, size_t count, const Demand *victim);

/* Whether it is owed pages that a neighbour of higher priority has been given. */
bool neighbours_outranked(const Demand *demands, size_t count, const Demand *demand);

/* Whether it holds more than its promise while a neighbour to which it must give way goes without. */
bool neighbours_overdrawn(const Demand *demands, size_t count, const Demand *demand);

/* What it is promised from now on. */
Pages neighbours_next_promise(const Demand *demands, size_t count, const Demand *demand, Mandate mandate);
