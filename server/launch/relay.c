#include "server/launch/relay.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "server/launch/witness.h"

/* systemd and Slurm signal a job's processes one by one, and timeout(1) its child and then the group. */
enum {
    ONE_BY_ONE_MS = 50
};

static sigset_t relayed(void)
{
    sigset_t set;

    sigfillset(&set);
    sigdelset(&set, SIGSEGV);
    sigdelset(&set, SIGBUS);
    sigdelset(&set, SIGILL);
    sigdelset(&set, SIGFPE);
    return set;
}

static sigset_t only(int number)
{
    sigset_t set;

    sigemptyset(&set);
    sigaddset(&set, number);
    return set;
}

void relay_block_signals(void)
{
    const sigset_t set = relayed();

    sigprocmask(SIG_BLOCK, &set, NULL);
}

/* The kernel merges a signal with one that is pending, so two may have been one to the witness. */
static void merge_repeats(const struct relay *relay, int number)
{
    const sigset_t set = only(number);
    siginfo_t repeat;

    while (number < SIGRTMIN && sigtimedwait(&set, &repeat, &(struct timespec){0}) > 0)
        witness_saw(&relay->witness, number, repeat.si_pid, 0);
}

static bool job_got_it(const struct relay *relay, int number, pid_t sender)
{
    if (!witness_saw(&relay->witness, number, sender, ONE_BY_ONE_MS))
        return false;
    merge_repeats(relay, number);
    return getpgid(relay->child->pid) == getpgrp();
}

/* A stop that came while a SIGCONT was on its way cancels it, as it would in the kernel. */
static bool is_overtaken(int number)
{
    sigset_t pending;

    sigpending(&pending);
    return number == SIGCONT && (sigismember(&pending, SIGTSTP) || sigismember(&pending, SIGTTIN) ||
                                 sigismember(&pending, SIGTTOU));
}

static void pass_on(struct relay *relay, int number, pid_t sender)
{
    struct child *child = relay->child;
    const bool got_it = job_got_it(relay, number, sender);

    if (number == SIGTSTP || number == SIGTTIN || number == SIGTTOU)
        relay->stop_signal = number;
    else if (number == SIGCONT)
        relay->stop_signal = 0;
    child_look(child);
    /* A stop that we passed on may have reached the job after the SIGCONT that followed it. */
    if (!child->has_ended && !is_overtaken(number) && (!got_it || (number == SIGCONT && child->is_stopped)))
        kill(child->pid, number);
}

/* The signal is raised before the last look at the job, because a SIGCONT after that cancels it. */
static void stop_with_job(struct relay *relay)
{
    const sigset_t set = only(relay->stop_signal);

    raise(relay->stop_signal);
    relay->stop_signal = 0;
    child_look(relay->child);
    if (relay->child->is_stopped) {
        pthread_sigmask(SIG_UNBLOCK, &set, NULL);
        pthread_sigmask(SIG_BLOCK, &set, NULL);
    }
}

/* A job that was stopped by its own pid will be continued by it, so then pathprof goes on. */
static void on_signal(void *context)
{
    struct relay *relay = context;
    struct signalfd_siginfo info;

    while (read(relay->descriptor, &info, sizeof info) > 0) {
        const bool is_ours = info.ssi_signo == SIGCHLD || (pid_t)info.ssi_pid == getpid(); /* as SIGPIPE is */

        if (!is_ours && !relay->child->has_ended)
            pass_on(relay, (int)info.ssi_signo, (pid_t)info.ssi_pid);
    }
    child_look(relay->child);
    if (relay->stop_signal && relay->child->is_stopped)
        stop_with_job(relay);
    relay->job_ended = relay->child->has_ended;
}

int relay_start(struct relay *relay, struct child *child, const char *job_word, struct loop *loop,
                struct error *error)
{
    const sigset_t set = relayed();

    *relay = (struct relay){child, .descriptor = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC),
                            .watch = {on_signal, relay}};
    if (loop_watch(loop, relay->descriptor, EPOLLIN, &relay->watch) < 0)
        return FAIL(error, ERROR_OVERLOADED, "cannot watch for signals: %s", strerror(errno));
    return witness_start(&relay->witness, job_word, error);
}

void relay_clear(struct relay *relay)
{
    if (!relay->child)
        return;
    companion_end(&relay->witness);
    close(relay->descriptor);
}
