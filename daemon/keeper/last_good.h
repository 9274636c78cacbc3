/* The config that last applied, for a start with a broken one. */
#pragma once

#include "config/config.h"
#include "keeper/places.h"

void last_good_save(const Places *places, const Config *config);
int last_good_load(const Places *places, Config *ret);
