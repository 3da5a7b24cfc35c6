/* Maps are uthash's, allocating through core/base/memory.h so that adding never fails. */
#pragma once

#include "core/base/memory.h"

#define uthash_malloc(size) memory_new(1, size)

/* The analyser takes a key's bytes for garbage, and would spend its time on uthash's hash. */
#ifdef __clang_analyzer__
#define HASH_FUNCTION(key, length, hash) ((hash) = (unsigned)(length))
#endif

#include <uthash.h>

/* Declares item, and goes through a map in the order of adding. The loop must not remove item. */
#define MAP_FOREACH(item, map) for (__typeof__(*(map)) *(item) = (map); (item); (item) = (item)->hh.next)
