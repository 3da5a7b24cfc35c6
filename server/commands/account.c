#include <sys/param.h>

#include "core/base/text.h"
#include "core/base/words.h"
#include "health/recording/file.h"
#include "health/runs/runs.h"
#include "server/commands/terminal.h"

enum {
    MOST_PROGRAMS = 5,
};

int account_is_named(size_t count, const char *const *arguments, struct error *error)
{
    for (size_t i = 0; i < count; i++) {
        if (recording_is_file(arguments[i]))
            return count == 1 ? 1
                              : FAIL_HINT(error, ERROR_INVALID_REQUEST, "Name it alone.",
                                          "%s is a recording, which holds a whole run", arguments[i]);
    }
    return 0;
}

static void print_row(FILE *stream, double ms, double percent, const char *text)
{
    const struct words share = percent > 0 ? words_of("%.0f%%", percent) : (struct words){""};

    terminal_wrap(stream, words_of("%11s %5s  ", ms > 0 ? DURATION(ms) : "", share.text).text, text);
}

void account_print_findings(FILE *stream, const json_t *findings, const char *heading)
{
    if (json_array_size(findings) > 0)
        fprintf(stream, "\n%11s %5s  %s\n", "lost", "share", heading);
    FOREACH_ITEM(finding, findings) {
        const char *message = json_get_text(finding, "message"), *what = strstr(message, LOSS_LEAD);

        print_row(stream, json_get_number(finding, "lost_ms"), json_get_number(finding, "percent"),
                  what && what - message <= 4 ? what + strlen(LOSS_LEAD) : message);
    }
}

static void print_programs(FILE *stream, const json_t *run)
{
    const json_t *programs = json_object_get(run, "programs"), *hotspot = json_object_get(run, "hotspot");

    for (size_t i = 0; i < MIN(json_array_size(programs), MOST_PROGRAMS) &&
                       json_get_number(json_array_get(programs, i), "percent") >= 1;
         i++) {
        const json_t *program = json_array_get(programs, i);
        const int64_t launches = json_get_integer(program, "launches");

        if (i == 0)
            fprintf(stream, "\n%11s %5s  %s\n", "busy", "share", "with");
        print_row(stream, json_get_number(program, "busy_ms"), json_get_number(program, "percent"),
                  *json_get_text(program, "name")
                      ? words_of("%s, launched %lld time%s",
                                 PLACE(json_get_text(program, "name"), json_get_text(program, "source")),
                                 (long long)launches, PLURAL(launches))
                            .text
                      : "programs that were queued together, and cannot be told apart");
    }
    if (json_is_object(hotspot)) {
        fputc('\n', stream);
        terminal_wrap(stream, "",
                      words_of("In a short trace, %.0f%% of the ops' time is in %s.",
                               json_get_number(hotspot, "percent"),
                               PLACE(json_get_text(hotspot, "name"), json_get_text(hotspot, "source")))
                          .text);
    }
}

static void print_totals(FILE *stream, const json_t *run)
{
    const json_t *step = json_object_get(run, "step"), *busy = json_object_get(run, "devices_busy_percent");
    const json_t *tracing = json_object_get(run, "tracing");
    AUTO_BUFFER struct buffer line = {0};

    for (size_t i = 0; i < HEADING_COUNT; i++) {
        const double percent = percent_of(json_get_number(json_object_get(run, "time"), heading_keys[i]),
                                          json_get_number(run, "wall_ms"));

        if (percent >= 0.5)
            buffer_print(&line, "%s%s %.0f%%", line.size ? ", " : "All of the time: ", heading_names[i],
                         percent);
    }
    buffer_print(&line, "%s", line.size ? "." : "");
    if (json_is_object(step))
        buffer_print(
            &line, " %lld step%s of %s%s.", (long long)json_get_integer(step, "count"),
            PLURAL(json_get_integer(step, "count")), DURATION(json_get_number(step, "ms")),
            json_is_number(busy)
                ? words_of(", with the devices busy for %.0f%% of that", json_number_value(busy)).text
                : "");
    if (json_is_object(tracing))
        buffer_print(&line, " It was traced for %s", DURATION(json_get_number(tracing, "ms")));
    if (json_get_number(tracing, "lost_ms") > 0)
        buffer_print(&line, ", which cost it about %s.", DURATION(json_get_number(tracing, "lost_ms")));
    else if (json_is_object(tracing))
        buffer_print(&line, json_is_null(json_object_get(tracing, "lost_ms"))
                                ? "."
                                : ", at no cost that can be measured.");
    fputc('\n', stream);
    terminal_wrap(stream, "", line.data);
}

/* The table says what the rest of the verdict does. */
static void print_verdict(FILE *stream, const json_t *run)
{
    AUTO_FREE char *verdict = text_copy(json_get_text(run, "verdict"));
    char *losses = strstr(verdict, "%" LOSS_LEAD);

    while (losses && losses > verdict && *losses != ' ')
        losses--;
    if (losses)
        *losses = '\0';
    terminal_wrap(stream, "", verdict);
}

void account_print_notes(FILE *stream, const json_t *warnings)
{
    FOREACH_ITEM(warning, warnings) {
        if (!text_equal(json_get_text(warning, "code"), "partial"))
            terminal_wrap(stream, "Note: ", json_get_text(warning, "message"));
    }
}

void account_print(FILE *stream, const json_t *run)
{
    print_verdict(stream, run);
    if (json_get_integer(run, "host_count") == 0)
        return;
    account_print_findings(stream, json_object_get(run, "findings"), "where");
    print_programs(stream, run);
    print_totals(stream, run);
    account_print_notes(stream, json_object_get(run, "warnings"));
}
