/* What we use of glibc 2.34, for the wheel, which is built on 2.28. There CMake includes this in every file.
 */
#pragma once

#include <pthread.h>
#include <spawn.h>
#include <string.h>
#include <unistd.h>

void old_closefrom(int lowest);

/* It takes the descriptors that are open now, so another thread's next one needs O_CLOEXEC. */
int old_addclosefrom(posix_spawn_file_actions_t *actions, int lowest);

/* Where the system runs a glibc before 2.30, setting the date back lengthens the wait. */
int old_cond_clockwait(pthread_cond_t *condition, pthread_mutex_t *lock, clockid_t clock,
                       const struct timespec *until);

const char *old_sigabbrev(int number);

#if !__GLIBC_PREREQ(2, 34)
#define closefrom old_closefrom
#define posix_spawn_file_actions_addclosefrom_np old_addclosefrom
#define pthread_cond_clockwait old_cond_clockwait
#define sigabbrev_np old_sigabbrev
#endif
