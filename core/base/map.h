/* Maps are uthash's, allocating through core/base/memory.h so that adding never fails. */
#pragma once

#include "core/base/memory.h"

#define uthash_malloc(size) memory_new(1, size)

#include <uthash.h>
