#include "server/launch/run_folder.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/base/text.h"
#include "storage/files/archive.h"
#include "storage/files/local.h"
#include "storage/files/spool.h"

/* The job's other processes may be adding a file meanwhile. */
static void remove_all(const char *path)
{
    for (int tries = 0; tries < 10 && local_exists(path); tries++)
        archive_remove(path);
}

static void sweep(int socket, void *path)
{
    char nothing;

    (void)!read(socket, &nothing, 1);
    remove_all(path);
}

int run_folder_make(struct run_folder *folder, struct error *error)
{
    AUTO_FREE char *made = text_format("%s/pathprof-XXXXXX", spool_folder());

    if (!mkdtemp(made) || !(folder->path = realpath(made, NULL)))
        return FAIL_HINT(error, ERROR_STORAGE, "Set TMPDIR to a folder with room for a trace.",
                         "cannot make %s: %s", made, strerror(errno));
    if (companion_start(&folder->sweeper, "folder-sweeper", sweep, folder->path, error) < 0)
        return -1;
    setpgid(folder->sweeper.pid, 0); /* out of the way of a SIGKILL for the job's group */
    return 0;
}

void run_folder_remove(struct run_folder *folder)
{
    if (folder->path)
        remove_all(folder->path);
    companion_end(&folder->sweeper);
    free(TAKE(folder->path));
}
