#include "core/base/program.h"

#include <sys/wait.h>
#include <unistd.h>

#include "tests/unit/checks.h"

static int run_shell(const char *commands, int64_t timeout_ms, char **out, struct error *error)
{
    return program_output((const char *[]){"sh", "-c", commands, NULL}, timeout_ms, out, error);
}

TEST(a_program_that_prints_too_much_is_cut_short)
{
    AUTO_FREE char *out = NULL;
    struct error error;

    assert_done(run_shell("yes | head -c 1000000 | tr -d '\\n'", 60000, &out, &error));
    assert_int_equal(strlen(out), 16384);
}

TEST(a_program_that_hangs_is_killed)
{
    AUTO_FREE char *out = NULL;
    struct error error;

    assert_refused(run_shell("trap '' TERM; sleep 600", 50, &out, &error), ERROR_TIMEOUT, "after 0.05 s");
    assert_int_equal(wait(NULL), -1);
}

TEST(a_program_inherits_no_descriptor)
{
    AUTO_CLOSE const int ours = dup2(STDERR_FILENO, 9);
    AUTO_FREE char *out = NULL;
    struct error error;

    assert_int_equal(ours, 9);
    assert_refused(run_shell("echo >&9", 60000, &out, &error), ERROR_STORAGE, "Bad file descriptor");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_program_that_prints_too_much_is_cut_short),
        cmocka_unit_test(a_program_that_hangs_is_killed),
        cmocka_unit_test(a_program_inherits_no_descriptor),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
