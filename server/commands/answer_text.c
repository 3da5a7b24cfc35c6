#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "core/base/text.h"
#include "core/base/words.h"
#include "server/commands/terminal.h"

enum {
    BAR_COLUMNS = 50,
    MOST_ROWS = 10, /* --json gives the rest */
};

static const struct {
    const char *key, *ms_key, *name, *block;
} parts[] = {
    {"compute", "compute_ms", "compute", "█"},
    {"collective", "collective_ms", "collectives", "▓"},
    {"copy", "copy_ms", "copies", "▒"},
    {"idle", "idle_ms", "idle", "·"},
};

#define FOREACH_SHOWN(row, rows) \
    for (size_t at = 0; at < MOST_ROWS && ((row) = json_array_get(rows, at)); at++)

static void print_verdict(const json_t *answer)
{
    if (*json_get_text(answer, "verdict")) {
        terminal_row(stdout, "", json_get_text(answer, "verdict"));
        putchar('\n');
    }
}

static void print_notes(const json_t *notes)
{
    FOREACH_ITEM(note, notes) {
        const double percent = json_get_number(note, "percent");

        printf("\n%s", json_get_text(note, "code"));
        printf(percent > 0 ? " (%.0f%% of the time)\n" : "\n", percent);
        terminal_wrap(stdout, "  ", json_get_text(note, "message"));
    }
}

/* Rounding where each part ends, and not its length, keeps the bar's length true. */
static void print_bar(const char *label, const double ms[COUNT(parts)], double whole_ms)
{
    double end_ms = 0;
    long column = 0;

    printf("%-14s", label);
    for (size_t i = 0; i < COUNT(parts) && whole_ms > 0; i++)
        for (end_ms += ms[i]; column < MIN(lround(end_ms / whole_ms * BAR_COLUMNS), BAR_COLUMNS); column++)
            fputs(parts[i].block, stdout);
    printf("  %.3f ms\n", end_ms);
}

static void print_breakdown(const json_t *breakdown)
{
    const double total_ms = json_get_number(breakdown, "total_ms");
    double ms[COUNT(parts)];

    if (total_ms <= 0)
        return;
    for (size_t i = 0; i < COUNT(parts); i++)
        ms[i] = json_get_number(breakdown, parts[i].ms_key);
    print_bar(text_equal(json_get_text(breakdown, "per"), "step") ? "Mean step" : "Whole trace", ms,
              total_ms);
    printf("%12s", "");
    for (size_t i = 0; i < COUNT(parts); i++)
        printf("  %s %s %.0f%%", parts[i].block, parts[i].name, 100 * ms[i] / total_ms);
    printf("\n\n");
}

/* A row: its figures, its name, what else is known of it, and its line. */
static void print_row(const char *figures, const json_t *row, const char *about_key)
{
    const char *about = json_get_text(row, about_key), *source = json_get_text(row, "source");
    AUTO_FREE char *text =
        text_format("%s%s%s%s%s%s", words_name(json_get_text(row, "name")).text, *about ? " (" : "",
                    words_name(about).text, *about ? ")" : "", *source ? "  " : "", source);

    terminal_row(stdout, words_of("%s  ", figures).text, text);
}

static void print_rest(const json_t *rows)
{
    if (json_array_size(rows) > MOST_ROWS)
        printf("%12s  and %zu more, which --json gives\n", "", json_array_size(rows) - MOST_ROWS);
}

/* With all_ms, each row also has its share of that. */
static void print_times(const json_t *rows, const char *heading, const char *key, const char *about_key,
                        double all_ms)
{
    const json_t *row;

    if (json_array_size(rows) > 0)
        printf("\n%12s %7s  %s\n", text_equal(key, "self_ms") ? "Self ms" : "ms", all_ms > 0 ? "Share" : "",
               heading);
    FOREACH_SHOWN(row, rows) {
        const struct words share = all_ms > 0
                                       ? words_of("%.1f%%", percent_of(json_get_number(row, key), all_ms))
                                       : (struct words){""};

        print_row(words_of("%12.3f %7s", json_get_number(row, key), share.text).text, row, about_key);
    }
    print_rest(rows);
}

