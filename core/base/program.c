#include "core/base/program.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/base/clock.h"
#include "core/base/text.h"

enum {
    MOST_BYTES = 16384,
    CHECK_EVERY_MS = 10,
};

/* Gives 0 or an errno. The program inherits neither our sockets nor the signals that we block or ignore. */
static int start(const char *const *words, int output, int complaints, pid_t *child)
{
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    sigset_t all, none;

    sigfillset(&all);
    sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&files, complaints, STDERR_FILENO);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);

    const int problem = posix_spawnp(child, words[0], &files, &attributes, (char *const *)words, environ);

    posix_spawn_file_actions_destroy(&files);
    posix_spawnattr_destroy(&attributes);
    return problem;
}

static bool ends_in_time(pid_t child, int64_t timeout_ms, int *status)
{
    const int64_t deadline_ms = clock_now_ms() + timeout_ms;

    while (waitpid(child, status, WNOHANG) == 0) {
        if (clock_now_ms() >= deadline_ms) {
            kill(-child, SIGKILL);
            waitpid(child, status, 0);
            return false;
        }
        clock_sleep_ms(CHECK_EVERY_MS);
    }
    return true;
}

static char *printed_to(int file)
{
    char text[MOST_BYTES + 1] = "";

    return text_copy(pread(file, text, MOST_BYTES, 0) > 0 ? text_trim(text) : "");
}

/* Its output goes to files in memory and not to pipes, so that it never waits for us to read. */
int program_output(const char *const *words, int64_t timeout_ms, char **out, struct error *error)
{
    AUTO_CLOSE const int output = memfd_create("output", MFD_CLOEXEC);
    AUTO_CLOSE const int complaints = memfd_create("complaints", MFD_CLOEXEC);
    pid_t child;
    int status = 0;
    const int problem = start(words, output, complaints, &child);

    if (problem)
        return FAIL(error, ERROR_STORAGE, "cannot run %s: %s", words[0], strerror(problem));
    if (!ends_in_time(child, timeout_ms, &status))
        return FAIL(error, ERROR_TIMEOUT, "%s was still running after %g s", words[0],
                    (double)timeout_ms / 1000);

    AUTO_FREE char *complaint = printed_to(complaints);

    if (status != 0)
        return FAIL(error, ERROR_STORAGE, "%s failed: %s", words[0],
                    *complaint ? complaint : "it gave no reason");
    *out = printed_to(output);
    return 0;
}
