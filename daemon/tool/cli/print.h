/* A Report in each output format, and the cells and lines that the texts share. */
#pragma once

#include "report/table.h"
#include "tool/check/check.h"
#include "tool/cli/cli.h"

void cell_name_and_state(Table *table, const ClusterReport *cluster);
void cell_pages(Table *table, Count pages, Count page_bytes);
void cell_sizing(Table *table, Sizing sizing);

/* A line for each cluster and reserve that has a reason. */
void print_reasons(const Report *report);

/* A line if there is no cluster. */
void print_lack_of_clusters(const Report *report);

/* Prints the Report of `plan`, `apply` or `release`. `is_done` if the plan was carried out. Returns the exit
 * code. */
int plan_print(Format format, const Report *report, bool is_done);

/* As the `resources` of each cluster's container. Returns the exit code. */
int plan_print_kubernetes(const Report *report);

/* The size of the pages that its pod asks for; 0 for a cluster that takes none. */
uint64_t kubernetes_page_bytes(const ClusterReport *cluster);

/* A status and its findings, in Prometheus's text format. */
void status_print_prometheus(const Report *report, const Findings *findings);

/* Its name in the JSON and its meaning. It must be known. */
Message next_start_text(NextStart next_start);
