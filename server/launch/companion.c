#include "server/launch/companion.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

pid_t fork_with_socket(int *socket, struct error *error)
{
    int ends[2] = {-1, -1};
    const pid_t pid = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0 ? -1 : fork();

    if (pid < 0) {
        error_set(error, ERROR_OVERLOADED, "cannot start a process: %s", strerror(errno));
        close(ends[0]);
        close(ends[1]);
        return -1;
    }
    *socket = ends[pid == 0];
    close(ends[pid != 0]);
    return pid;
}

int companion_start(struct companion *companion, const char *name, void (*body)(int socket, void *context),
                    void *context, struct error *error)
{
    const pid_t pid = fork_with_socket(&companion->socket, error);

    if (pid < 0)
        return -1;
    if (pid == 0) {
        prctl(PR_SET_NAME, name);
        dup2(companion->socket, 0);
        closefrom(1);
        body(0, context);
        _exit(0);
    }
    companion->pid = pid;
    return 0;
}

void companion_end(struct companion *companion)
{
    if (!companion->pid)
        return;
    kill(companion->pid, SIGKILL);
    waitpid(companion->pid, NULL, 0);
    close(companion->socket);
    companion->pid = 0;
}