static void print_overview(const json_t *summary)
{
    const json_t *steps = json_object_get(summary, "steps"), *memory = json_object_get(summary, "memory");
    const json_t *compilations = json_object_get(summary, "compilations");
    const json_t *utilization = json_object_get(summary, "utilization");

    if (json_is_object(steps))
        terminal_row(stdout, "Steps         ",
                     words_of("%" PRId64 " (%s): mean %.3f ms, median %.3f ms, p95 %.3f ms, max %.3f ms",
                              json_get_integer(steps, "count"), json_get_text(steps, "source"),
                              json_get_number(steps, "mean_ms"), json_get_number(steps, "median_ms"),
                              json_get_number(steps, "p95_ms"), json_get_number(steps, "max_ms"))
                         .text);
    else
        puts("Steps         none");
    if (json_is_number(json_object_get(utilization, "flops_percent")))
        printf("FLOP/s        %.1f%% of the peak\n", json_get_number(utilization, "flops_percent"));
    if (json_is_number(json_object_get(utilization, "bandwidth_percent")))
        printf("Bandwidth     %.1f%% of the peak\n", json_get_number(utilization, "bandwidth_percent"));
    if (json_is_object(memory)) {
        const double limit_bytes = json_get_number(memory, "limit_bytes");

        printf("Peak memory   %.3g GB", json_get_number(memory, "peak_bytes") / 1e9);
        printf(limit_bytes > 0 ? " of %.3g GB\n" : "\n", limit_bytes / 1e9);
    }
    printf("Compilations  %" PRId64 ", taking %.1f ms in the compiler\n",
           json_get_integer(compilations, "count"), json_get_number(compilations, "total_ms"));
    printf("Hosts         %" PRId64 "\n", json_get_integer(summary, "host_count"));
    printf("Events        %" PRId64 "\n", json_get_integer(summary, "events"));
}

/* All the rows, in ascending order of sign * key. A row without that key counts as 0. */
static json_t *sorted_by(const json_t *rows, const char *key, double sign)
{
    json_t *sorted = json_array();

    FOREACH_ITEM(row, rows) {
        size_t at = json_array_size(sorted);

        while (at > 0 &&
               sign * json_get_number(json_array_get(sorted, at - 1), key) > sign * json_get_number(row, key))
            at--;
        json_array_insert(sorted, at, row);
    }
    return sorted;
}

static void print_devices(const json_t *devices)
{
    json_auto_t *idlest = sorted_by(devices, "busy_percent", 1);
    const json_t *device;

    if (json_array_size(devices) > 0)
        printf("\n%12s  %s\n", "Busy", "Device");
    FOREACH_SHOWN(device, idlest)
        terminal_row(stdout, words_of("%11.1f%%  ", json_get_number(device, "busy_percent")).text,
                     words_of("%s %s", json_get_text(device, "host"), json_get_text(device, "name")).text);
    print_rest(devices);
}

static void print_hosts(const json_t *hosts)
{
    json_auto_t *slowest = sorted_by(hosts, "median_step_ms", -1);
    const json_t *host;

    printf("\n%12s  %s\n", "Step ms", "Host");
    FOREACH_SHOWN(host, slowest) {
        const json_t *median = json_object_get(host, "median_step_ms");

        print_row(
            words_of(json_is_number(median) ? "%12.3f" : "           -", json_number_value(median)).text,
            host, "");
    }
    print_rest(hosts);
}

