/* A plan as the `resources` of each cluster's container. The pod runs elsewhere, so this machine's memory
 * and pools have no say. */
#pragma once

#include "report/report.h"

/* Returns the exit code. */
int plan_print_kubernetes(const Report *report);

/* The size of the pages that its pod asks for; 0 for a cluster that takes none. */
uint64_t kubernetes_page_bytes(const ClusterReport *cluster);
