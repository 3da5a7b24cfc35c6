#include "server/launch/witness.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    NOBODY = -1,
    CHECK_EVERY_MS = 100
};

struct question {
    int number, wait_ms;
};

static pid_t take_signal(struct question question)
{
    const struct timespec wait = {question.wait_ms / 1000, question.wait_ms % 1000 * 1000000L};
    sigset_t wanted;
    siginfo_t info;

    sigemptyset(&wanted);
    sigaddset(&wanted, question.number);
    while (sigtimedwait(&wanted, &info, &wait) < 0)
        if (errno != EINTR)
            return NOBODY;
    return info.si_pid;
}

/* It keeps only the job's words of its command line, so that `pkill -f` finds both of them or neither. */
static void testify(int socket, void *job_word)
{
    struct question question;

    memset(program_invocation_name, ' ', (size_t)((char *)job_word - program_invocation_name));
    while (read(socket, &question, sizeof question) > 0) {
        const pid_t sender = take_signal(question);

        (void)!write(socket, &sender, sizeof sender);
    }
}

int witness_start(struct companion *witness, const char *job_word, struct error *error)
{
    return companion_start(witness, "signal-witness", testify, (void *)job_word, error);
}

/* After a SIGSTOP for the whole group, pathprof may be the only one that was continued. */
static void await_answer(const struct companion *witness)
{
    struct pollfd answer = {witness->socket, POLLIN};

    while (poll(&answer, 1, CHECK_EVERY_MS) == 0) {
        siginfo_t stop = {0};

        if (waitid(P_PID, (id_t)witness->pid, &stop, WSTOPPED | WNOHANG) == 0 && stop.si_pid)
            kill(witness->pid, SIGCONT);
    }
}

bool witness_saw(const struct companion *witness, int number, pid_t sender, int wait_ms)
{
    const struct question question = {number, wait_ms};
    pid_t seen;

    if (write(witness->socket, &question, sizeof question) < 0)
        return false;
    await_answer(witness);
    return read(witness->socket, &seen, sizeof seen) > 0 && seen == sender;
}
