/* A major upgrade. pg_upgrade runs the old cluster, the elder, and the new one in turn, and asks no one for
 * pages. So the two are not neighbours, and a host needs room only for the larger (rule 12). No pairing is
 * stored: it is told from their versions, their owner, and how each was last started. */
#pragma once

#include "plan/verdict.h"

/* Whether `verdict` and `other` may be the old and the new cluster of one upgrade, in either order. They
 * would then run in turn, so `verdict` can start on the pages of `other`. */
bool upgrade_may_use_pages_of(const Verdict *verdict, const Verdict *other);

/* If the cluster is the old or the new one of an upgrade that is under way, returns the old one; else NULL.
 * Asked about the new one, it finds the old one only while that still has a promise. */
const Verdict *upgrade_find_elder(const Verdicts *verdicts, const Verdict *verdict);
