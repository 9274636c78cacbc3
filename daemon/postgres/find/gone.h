/* Which remembered clusters have been deleted, as opposed to unmounted or out of sight: rule 7. */
#pragma once

#include "postgres/find/cluster.h"

/* Their data directories. Each does not exist, and its path is on the mount where it was last seen. */
Words gone_find(const Survey *survey);
