#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "server/commands/commands.h"

static void on_signal(void *context)
{
    struct signals *signals = context;
    struct signalfd_siginfo info;

    while (read(signals->descriptor, &info, sizeof info) > 0)
        signals->count++;
}

int signals_watch(struct signals *signals, struct loop *loop, struct error *error)
{
    sigset_t set;

    sigemptyset(&set);
    sigaddset(&set, SIGINT);
    sigaddset(&set, SIGTERM);
    sigprocmask(SIG_BLOCK, &set, NULL);
    *signals = (struct signals){signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC), {on_signal, signals}};
    if (loop_watch(loop, signals->descriptor, EPOLLIN, &signals->watch) < 0)
        return FAIL(error, ERROR_OVERLOADED, "cannot watch for signals: %s", strerror(errno));
    return 0;
}
