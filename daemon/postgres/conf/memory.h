/* The settings that decide whether, and on which pages, a server's segment is huge. */
#pragma once

#include "plan/consumer.h"
#include "postgres/conf/settings.h"

/* `version` is the major, or 0 if unknown. Refuses what that PostgreSQL would, naming the place. */
int settings_memory(const Settings *settings, unsigned version, MemorySettings *ret, Error *error);
