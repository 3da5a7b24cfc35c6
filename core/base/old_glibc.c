#include "core/base/old_glibc.h"

#include <dirent.h>
#include <dlfcn.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/param.h>

#include "core/base/memory.h"

#define SECOND_NS INT64_C(1000000000)

/* The limit on descriptors can be a billion, so it serves only where there is no /proc. */
static int highest_descriptor(void)
{
    DIR *folder = opendir("/proc/self/fd");
    long highest = -1;

    if (!folder)
        return getdtablesize() - 1;
    for (const struct dirent *entry; (entry = readdir(folder));)
        highest = MAX(highest, strtol(entry->d_name, NULL, 10));
    closedir(folder);
    return (int)highest;
}

void old_closefrom(int lowest)
{
    for (int descriptor = highest_descriptor(); descriptor >= lowest; descriptor--)
        close(descriptor);
}

int old_addclosefrom(posix_spawn_file_actions_t *actions, int lowest)
{
    int problem = 0;

    for (int descriptor = MIN(highest_descriptor(), getdtablesize() - 1); descriptor >= lowest && !problem;
         descriptor--)
        problem = posix_spawn_file_actions_addclose(actions, descriptor);
    return problem;
}

static __typeof__(old_cond_clockwait) *system_clockwait;

static void find_clockwait(void)
{
    system_clockwait = dlsym(RTLD_DEFAULT, "pthread_cond_clockwait");
}

static int64_t now_ns(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return now.tv_sec * SECOND_NS + now.tv_nsec;
}

int old_cond_clockwait(pthread_cond_t *condition, pthread_mutex_t *lock, clockid_t clock,
                       const struct timespec *until)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, find_clockwait);
    if (system_clockwait)
        return system_clockwait(condition, lock, clock, until);

    const int64_t left_ns = until->tv_sec * SECOND_NS + until->tv_nsec - now_ns(clock);
    const int64_t date_ns = now_ns(CLOCK_REALTIME) + left_ns;

    return pthread_cond_timedwait(condition, lock,
                                  &(struct timespec){date_ns / SECOND_NS, date_ns % SECOND_NS});
}

#define NAMED(name) [SIG##name] = #name

const char *old_sigabbrev(int number)
{
    static const char *const names[] = {
        NAMED(HUP),  NAMED(INT),    NAMED(QUIT), NAMED(ILL),  NAMED(TRAP),   NAMED(ABRT), NAMED(BUS),
        NAMED(FPE),  NAMED(KILL),   NAMED(USR1), NAMED(SEGV), NAMED(USR2),   NAMED(PIPE), NAMED(ALRM),
        NAMED(TERM), NAMED(STKFLT), NAMED(CHLD), NAMED(CONT), NAMED(STOP),   NAMED(TSTP), NAMED(TTIN),
        NAMED(TTOU), NAMED(URG),    NAMED(XCPU), NAMED(XFSZ), NAMED(VTALRM), NAMED(PROF), NAMED(WINCH),
        NAMED(POLL), NAMED(PWR),    NAMED(SYS),
    };

    return number >= 0 && (size_t)number < COUNT(names) ? names[number] : NULL;
}
