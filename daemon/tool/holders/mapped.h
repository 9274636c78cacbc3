/* The pool pages that processes have mapped, as far as the caller may look into those processes. */
#pragma once

#include "tool/holders/objects.h"

void mapped_find_all(Objects *objects);
