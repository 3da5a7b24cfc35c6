/* Whether memory keeps rising, and from which line. */
#include "health/judge/hearing.h"

static const char *const memory_names[MEMORY_KIND_COUNT] = {
    [MEMORY_DEVICE] = "Device", [MEMORY_HOST] = "Host"};

/* Devices count first, since they fill first. */
const struct recorded_host *judge_fullest_host(const struct recording *recording)
{
    const struct recorded_host *fullest = NULL;

    for (const struct recorded_host *host = NULL; (host = next_host_of_job(recording, host));) {
        const struct gauge *its = host_gauge_at(host, INT64_MAX),
                           *most = fullest ? host_gauge_at(fullest, INT64_MAX) : NULL;
        const enum memory_kind kind = its && most && its->bytes[MEMORY_DEVICE] != most->bytes[MEMORY_DEVICE]
                                          ? MEMORY_DEVICE
                                          : MEMORY_HOST;

        if (its && host_is_there(host) && (!most || its->bytes[kind] > most->bytes[kind]))
            fullest = host;
    }
    return fullest;
}

static struct words describe_rise(const struct hearing *hearing, const struct recorded_host *host,
                                  enum memory_kind kind)
{
    const struct rise *rise = &host->trends[kind].rise;
    const int64_t room = host->limit_bytes[kind] - rise->to.bytes;
    const int64_t steps =
        loop_steps_at(&hearing->loop, rise->to.at_ms) - loop_steps_at(&hearing->loop, rise->from.at_ms);

    return words_of(
        "rose from %s to %s in %s%s%s", BYTES(rise->from.bytes), BYTES(rise->to.bytes),
        DURATION(rise->to.at_ms - rise->from.at_ms),
        steps > 0
            ? words_of(", %s a step", BYTES((double)(rise->to.bytes - rise->from.bytes) / (double)steps)).text
            : "",
        room > 0 && rise_rate(rise) > 0
            ? words_of(", and at that rate is full in %s", DURATION((double)room / rise_rate(rise))).text
            : "");
}

static void add_trouble(struct hearing *hearing, const struct recorded_host *host, enum memory_kind kind)
{
    const struct rise *rise = &host->trends[kind].rise;
    const bool has_looked = host->piling.at_ms > rise->from.at_ms;
    const char *source = has_looked ? host->piling.place.source : "";
    struct trouble *trouble =
        hearing_add_trouble(hearing, INCIDENT_MEMORY_GROWTH, source, host, "%s\t", memory_names[kind]);

    trouble->is_state = true;
    trouble->lasts = rise->lasts && host_is_there(host);
    APPEND(trouble->repeats, trouble->repeat_count) = (struct repeat){rise->from.at_ms, rise->to.at_ms, 1};
    trouble->headline =
        text_format("%s memory%s %s.", memory_names[kind], hearing_on_host(hearing, host).text,
                    describe_rise(hearing, host, kind).text);
    if (*source)
        trouble->explanation =
            text_format("The arrays made in %s pile up. Look for a list or a cache that keeps them.",
                        LINE(&host->piling.place));
    else if (has_looked && kind == MEMORY_HOST)
        trouble->explanation = text_copy("JAX's arrays do not account for it, so look for Python objects or "
                                         "NumPy arrays that pile up, with tracemalloc.");
    else
        trouble->explanation =
            hearing->is_live
                ? text_format("GET /targets/%s/memory lists the arrays by line.", hearing->recording->target)
                : text_copy("");
    FOREACH_HOST_OF_JOB(other, hearing) {
        if (other != host && other->trends[kind].rise.lasts &&
            json_array_size(trouble->hosts) < MOST_HOSTS_NAMED)
            json_array_append_new(trouble->hosts, json_text(other->name));
    }
}

/* The host that has been looked at stands for all whose memory rises. */
static int standing_of(const struct recorded_host *host, enum memory_kind kind)
{
    const struct rise *rise = &host->trends[kind].rise;

    return rise->to.at_ms ? 1 + 2 * rise->lasts + (host->piling.at_ms > rise->from.at_ms) : 0;
}

void ask_of_memory(struct hearing *hearing)
{
    for (enum memory_kind kind = 0; kind < MEMORY_KIND_COUNT; kind++) {
        const struct recorded_host *found = NULL;

        FOREACH_HOST_OF_JOB(host, hearing) {
            found = standing_of(host, kind) > (found ? standing_of(found, kind) : 0) ? host : found;
        }
        if (found)
            add_trouble(hearing, found, kind);
    }
}
