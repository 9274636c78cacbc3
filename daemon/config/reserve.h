/* The [reserve] sections of the config, as consumers. */
#pragma once

#include "config/config.h"
#include "plan/source.h"

Source *reserve_source(const Config *config);
