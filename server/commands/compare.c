#include "core/base/table.h"
#include "health/recording/file.h"
#include "health/runs/runs.h"
#include "server/commands/commands.h"
#include "server/commands/terminal.h"

enum {
    EXIT_SLOWER = 3,
    MOST_RUNS = 1000,
};

#define OPERANDS_WANTED                                                                                    \
    "name two traces, BASE and NEW, or up to 1000 runs a side with --base; for several hosts, name their " \
    "folder"

struct flags {
    bool json;
    double fail_over; /* negative without a gate */
    json_t *bases;
    struct gcs_access gcs;
};

static const struct field flag_table[] = {
    {"--json", offsetof(struct flags, json), FIELD_BOOLEAN,
     .help = "\tprint what GET /traces/{id}/compare gives"},
    {"--fail-over", offsetof(struct flags, fail_over), FIELD_NUMBER, 0, 1000000, -1,
     .help =
         "PERCENT\texit with 3 if the step is slower by more than this, and with 1 if that cannot be told"},
    {"--base", offsetof(struct flags, bases), FIELD_ARRAY, .max = MOST_RUNS, .tags = FLAG_VERBATIM,
     .help = "BASE\ta run of the base; all other arguments are then runs of NEW"},
    GCS_FLAGS(struct flags),
    {0},
};

/* The arguments that name one side's runs, and what is read of them. */
struct runs {
    const char **names;
    size_t count;
    json_t *digests;
};

static void runs_clear(struct runs *runs)
{
    free(runs->names);
    json_decref(runs->digests);
}

static size_t count_pipes(const struct runs *runs)
{
    size_t count = 0;

    for (size_t i = 0; i < runs->count; i++)
        count += text_equal(runs->names[i], "-");
    return count;
}

static int read_trace(const char **name, const struct flags *flags, json_t **digest, json_t *warnings,
                      struct error *error)
{
    AUTO_TRACE_PATHS struct trace_paths *paths = NULL;

    if (trace_paths_find(1, name, &flags->gcs, &paths, error) < 0 ||
        trace_paths_read(paths, digest, error) < 0)
        return -1;
    return json_array_extend(warnings, paths->warnings);
}

static int read_recording(const char *name, json_t **digest, json_t *warnings, struct error *error)
{
    json_auto_t *run = NULL;

    if (run_read(name, &run, error) < 0)
        return -1;
    if (json_find(json_object_get(run, "warnings"), "code", "partial"))
        warning_add(warnings, "partial", "%s is cut short.", name);
    *digest = digest_of_run(run);
    return 0;
}

static size_t count_recordings(const struct runs *runs)
{
    size_t count = 0;

    for (size_t i = 0; i < runs->count; i++)
        count += recording_is_file(runs->names[i]);
    return count;
}

/* A run that is given twice would make the spread between the runs look smaller than it is. */
static int read_runs(struct runs *runs, const struct flags *flags, json_t *warnings, struct error *error)
{
    for (size_t i = 0; i < runs->count; i++) {
        json_t *digest = NULL;

        if ((recording_is_file(runs->names[i])
                 ? read_recording(runs->names[i], &digest, warnings, error)
                 : read_trace(&runs->names[i], flags, &digest, warnings, error)) < 0)
            return -1;
        json_array_append_new(runs->digests, digest);
        for (size_t earlier = 0; earlier < i; earlier++)
            if (text_equal(runs->names[earlier], runs->names[i]))
                return FAIL_HINT(error, ERROR_INVALID_REQUEST, "Name each run once.", "%s is given twice",
                                 runs->names[i]);
    }
    return 0;
}

static int compare(struct runs *now, struct runs *base, const struct flags *flags, json_t **out,
                   struct error *error)
{
    json_auto_t *warnings = json_array();

    if (read_runs(base, flags, warnings, error) < 0 || read_runs(now, flags, warnings, error) < 0)
        return -1;
    *out = digests_compare(now->digests, base->digests);
    json_array_extend(json_object_get(*out, "warnings"), warnings);
    if (now->count == 1 && base->count == 1 && count_recordings(now) > 0)
        run_add_changes(*out, json_object_get(json_array_get(now->digests, 0), "run"),
                        json_object_get(json_array_get(base->digests, 0), "run"));
    if (flags->json)
        terminal_json(*out);
    else
        print_comparison(*out);
    return output_flush(error);
}

static int judge(const json_t *comparison, const struct runs *now, const struct runs *base,
                 double most_percent)
{
    struct error why = {0};
    const enum gate gate = gate_judge(comparison, now->digests, base->digests, most_percent, &why);

    if (gate == GATE_PASSED)
        return 0;
    terminal_line(stderr, "pathprof compare: %s", why.message);
    if (gate == GATE_SLOWER)
        return EXIT_SLOWER;
    terminal_line(stderr, "%s", why.hint);
    return EXIT_FAILURE;
}

static int run(struct command_line *line)
{
    AUTO(runs_clear) struct runs now = {.digests = json_array()}, base = {.digests = json_array()};
    const char *const *operand = line->operands;
    json_auto_t *comparison = NULL;
    struct error error = {0};
    struct flags flags;

    if (command_line_read(line, &flags, &error) < 0)
        return terminal_misuse("compare", "%s", error.message);
    if (!flags.bases && line->operand_count != 2)
        return terminal_misuse("compare", OPERANDS_WANTED);
    for (size_t i = 0; i < json_array_size(flags.bases); i++)
        APPEND(base.names, base.count) = json_string_value(json_array_get(flags.bases, i));
    if (base.count == 0)
        APPEND(base.names, base.count) = *operand++;
    while (*operand)
        APPEND(now.names, now.count) = *operand++;
    if (count_pipes(&base) + count_pipes(&now) > 1)
        return terminal_misuse("compare", "only one of BASE and NEW can be standard input");

    const size_t recordings = count_recordings(&base) + count_recordings(&now);

    if (recordings > 0 && recordings < base.count + now.count)
        return terminal_misuse("compare",
                               "name only traces or only recordings, since they time steps differently");
    if (compare(&now, &base, &flags, &comparison, &error) < 0)
        return (flags.json ? terminal_fail_in_json : terminal_fail)("compare", &error);
    return flags.fail_over < 0 ? 0 : judge(comparison, &now, &base, flags.fail_over);
}

const struct command compare_command = {
    .name = "compare",
    .purpose = "say whether a trace is slower than another, and where",
    .usage = "[--json] [--fail-over PERCENT] {BASE NEW | --base BASE [--base BASE]... NEW...}",
    .about = "Says whether the mean step of NEW differs from that of BASE by more than their noise, and "
             "which of the\n"
             "host's lines, scopes and ops account for it. Each argument is one run: a trace or a recording. "
             "Only several runs a "
             "side, taken\n"
             "in turns, can tell a change from the machine's drift.\n"
             "\n" TRACE_PATHS_HELP,
    .flags = flag_table,
    .least_operands = 1,
    .most_operands = MOST_RUNS,
    .operands_wanted = OPERANDS_WANTED,
    .run = run,
};
