/* Which headings and findings differ between two runs. Runs differ in length, so they are compared by their
 * shares of the time. */
#include "core/base/text.h"
#include "health/runs/runs.h"

void run_rank_row(json_t *rows, json_t *row, const char *key)
{
    const double size = fabs(json_get_number(row, key));
    size_t at = json_array_size(rows);

    while (at > 0 && fabs(json_get_number(json_array_get(rows, at - 1), key)) < size)
        at--;
    json_array_insert(rows, at, row);
}

struct changes {
    json_t *rows;
    double base_wall_ms, wall_ms;
};

static struct changes changes_new(const json_t *run, const json_t *base)
{
    return (struct changes){json_array(), json_get_number(base, "wall_ms"), json_get_number(run, "wall_ms")};
}

/* Takes the row. */
static void add(const struct changes *changes, json_t *row, double base_ms, double ms)
{
    const double base = percent_of(base_ms, changes->base_wall_ms), now = percent_of(ms, changes->wall_ms);

    json_object_update_new(row, json_pack("{sf sf so so so}", "base_ms", base_ms, "ms", ms, "base_percent",
                                          json_percent(base), "percent", json_percent(now), "change_points",
                                          json_percent(now - base)));
    if (fabs(now - base) >= LEAST_PERCENT)
        run_rank_row(changes->rows, row, "change_points");
    json_decref(row);
}

/* What a finding is about, without its figures: two checkouts, or an edit, move a line. */
static struct words subject_of(const json_t *finding)
{
    const char *message = json_get_text(finding, "message");
    struct words subject = words_of("%s %s", json_get_text(finding, "code"), message);
    char *to = subject.text;

    for (const char *from = subject.text; *from && !text_starts(from, "), ") && !text_starts(from, ". ");
         from++)
        if (*from < '0' || *from > '9')
            *to++ = *from;
    *to = '\0';
    return subject;
}

static bool is_same(const json_t *a, const json_t *b, bool by_line)
{
    if (!by_line)
        return text_equal(subject_of(a).text, subject_of(b).text);
    return *json_get_text(a, "source") &&
           json_equal(json_object_get(a, "source"), json_object_get(b, "source")) &&
           json_equal(json_object_get(a, "code"), json_object_get(b, "code"));
}

/* Takes the same finding out of the base's, and returns its ms. */
static double take_same(json_t *bases, const json_t *finding)
{
    const json_t *base;
    size_t index;

    for (int by_line = 1; by_line >= 0; by_line--) {
        json_array_foreach(bases, index, base) {
            const double ms = json_get_number(base, "lost_ms");

            if (is_same(finding, base, by_line) && json_array_remove(bases, index) == 0)
                return ms;
        }
    }
    return 0;
}

static json_t *row_of(const json_t *finding)
{
    return json_pack("{sO sO sO}", "code", json_object_get(finding, "code"), "source",
                     json_object_get(finding, "source"), "message", json_object_get(finding, "message"));
}

static json_t *compare_findings(const json_t *run, const json_t *base)
{
    const struct changes changes = changes_new(run, base);
    json_auto_t *bases = json_deep_copy(json_object_get(base, "findings"));

    FOREACH_ITEM(finding, json_object_get(run, "findings")) {
        add(&changes, row_of(finding), take_same(bases, finding), json_get_number(finding, "lost_ms"));
    }
    FOREACH_ITEM(finding, bases) {
        add(&changes, row_of(finding), json_get_number(finding, "lost_ms"), 0);
    }
    return changes.rows;
}

/* Compute is what the losses leave, so its change says nothing. */
static struct words describe(const json_t *headings, const json_t *findings)
{
    const json_t *heading = json_array_get(headings, 0), *finding = json_array_get(findings, 0);

    if (text_equal(json_get_text(heading, "name"), heading_keys[HEADING_COMPUTE]))
        heading = json_array_get(headings, 1);
    if (!heading)
        return words_of("%s", "");

    const int at = text_index(json_get_text(heading, "name"), heading_keys, HEADING_COUNT);
    const bool has_line =
        *json_get_text(finding, "source") &&
        json_get_number(finding, "change_points") * json_get_number(heading, "change_points") > 0;

    return words_of(" Of the whole run, the share of %s went from %.0f%% to %.0f%%%s.", heading_names[at],
                    json_get_number(heading, "base_percent"), json_get_number(heading, "percent"),
                    has_line ? words_of(", and the loss that changed most is at %s",
                                        PLACE("", json_get_text(finding, "source")))
                                   .text
                             : "");
}

void run_add_changes(json_t *comparison, const json_t *run, const json_t *base)
{
    const struct changes changes = changes_new(run, base);

    for (size_t i = 0; i < HEADING_COUNT; i++)
        add(&changes, json_pack("{ss}", "name", heading_keys[i]),
            json_get_number(json_object_get(base, "time"), heading_keys[i]),
            json_get_number(json_object_get(run, "time"), heading_keys[i]));

    json_t *headings = changes.rows, *findings = compare_findings(run, base);

    json_object_update_new(
        comparison, json_pack("{ss+ so so}", "verdict", json_get_text(comparison, "verdict"),
                              describe(headings, findings).text, "headings", headings, "findings", findings));
}
