#include "tests/support/scratch.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/base/memory.h"

int scratch_set_up(void **state)
{
    char pattern[] = "/tmp/pathprof-test-XXXXXX";

    *state = mkdtemp(pattern) ? realpath(pattern, NULL) : NULL;
    return *state ? 0 : -1;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    return remove(path);
}

int scratch_tear_down(void **state)
{
    AUTO_FREE char *folder = *state;

    return nftw(folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}
