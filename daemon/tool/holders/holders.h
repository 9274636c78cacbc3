/* For `status` and `check`: who has a pool's pages. A command looks with its caller's rights, so root is told
 * of all, and anyone else of their own. The daemon has no capability for it. */
#pragma once

#include "report/report.h"

/* Fills in each pool's holders. Their pages add up to those in use. */
void holders_add(Report *report);
