/* Where a server looks for the libraries that it preloads. For a child that has become the owner. */
#pragma once

#include "postgres/conf/settings.h"
#include "postgres/find/location.h"

/* The server takes a name such as ../ext/x from its data directory, and the probe runs in another. If
 * `settings` has such a name, this adds the same list to `options`, with that name made absolute. */
void libraries_make_absolute(const Location *location, const Settings *settings, Settings *options);

/* Each path that the server may try for one of them, whether a file is there or not. */
Words libraries_paths(const Location *location, const Settings *settings);
