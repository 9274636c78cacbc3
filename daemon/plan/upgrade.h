/* A major upgrade. pg_upgrade runs the old cluster, the elder, and the new one in turn, and asks no one for
 * pages. So the two are not neighbours, and a host needs room only for the larger (rule 12). No pairing is
 * stored: it is told from their versions, their owner, and how each was last started. */
#pragma once

#include "plan/verdict.h"

/* Whether the two may be the clusters of one upgrade, so that the first starts on the other's pages. */
bool upgrade_may_use_pages_of(const Verdict *verdict, const Verdict *other);

/* If the cluster is one of the two of an upgrade that is under way, the old one of them; else NULL. */
const Verdict *upgrade_find_elder(const Verdicts *verdicts, const Verdict *verdict);
