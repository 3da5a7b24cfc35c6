#include "server/commands/answer_text.h"
#include "server/commands/commands.h"
#include "server/commands/output.h"
#include "server/commands/terminal.h"

enum {
    EXIT_SLOWER = 3
};

struct flags {
    bool json;
    double fail_over; /* negative without a gate */
    struct gcs_access gcs;
};

static const struct field flag_table[] = {
    {"--json", offsetof(struct flags, json), FIELD_BOOLEAN,
     .help = "\tprint what GET /traces/{id}/compare gives"},
    {"--fail-over", offsetof(struct flags, fail_over), FIELD_NUMBER, 0, 1000000, -1,
     .help = "PERCENT\texit with 3 if the step is significantly slower, by more than this"},
    GCS_FLAGS(struct flags),
    {0},
};

static int read_trace(const char *argument, const struct flags *flags, json_t *warnings, json_t **digest,
                      struct error *error)
{
    AUTO_TRACE_PATHS struct trace_paths *paths = NULL;

    if (trace_paths_find(1, &argument, &flags->gcs, &paths, error) < 0 ||
        trace_paths_read(paths, digest, error) < 0)
        return -1;
    return json_array_extend(warnings, paths->warnings);
}

static int compare(const struct command_line *line, const struct flags *flags, json_t **out,
                   struct error *error)
{
    json_auto_t *base = NULL, *digest = NULL, *warnings = json_array();

    if (read_trace(line->operands[0], flags, warnings, &base, error) < 0 ||
        read_trace(line->operands[1], flags, warnings, &digest, error) < 0)
        return -1;
    *out = digest_compare(digest, base);
    json_array_extend(json_object_get(*out, "warnings"), warnings);

    AUTO_FREE char *json = flags->json ? json_print(*out) : NULL;

    if (json)
        puts(json);
    else
        print_comparison(*out);
    return output_flush(error);
}

/* A gate that cannot tell must not pass, or a broken trace would let every regression through. */
static int judge(const json_t *comparison, double most_percent)
{
    const json_t *step = json_object_get(comparison, "step");
    const double percent = json_get_number(step, "change_percent");
    struct error error;

    if (!json_is_number(json_object_get(step, "noise_ms"))) {
        error_set(&error, ERROR_INVALID_REQUEST,
                  "the traces have too few whole steps for --fail-over to judge");
        error_hint(&error, "Trace ten steps or more of each.");
        return terminal_fail("compare", &error);
    }
    if (!json_get_boolean(comparison, "significant") || percent <= most_percent)
        return 0;
    terminal_line(stderr, "pathprof compare: the step is %.1f%% slower, and --fail-over allows %g%%", percent,
                  most_percent);
    return EXIT_SLOWER;
}

static int run(struct command_line *line)
{
    json_auto_t *comparison = NULL;
    struct error error = {0};
    struct flags flags;

    if (command_line_read(line, &flags, &error) < 0)
        return terminal_misuse("compare", "%s", error.message);
    if (text_equal(line->operands[0], "-") && text_equal(line->operands[1], "-"))
        return terminal_misuse("compare", "only one of BASE and NEW can be standard input");
    if (compare(line, &flags, &comparison, &error) < 0)
        return (flags.json ? terminal_fail_in_json : terminal_fail)("compare", &error);
    return flags.fail_over < 0 ? 0 : judge(comparison, flags.fail_over);
}

const struct command compare_command = {
    .name = "compare",
    .purpose = "say whether a trace is slower than another, and where",
    .usage = "[--json] [--fail-over PERCENT] BASE NEW",
    .about =
        "Says whether the step of NEW differs from that of BASE by more than their noise, and which scopes "
        "and\n"
        "ops account for it. With --fail-over, traces that have too few steps to tell give the status 1.\n"
        "BASE and NEW are one argument each.\n"
        "\n" TRACE_PATHS_HELP,
    .flags = flag_table,
    .least_operands = 2,
    .most_operands = 2,
    .operands_wanted = "name two traces, BASE and NEW; for several hosts, name their folder",
    .run = run,
};
