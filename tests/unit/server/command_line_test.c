#include <stdlib.h>

#include "capture/targets/address.h"
#include "server/commands/commands.h"
#include "server/commands/service.h"
#include "tests/unit/checks.h"

#define SCAN(command, ...)                                          \
    AUTO_COMMAND_LINE struct command_line line = command_line_scan( \
        &(command), (int)COUNT(((char *[]){"", __VA_ARGS__})), ((char *[]){"", __VA_ARGS__}))

TEST(flags_win_over_variables)
{
    AUTO_SETTINGS struct settings settings = {0};
    struct error error;

    clearenv();
    setenv("PATHPROF_MAX_QUEUED", "1", 1);
    setenv("PATHPROF_DATA_DIR", "/data", 1);
    setenv("PATHPROF_TARGET", "a=grpc://a:1,b:2,b=http://c:3 ifrt://d:4", 1);
    SCAN(serve_command, "--max-queued=2", "--cors-origin", "https://a/");
    assert_done(settings_read(&line, &settings, &error));
    assert_int_equal(settings.engine.max_queued, 2);
    assert_string_equal(settings.data_dir, "/data");
    assert_json(settings.engine.targets, "['a=grpc://a:1,b:2', 'b=http://c:3', 'ifrt://d:4']");
    assert_json(settings.cors_origins, "['https://a']");
}

TEST(never_exit_is_seen_after_a_mistake)
{
    AUTO_SETTINGS struct settings settings = {0};
    struct error error;

    SCAN(serve_command, "--listn", "a:1", "--never-exit");
    assert_refused(settings_read(&line, &settings, &error), ERROR_UNKNOWN_FIELD, "--listen");
    assert_true(settings.never_exit);
}

TEST(collect_reads_values_as_jax_does)
{
    AUTO_COLLECT_ARGUMENTS struct collect_arguments arguments = {0};
    struct error error;

    SCAN(collect_command, "--no_perfetto_link", "1,2", "500", "--host=grpc://h", "--a=0x1_F", "--b", "T",
         "--c=007", "--d=-5", "--session_id=12", "--python_tracer_level=1", "--e");
    assert_done(collect_arguments_read(&line, &arguments, &error));
    assert_true(arguments.no_perfetto_link);
    assert_json(arguments.hosts, "['h:1', 'h:2']");
    assert_json(arguments.request,
                "{'duration_ms': '500', 'session_id': '12', 'python_tracer_level': 1,"
                " 'advanced_configuration': {'a': 31, 'b': true, 'c': '007', 'd': -5, 'e': true}}");
}

TEST(a_file_name_is_kept_byte_for_byte_in_each_spelling_of_its_flag)
{
    static const char *const spellings[][2] = {
        {"-o", " \xff.gz"}, {"-o \xff.gz", "x"}, {"--output", " \xff.gz"}, {"--out= \xff.gz", "x"}};

    for (size_t i = 0; i < COUNT(spellings); i++) {
        SCAN(perfetto_command, "-", (char *)spellings[i][0], (char *)spellings[i][1], "--", "-h");
        const char *flags[8];
        struct error error;

        assert_done(command_line_read(&line, flags, &error));
        assert_string_equal(flags[0], " \xff.gz");
        assert_false(line.wants_help);
        assert_string_equal(line.operands[0], "-");
        assert_string_equal(line.operands[line.operand_count - 1], "-h");
    }
}

TEST(a_target_is_read_or_refused_with_the_reason)
{
    static const char *const refused[][2] = {
        {"localhost:9999", "[NAME=]URL"}, {"https://a:1", "scheme"},         {"grpc://a", "HOST:PORT"},
        {"grpc://a:70000", "HOST:PORT"},  {"grpc://a:1,a:1", "twice"},       {"http://a:1,b:1", "several"},
        {"a b=grpc://a:1", "name"},       {"http://a:1?write=job", "write"}, {"http://u@a:1", "HOST:PORT"},
    };
    AUTO_ADDRESS struct address *address = NULL;
    struct error error;

    for (size_t i = 0; i < COUNT(refused); i++)
        assert_refused(address_parse(refused[i][0], &address, &error), ERROR_INVALID_REQUEST, refused[i][1]);
    assert_done(address_parse("job=grpc://a:1,[::1]:2?write=job", &address, &error));
    assert_true(text_equal(address->name, "job") && address->job_writes && address->host_count == 2);
    assert_string_equal(address->hosts[1], "[::1]:2");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(flags_win_over_variables),
        cmocka_unit_test(never_exit_is_seen_after_a_mistake),
        cmocka_unit_test(collect_reads_values_as_jax_does),
        cmocka_unit_test(a_file_name_is_kept_byte_for_byte_in_each_spelling_of_its_flag),
        cmocka_unit_test(a_target_is_read_or_refused_with_the_reason),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
