#include "core/base/invariant.h"

#include <stdlib.h>

#include "core/base/log.h"

void invariant_broken(const char *condition, const char *file, int line)
{
    log_write(LOG_LEVEL_ERROR, "this is a bug in pathprof, please report it: %s does not hold at %s:%d",
              condition, file, line);
#ifndef NDEBUG
    abort();
#endif
}
