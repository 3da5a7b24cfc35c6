/* Which lines made a host's live device arrays. */
#include <inttypes.h>
#include <math.h>

#include "health/state.h"

static char *judge(const struct host_health *host, const struct arrays *arrays)
{
    const struct leak *leak = leak_current(host->job);
    const struct array_line *top = arrays->lines;
    struct buffer verdict = {0};

    if (arrays->count == 0 || arrays->line_count == 0)
        return text_format("No device array is alive on %s.", host->name);
    buffer_print(&verdict, "%s holds %s in %" PRId64 " device array%s. ", host->name, BYTES(arrays->bytes),
                 arrays->count, PLURAL(arrays->count));
    buffer_print(
        &verdict, "The largest part, %s (%.0f%%) in %" PRId64 " array%s, was made %s%s.", BYTES(top->bytes),
        100 * (double)top->bytes / fmax((double)arrays->bytes, fmax((double)top->bytes, 1)), top->count,
        PLURAL(top->count), *top->source ? "in " : "outside your code", *top->source ? LINE(top) : "");
    if (leak && leak->line && leak->host == host->number)
        buffer_print(&verdict,
                     " Those from %s keep piling up, so look for a list or a cache that keeps them.",
                     LINE(leak->line));
    return verdict.data;
}

json_t *host_on_arrays(struct host_health *host, const struct arrays *arrays)
{
    json_t *lines = json_array();

    leak_on_arrays(host, arrays);
    for (const struct array_line *line = arrays->lines; line < arrays->lines + arrays->line_count; line++)
        json_array_append_new(lines,
                              json_pack("{ss? sI sI}", "source", *line->source ? line->source : NULL, "bytes",
                                        (json_int_t)line->bytes, "arrays", (json_int_t)line->count));

    AUTO_FREE char *verdict = judge(host, arrays);

    return json_pack("{ss ss sI sI so}", "verdict", verdict, "host", host->name, "bytes",
                     (json_int_t)arrays->bytes, "arrays", (json_int_t)arrays->count, "lines", lines);
}