void print_summary(const json_t *summary)
{
    const json_t *hosts = json_object_get(summary, "hosts");
    const json_t *categories = json_object_get(summary, "categories");
    const bool several = json_array_size(hosts) > 1;
    double ops_ms = 0;

    FOREACH_ITEM(category, categories)
        ops_ms += json_get_number(category, "self_ms");
    print_verdict(summary);
    print_breakdown(json_object_get(summary, "breakdown"));
    print_overview(summary);
    print_times(json_object_get(summary, "idle"), "The host, while devices were idle", "ms",
                several ? "host" : "", 0);
    print_times(json_object_get(summary, "scopes"), "Scope", "self_ms", "", ops_ms);
    print_times(json_object_get(summary, "top_ops"), "Op", "self_ms", "scope", ops_ms);
    print_times(categories, "Kind of op", "self_ms", "", ops_ms);
    print_times(json_object_get(json_object_get(summary, "compilations"), "functions"), "Compiled",
                "total_ms", "", 0);
    print_devices(json_object_get(summary, "devices"));
    if (several)
        print_hosts(hosts);
    print_notes(json_object_get(summary, "findings"));
}

static void print_both_breakdowns(const json_t *breakdown)
{
    double base_ms[COUNT(parts)], ms[COUNT(parts)], base_total_ms = 0, total_ms = 0;

    for (size_t i = 0; i < COUNT(parts); i++) {
        base_total_ms += base_ms[i] = json_get_number(json_object_get(breakdown, parts[i].key), "base_ms");
        total_ms += ms[i] = json_get_number(json_object_get(breakdown, parts[i].key), "ms");
    }
    print_bar("Base, mean", base_ms, MAX(base_total_ms, total_ms));
    print_bar("New, mean", ms, MAX(base_total_ms, total_ms));
    printf("%12s", "");
    for (size_t i = 0; i < COUNT(parts); i++)
        printf("  %s %s %+.2f", parts[i].block, parts[i].name, ms[i] - base_ms[i]);
    printf(" ms\n\n");
}

static void print_changes(const json_t *changes, const char *heading, const char *per)
{
    static const char *const sides[] = {"base_ms", "ms"};
    const json_t *change;

    if (json_array_size(changes) > 0)
        printf("\n%12s %10s %10s  %s, per %s\n", "Change ms", "Base ms", "New ms", heading, per);
    FOREACH_SHOWN(change, changes) {
        AUTO_BUFFER struct buffer figures = {0};

        buffer_print(&figures, "%+12.3f", json_get_number(change, "change_ms"));
        for (size_t i = 0; i < COUNT(sides); i++)
            buffer_print(&figures,
                         json_is_number(json_object_get(change, sides[i])) ? " %10.3f" : "      small",
                         json_get_number(change, sides[i]));
        print_row(figures.data, change, "scope");
    }
    print_rest(changes);
}

void print_comparison(const json_t *comparison)
{
    const json_t *step = json_object_get(comparison, "step"),
                 *breakdown = json_object_get(comparison, "breakdown");
    const json_t *runs = json_object_get(comparison, "runs");
    const char *per = json_get_text(comparison, "per");

    print_verdict(comparison);
    if (json_is_object(breakdown))
        print_both_breakdowns(breakdown);
    if (json_is_object(step)) {
        printf("Mean step     %.3f ms, then %.3f ms: %+.1f%%", json_get_number(step, "base_ms"),
               json_get_number(step, "ms"), json_get_number(step, "change_percent"));
        printf(json_is_number(json_object_get(step, "noise_ms")) ? ", with %.3f ms of noise\n" : "\n",
               json_get_number(step, "noise_ms"));
    }
    if (json_get_integer(runs, "base") + json_get_integer(runs, "new") > 2)
        printf("Runs          %" PRId64 ", then %" PRId64 "\n", json_get_integer(runs, "base"),
               json_get_integer(runs, "new"));
    print_changes(json_object_get(comparison, "idle"), "The host, while devices were idle", per);
    print_changes(json_object_get(comparison, "scopes"), "Scope", per);
    print_changes(json_object_get(comparison, "ops"), "Op", per);
    print_notes(json_object_get(comparison, "warnings"));
}
