#include "core/base/old_glibc.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>

#include "tests/unit/checks.h"

static int status_of(pid_t child)
{
    int status;

    assert_int_equal(waitpid(child, &status, 0), child);
    return status;
}

TEST(signals_have_glibcs_names)
{
    for (int number = -1; number <= NSIG; number++)
        if (sigabbrev_np(number))
            assert_string_equal(old_sigabbrev(number), sigabbrev_np(number));
        else
            assert_null(old_sigabbrev(number));
}

TEST(descriptors_are_closed_from_the_one_named)
{
    const pid_t child = fork();

    if (child == 0) {
        dup2(STDERR_FILENO, 8);
        dup2(STDERR_FILENO, 9);
        dup2(STDERR_FILENO, 200);
        old_closefrom(9);
        _exit(fcntl(8, F_GETFD) < 0 || fcntl(9, F_GETFD) >= 0 || fcntl(200, F_GETFD) >= 0);
    }
    assert_int_equal(status_of(child), 0);
}

TEST(a_program_keeps_only_the_descriptors_below_the_one_named)
{
    AUTO_CLOSE const int kept = dup2(STDERR_FILENO, 8), closed = dup2(STDERR_FILENO, 9);
    const char *const words[] = {"sh", "-c", "test -e /dev/fd/8 && test ! -e /dev/fd/9", NULL};
    posix_spawn_file_actions_t actions;
    pid_t child;

    assert_int_equal(kept, 8);
    posix_spawn_file_actions_init(&actions);
    assert_int_equal(old_addclosefrom(&actions, closed), 0);
    assert_int_equal(posix_spawnp(&child, "sh", &actions, NULL, (char *const *)words, environ), 0);
    posix_spawn_file_actions_destroy(&actions);
    assert_int_equal(status_of(child), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(signals_have_glibcs_names),
        cmocka_unit_test(descriptors_are_closed_from_the_one_named),
        cmocka_unit_test(a_program_keeps_only_the_descriptors_below_the_one_named),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
