#include "api/report.h"

#include <string.h>

#include "analysis/analysis.h"
#include "api/assets.h"
#include "core/base/text.h"
#include "health/runs/runs.h"

/* Each comes after those that it imports. */
static const char *const modules[] = {"dom.js",      "format.js",     "words.js",   "figures.js",
                                      "summary.js",  "comparison.js", "account.js", "flame.js",
                                      "timeline.js", "stretch.js",    "report.js"};

static const char *text_of(const char *asset)
{
    return (const char *)asset_named(asset)->data;
}

static void add_text(struct buffer *page, const char *before, const char *text, const char *after)
{
    AUTO_FREE char *mended = text_copy(text);

    text_mend(mended);
    buffer_print(page, "%s", before);
    for (const char *c = mended; *c; c++)
        buffer_print(page, strchr("<>&", *c) ? "&#%d;" : "%c", *c);
    buffer_print(page, "%s\n", after);
}

/* Without a "<", nothing in the data can end its element. */
static void add_data(struct buffer *page, const json_t *data)
{
    AUTO_FREE char *json = json_print(data);

    buffer_print(page, "<script type=\"application/json\" id=\"data\">");
    for (char *rest = json, *part; (part = strsep(&rest, "<"));)
        buffer_print(page, "%s%s", part, rest ? "\\u003c" : "");
    buffer_print(page, "</script>\n");
}

static void add_script(struct buffer *page)
{
    buffer_print(page, "<script type=\"module\">\n");
    for (size_t i = 0; i < COUNT(modules); i++) {
        AUTO_FREE char *source = text_copy(text_of(modules[i]));

        for (char *rest = source, *line; (line = strsep(&rest, "\n"));)
            if (!text_starts(line, "import "))
                buffer_print(page, "%s\n", line);
    }
    buffer_print(page, "</script>\n");
}

static json_t *report_data(const struct report *report)
{
    json_t *data = json_pack("{so sO* so}", "summary", digest_summary(report->digest), "hosts", report->hosts,
                             "warnings", report->warnings ? json_deep_copy(report->warnings) : json_array());

    if (report->base_digest)
        json_object_update_new(data,
                               json_pack("{so so so}", "base_name", json_text(report->base_name),
                                         "base_summary", digest_summary(report->base_digest), "comparison",
                                         digest_compare(report->digest, report->base_digest)));
    return data;
}

static char *make_page(const char *name, const char *about, const json_t *data)
{
    const json_t *subject = json_object_get(data, json_object_get(data, "run") ? "run" : "summary");
    struct buffer page = {0};

    buffer_print(&page, "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
                        "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
                        "<meta name=\"color-scheme\" content=\"light dark\">\n"
                        "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
                        "script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:\">\n"
                        "<link rel=\"icon\" href=\"data:,\">\n");
    add_text(&page, "<title>", name, " · pathprof</title>");
    buffer_print(&page, "<style>\n%s</style>\n<body class=\"report\">\n", text_of("figures.css"));
    add_text(&page, "<header><h1>", name, "</h1>");
    add_text(&page, "<p class=\"quiet\">", about ? about : "", "</p></header>");
    /* Mail programs and some CI servers run no script, and their readers still get the verdicts. */
    add_text(&page, "<article><div class=\"card\"><p class=\"verdict\">",
             json_get_text(json_object_get(data, "comparison"), "verdict"), "</p>");
    add_text(&page, "<p class=\"verdict\">", json_get_text(subject, "verdict"),
             "</p><p class=\"quiet\">Open this file in a browser to see the figures.</p></div></article>");
    add_data(&page, data);
    add_script(&page);
    return page.data;
}

char *report_make(const struct report *report)
{
    json_auto_t *data = report_data(report);

    return make_page(report->name, report->about, data);
}

json_t *runs_compare(const json_t *run, const json_t *base)
{
    json_auto_t *digest = digest_of_run(run), *base_digest = digest_of_run(base);
    json_t *comparison = digest_compare(digest, base_digest);

    run_add_changes(comparison, run, base);
    return comparison;
}

char *report_of_run(const struct run_report *report)
{
    json_auto_t *data = json_pack("{sO sO}", "run", report->run, "timeline", report->timeline);

    if (report->base)
        json_object_update_new(data, json_pack("{so sO so}", "base_name", json_text(report->base_name),
                                               "base", report->base, "comparison",
                                               runs_compare(report->run, report->base)));
    return make_page(report->name, "A report by pathprof " PATHPROF_VERSION, data);
}
