/* Whether a cluster is short because something else holds the pool's pages, and who that is. */
#pragma once

#include "tool/check/context.h"

/* The cluster lacks pages, and those that others hold would be enough. */
bool holders_are_to_blame(const Report *report, const ClusterReport *cluster);

/* Why the cluster's next start does not fit: the holder if that is so, and else its own reason. */
Reason holders_blame(const Report *report, const ClusterReport *cluster, const CheckContext *context);
