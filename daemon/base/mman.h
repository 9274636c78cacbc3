/* <sys/mman.h>, with what older C libraries lack. */
#pragma once

#include <sys/mman.h>

#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif
