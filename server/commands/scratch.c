#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/text.h"
#include "server/commands/commands.h"
#include "storage/files/archive.h"
#include "storage/files/local.h"
#include "storage/files/spool.h"

static char *root;
static sigset_t endings;

static void remove_root(void)
{
    /* The main thread may be adding a file meanwhile, but can add none once the folder has gone. */
    for (int tries = 0; tries < 10 && local_exists(root); tries++)
        archive_remove(root);
}

static void *await_ending(void *context)
{
    int number;

    sigwait(&endings, &number);
    remove_root();
    pthread_sigmask(SIG_UNBLOCK, &endings, NULL);
    raise(number);
    return context;
}

static int make_root(struct error *error)
{
    static const int numbers[] = {SIGHUP, SIGINT, SIGTERM};
    AUTO_FREE char *made = text_format("%s/pathprof-XXXXXX", spool_folder());
    struct sigaction action;
    pthread_t thread;

    if (!mkdtemp(made) || !(root = realpath(made, NULL)))
        return FAIL_HINT(error, ERROR_STORAGE, "Set TMPDIR to a folder with room for the trace.",
                         "cannot make %s: %s", made, strerror(errno));
    atexit(remove_root);
    sigemptyset(&endings);
    for (size_t i = 0; i < COUNT(numbers); i++)
        if (sigaction(numbers[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN) /* as under nohup */
            sigaddset(&endings, numbers[i]);
    pthread_sigmask(SIG_BLOCK, &endings, NULL);
    if (pthread_create(&thread, NULL, await_ending, NULL) == 0)
        pthread_detach(thread);
    else
        pthread_sigmask(SIG_UNBLOCK, &endings, NULL);
    return 0;
}

int scratch_folder(char **out, struct error *error)
{
    static unsigned count;

    if (!root && make_root(error) < 0)
        return -1;
    *out = text_format("%s/%u", root, count++);
    return local_make_folder(*out, true, error);
}
