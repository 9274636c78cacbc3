/* What holds pool pages though no process maps it. Only root is told of other users'. */
#pragma once

#include "tool/holders/objects.h"

/* The files on each hugetlbfs. One that is among the objects already gets its whole size. */
void unmapped_find_files(Objects *objects);

/* The System V segments that are not among the objects yet, and could be made of such pages. */
void unmapped_find_segments(Objects *objects, uint64_t page_bytes, uint64_t most_bytes);
