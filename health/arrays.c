/* Which lines made a host's live device arrays. When memory rises, the line to blame is the one whose arrays
 * grew between two looks at them: the largest is usually just the model. */
#include <inttypes.h>

#include "health/state.h"

enum {
    BETWEEN_LOOKS_MS = 2500,
    MOST_LOOKS = 5, /* each holds the job's GIL */
};

/* The rise that has not been put down to anything yet, or NULL. */
static const struct rise *unexplained_rise(const struct recorded_host *host)
{
    for (const struct trend *trend = host->trends; trend < host->trends + MEMORY_KIND_COUNT; trend++)
        if (trend->rise.lasts && host->piling.at_ms <= trend->rise.from.at_ms)
            return &trend->rise;
    return NULL;
}

/* On Pathways a look at the arrays blocks the job, so only a user may ask for one. */
void arrays_review(struct job_health *job, int64_t now_ms)
{
    struct looks *looks = &job->looks;
    const struct trouble *growth = job_lasting_state(job, INCIDENT_MEMORY_GROWTH);
    const struct recorded_host *host = growth ? growth->host : NULL;
    const struct rise *rise = host && !text_equal(host->platform, "pathways") ? unexplained_rise(host) : NULL;

    if (!rise)
        return;
    if (looks->host != host || looks->rise_ms != rise->from.at_ms) {
        job_forget_looks(job);
        *looks = (struct looks){host, rise->from.at_ms};
    }
    if (looks->count < MOST_LOOKS && now_ms >= looks->asked_ms + BETWEEN_LOOKS_MS) {
        looks->count++;
        looks->asked_ms = now_ms;
        job->owner.ask_arrays(job->owner.context, host->agent);
    }
}

static void take_look(struct job_health *job, const struct rise *rise, const struct arrays *arrays,
                      int64_t now_ms)
{
    struct looks *looks = &job->looks;
    const struct array_line *grown = NULL;
    double most = 0.4 * rise_rate(rise) * (double)(now_ms - looks->looked_ms);

    if (!looks->bytes_by_line) {
        looks->bytes_by_line = json_object();
        looks->looked_ms = now_ms;
        looks->looked_bytes = rise->to.bytes;
        for (size_t i = 0; i < arrays->line_count; i++)
            json_object_set_new(looks->bytes_by_line, arrays->lines[i].source,
                                json_integer(arrays->lines[i].bytes));
        return;
    }
    for (const struct array_line *line = arrays->lines; line < arrays->lines + arrays->line_count; line++) {
        const double growth = (double)(line->bytes - json_get_integer(looks->bytes_by_line, line->source));

        if (*line->source && growth > most) {
            most = growth;
            grown = line;
        }
    }
    if (now_ms >= looks->looked_ms + BETWEEN_LOOKS_MS / 2 &&
        (grown || (double)(rise->to.bytes - looks->looked_bytes) > most))
        job_record(job, looks->host, "piling\t%" PRId64 "\t%s\t%s", now_ms, grown ? grown->function : "",
                   grown ? grown->source : "");
}

static char *judge(const char *name, const struct recorded_host *host, const struct arrays *arrays)
{
    const struct array_line *top = arrays->lines;
    struct buffer verdict = {0};

    if (arrays->count == 0 || arrays->line_count == 0)
        return text_format("No device array is alive on %s.", name);
    buffer_print(&verdict, "%s holds %s in %" PRId64 " device array%s. ", name, BYTES(arrays->bytes),
                 arrays->count, PLURAL(arrays->count));
    buffer_print(
        &verdict, "The largest part, %s (%.0f%%) in %" PRId64 " array%s, was made %s%s.", BYTES(top->bytes),
        100 * (double)top->bytes / fmax((double)arrays->bytes, fmax((double)top->bytes, 1)), top->count,
        PLURAL(top->count), *top->source ? "in " : "outside your code", *top->source ? LINE(top) : "");
    if (host && host->piling.at_ms && *host->piling.place.source)
        buffer_print(&verdict,
                     " Those from %s keep piling up, so look for a list or a cache that keeps them.",
                     LINE(&host->piling.place));
    return verdict.data;
}

json_t *job_on_arrays(struct job_health *job, const struct speaker *speaker, const struct arrays *arrays,
                      int64_t now_ms)
{
    const struct recorded_host *host = recording_find(job->recording, speaker->agent);
    const char *name = speaker->host;
    json_t *lines = json_array();

    if (host && host == job->looks.host && unexplained_rise(host))
        take_look(job, unexplained_rise(host), arrays, now_ms);
    for (const struct array_line *line = arrays->lines; line < arrays->lines + arrays->line_count; line++)
        json_array_append_new(lines,
                              json_pack("{ss? sI sI}", "source", *line->source ? line->source : NULL, "bytes",
                                        (json_int_t)line->bytes, "arrays", (json_int_t)line->count));

    AUTO_FREE char *verdict = judge(name, host, arrays);

    return json_pack("{ss ss sI sI so}", "verdict", verdict, "host", name, "bytes", (json_int_t)arrays->bytes,
                     "arrays", (json_int_t)arrays->count, "lines", lines);
}
