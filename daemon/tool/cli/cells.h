/* The cells and lines that the texts of `plan` and `status` share. */
#pragma once

#include "report/table.h"

void cell_name_and_state(Table *table, const ClusterReport *cluster);
void cell_pages(Table *table, Count pages, Count page_bytes);
void cell_sizing(Table *table, Sizing sizing);

/* A line for each cluster and reserve that has a reason. */
void print_reasons(const Report *report);

/* A line if there is no cluster. */
void print_lack_of_clusters(const Report *report);
