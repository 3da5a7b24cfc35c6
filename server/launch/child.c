#include "server/launch/child.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/base/clock.h"
#include "core/base/text.h"
#include "server/launch/companion.h"

#define GO "="

static sigset_t blocked_at_start, ignored_at_start;

void child_note_signals(void)
{
    struct sigaction action;

    sigprocmask(SIG_BLOCK, NULL, &blocked_at_start);
    for (int number = 1; number < NSIG; number++)
        if (sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
            sigaddset(&ignored_at_start, number);
}

static void restore_signals(void)
{
    for (int number = 1; number < NSIG; number++)
        signal(number, sigismember(&ignored_at_start, number) == 1 ? SIG_IGN : SIG_DFL);
    sigprocmask(SIG_SETMASK, &blocked_at_start, NULL);
}

/* Each message is NAME=VALUE, or NAME to remove it, and GO is the last. False if pathprof has gone. */
static bool receive_variables(int socket)
{
    for (ssize_t size; (size = recv(socket, NULL, 0, MSG_PEEK | MSG_TRUNC)) > 0;) {
        char *message = memory_new((size_t)size + 1, 1); /* the environment keeps it */

        if (recv(socket, message, (size_t)size, 0) != size)
            return false;
        if (text_equal(message, GO))
            return true;
        if (strchr(message, '='))
            putenv(message);
        else
            unsetenv(message);
    }
    return false;
}

/* Returns only if it fails, with the reason. */
static int execute_python(const char *const *words)
{
    static const char *const names[] = {"python", "python3"};
    size_t count = 0;
    int problem = ENOENT;

    while (words[count])
        count++;

    AUTO_FREE const char **command = memory_new(count + 2, sizeof *command);

    memcpy(command + 1, words, count * sizeof *words);
    for (size_t i = 0; i < COUNT(names); i++) {
        command[0] = names[i];
        execvp(names[i], (char *const *)command);
        problem = problem == ENOENT ? errno : problem;
    }
    return problem;
}

/* pathprof waits for the first byte, so if it dies before the prctl() it has sent no GO. */
static _Noreturn void become_job(int socket, const char *const *words, bool in_python)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (write(socket, "", 1) < 0 || !receive_variables(socket))
        _exit(1);
    restore_signals();
    if (!in_python)
        execvp(words[0], (char *const *)words);

    const int problem = in_python ? execute_python(words) : errno;

    (void)!write(socket, &problem, sizeof problem);
    _exit(1);
}

/* If one is closed, the next file would take its number and get our messages. The job finds it closed. */
static void fill_standard_descriptors(void)
{
    for (int descriptor = 0; descriptor <= STDERR_FILENO; descriptor++)
        if (fcntl(descriptor, F_GETFD) < 0)
            (void)!open("/dev/null", O_RDWR | O_CLOEXEC);
}

int child_hold(struct child *child, const char *const *words, bool in_python, struct error *error)
{
    char ready;

    fill_standard_descriptors();
    signal(SIGCHLD, SIG_DFL); /* if it is ignored, the kernel drops the job's status */

    const pid_t pid = fork_with_socket(&child->socket, error);

    if (pid < 0)
        return -1;
    if (pid == 0)
        become_job(child->socket, words, in_python);
    child->pid = pid;
    child->program = in_python ? NULL : words[0];
    (void)!read(child->socket, &ready, 1);
    return 0;
}

void child_set_variable(const struct child *child, const char *name, const char *value)
{
    AUTO_FREE char *message = value ? text_format("%s=%s", name, value) : text_copy(name);

    (void)!write(child->socket, message, strlen(message));
}

/* It does not wait for the exec, since a Ctrl-Z may stop the process just before. */
void child_release(const struct child *child)
{
    (void)!write(child->socket, GO, strlen(GO));
}

int child_check_start(const struct child *child, struct error *error)
{
    int problem;

    if (recv(child->socket, &problem, sizeof problem, MSG_DONTWAIT) <= 0)
        return 0;
    if (problem == ENOENT && !child->program)
        return FAIL_HINT(
            error, ERROR_NOT_FOUND,
            "Activate the job's environment, or name its Python: pathprof run -- PYTHON SCRIPT.py",
            "there is no python or python3 on the PATH");
    return FAIL(error, problem == ENOENT ? ERROR_NOT_FOUND : ERROR_FORBIDDEN, "cannot run %s: %s",
                child->program ? child->program : "python", strerror(problem));
}

void child_look(struct child *child)
{
    while (child->pid && waitpid(child->pid, &child->status, WNOHANG | WUNTRACED | WCONTINUED) > 0) {
        child->is_stopped = WIFSTOPPED(child->status);
        child->has_ended = WIFEXITED(child->status) || WIFSIGNALED(child->status);
        if (child->has_ended) {
            child->pid = 0;
            child->ended_ms = clock_wall_ms();
        }
    }
}

void child_clear(struct child *child)
{
    if (child->pid) {
        kill(child->pid, SIGKILL);
        waitpid(child->pid, NULL, 0);
    }
    if (child->pid || child->has_ended)
        close(child->socket);
}

int child_end_alike(int status)
{
    sigset_t fatal;

    if (WIFEXITED(status))
        return WEXITSTATUS(status);
    fflush(NULL);
    prctl(PR_SET_DUMPABLE, 0); /* a core of ours could overwrite the job's */
    signal(WTERMSIG(status), SIG_DFL);
    sigemptyset(&fatal);
    sigaddset(&fatal, WTERMSIG(status));
    pthread_sigmask(SIG_UNBLOCK, &fatal, NULL);
    raise(WTERMSIG(status));
    return 128 + WTERMSIG(status); /* a container's first process can't signal itself */
}
