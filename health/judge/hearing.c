#include "health/judge/hearing.h"

#include <inttypes.h>

enum {
    STRAGGLER_MS = 20000
};

const struct recorded_host *next_host_of_job(const struct recording *recording,
                                             const struct recorded_host *host)
{
    for (size_t i = host ? (size_t)host->number + 1 : 0; i < recording->host_count; i++) {
        const struct recorded_host *next = recording->hosts[i];

        if (next->presence != SEEN_ASIDE && next->presence != SEEN_MOVED &&
            (next->has_enrolled || !recording->has_enrolled || host_is_there(next)))
            return next;
    }
    return NULL;
}

bool host_is_crowded(const struct recorded_host *host, int64_t at_ms)
{
    const struct gauge *gauge = host_gauge_at(host, at_ms);
    const int64_t all_ms = gauge ? gauge->machine_cpu_ms + gauge->machine_idle_ms : 0;

    return all_ms > 0 && 2 * gauge->machine_idle_ms < all_ms &&
           6 * (gauge->machine_cpu_ms - gauge->cpu_ms) > all_ms;
}

/* A host that makes steps comes before one that only launches programs, and that before one that does
 * neither. */
static int standing_of(const struct recorded_host *host, bool is_live)
{
    const int work = loop_find(host, is_live).steps ? 2 : host->program_count > 0;

    return (is_live && host_is_there(host) ? 8 : 0) + 2 * work + host->has_enrolled;
}

static const struct recorded_host *choose_host(const struct hearing *hearing)
{
    const struct recorded_host *best = NULL;
    int best_standing = -1;

    FOREACH_HOST_OF_JOB(host, hearing)
    {
        if (!host->is_whole && best && host_is_there(best) >= host_is_there(host))
            continue;

        const int standing = standing_of(host, hearing->is_live);

        if (standing > best_standing || (standing == best_standing && host->index < best->index)) {
            best = host;
            best_standing = standing;
        }
    }
    return best;
}

static void hear(struct hearing *hearing, const struct recorded_host *host)
{
    hearing->host = host;
    hearing->is_blind =
        host->off[OFF_DEVICES] || host->off[OFF_RECORDER] || hearing->recording->traced.doubted_ms;
    hearing->loop = loop_find(host, hearing->is_live);
}

/* The time that the others spend in collectives looks like work. The one they wait for shows what it is. */
static void hear_straggler(struct hearing *hearing)
{
    const struct period last = {hearing->host->until_ms - STRAGGLER_MS, INT64_MAX};

    hearing->straggler =
        find_straggler(hearing, period_within(hearing->loop.period, hearing->is_live ? last : ALWAYS));
    if (hearing->straggler.host && (hearing->is_live || hearing->straggler.host->is_whole))
        hear(hearing, hearing->straggler.host);
}

void hearing_open(struct hearing *hearing, const struct recording *recording, int64_t now_ms, bool is_live)
{
    static const struct recorded_host nobody = {"", "", .platform = "", .stall_after_ms = -1};

    *hearing = (struct hearing){recording, now_ms, is_live};
    FOREACH_HOST_OF_JOB(host, hearing)
    {
        hearing->host_count++;
    }
    hear(hearing, hearing->host_count ? choose_host(hearing) : &nobody);
    if (hearing->host_count > 1 && hearing->loop.steps)
        hear_straggler(hearing);
    moments_find(hearing);
    ask_of_stalls(hearing);
    ask_of_pauses(hearing);
    ask_of_pace(hearing);
    ask_of_recompiles(hearing);
    ask_of_memory(hearing);
    ask_of_endings(hearing);
}

void hearing_find(struct hearing *hearing, struct period period)
{
    const struct recorded_host *host = hearing->host;
    const size_t first = host_sample_after(host, period.from_ms);

    /* A sample counts whole, so the period holds all of it. Else the shares would add up to over 100. */
    if (hearing->is_live && first < host->sample_count)
        period.from_ms = MIN(period.from_ms, host->samples[first].end_ms - host->samples[first].ms);
    hearing->period = period;
    find_costs(hearing);
    find_compilations(hearing);
    find_stalls(hearing);
    find_on_devices(hearing);
    findings_rank(&hearing->findings);
}

void hearing_close(struct hearing *hearing)
{
    for (size_t i = 0; i < hearing->call_count; i++)
        free(hearing->calls[i]);
    free((void *)hearing->calls);
    free((void *)hearing->program_calls);
    free(hearing->meanings);
    free(hearing->moments);
    free(hearing->lives);
    findings_clear(&hearing->findings);
    judgement_clear(&hearing->judgement);
}

void judgement_clear(struct judgement *judgement)
{
    for (size_t i = 0; i < judgement->trouble_count; i++) {
        struct trouble *trouble = &judgement->troubles[i];

        free(trouble->cause);
        free(trouble->headline);
        free(trouble->explanation);
        free(trouble->source);
        free(trouble->repeats);
        json_decref(trouble->hosts);
        json_decref(trouble->stacks);
    }
    free(judgement->troubles);
    free(judgement->strides);
    free(judgement->verdict);
    free(judgement->open.lead);
    findings_clear(&judgement->findings);
    json_decref(judgement->details);
    *judgement = (struct judgement){0};
}

void hearing_add_loss(struct hearing *hearing, struct finding finding, const char *format, ...)
{
    char what[1400];
    va_list arguments;

    finding.lost_ms =
        fmin(finding.lost_ms, period_ms(hearing->period)); /* its first sample may begin earlier */
    finding.percent = percent_of(finding.lost_ms, period_ms(hearing->period));
    finding.host = finding.host ? finding.host : hearing->host->name;
    finding.advice = finding.advice ? finding.advice : "";
    if (finding.percent < LEAST_PERCENT)
        return;
    va_start(arguments, format);
    text_vprint(what, sizeof what, format, arguments);
    va_end(arguments);
    findings_add(&hearing->findings, finding, "%.0f%%" LOSS_LEAD "%s.", finding.percent, what);
}

struct trouble *hearing_add_trouble(struct hearing *hearing, enum incident_kind kind, const char *source,
                                    const struct recorded_host *host, const char *format, ...)
{
    struct judgement *judgement = &hearing->judgement;
    struct buffer cause = {0};
    va_list arguments;

    va_start(arguments, format);
    buffer_vprint(&cause, format, arguments);
    va_end(arguments);
    APPEND(judgement->troubles, judgement->trouble_count) =
        (struct trouble){kind, cause.data, .source = text_copy(source && *source ? source : NULL),
                         .host = host, .hosts = host ? json_pack("[s]", host->name) : json_array()};
    return &judgement->troubles[judgement->trouble_count - 1];
}

const struct trouble *hearing_lasting(const struct hearing *hearing, enum incident_kind kind)
{
    for (size_t i = 0; i < hearing->judgement.trouble_count; i++)
        if (hearing->judgement.troubles[i].kind == kind && hearing->judgement.troubles[i].lasts)
            return &hearing->judgement.troubles[i];
    return NULL;
}

struct words hearing_on_host(const struct hearing *hearing, const struct recorded_host *host)
{
    return hearing->host_count > 1 ? words_of(" on %.128s", host->name) : words_of("%s", "");
}

/* Repeats */

static double span_ms(const struct trouble *trouble)
{
    return (double)(trouble->repeats[trouble->repeat_count - 1].ended_ms - trouble->repeats[0].ended_ms);
}

double repeats_share(const struct trouble *trouble)
{
    double lost_ms = 0;

    for (size_t i = 1; i < trouble->repeat_count; i++)
        lost_ms += trouble->repeats[i].lost_ms;
    return lost_ms > 0 ? fmin(lost_ms / fmax(span_ms(trouble), 1), 1) : 0;
}

bool repeats_go_on(const struct hearing *hearing, const struct trouble *trouble)
{
    const int64_t quiet_ms = hearing->host->until_ms - trouble->repeats[trouble->repeat_count - 1].ended_ms;

    return trouble->repeat_count > 1 &&
           (double)quiet_ms <= 2 * SECOND_MS + 2 * span_ms(trouble) / (double)(trouble->repeat_count - 1);
}

/* A repeat that went unseen, as one during a trace does, would stretch the mean of a steady rhythm. */
static int64_t steady_gap(const struct trouble *trouble)
{
    const struct repeat *last = &trouble->repeats[trouble->repeat_count - 1];

    for (; last >= trouble->repeats + 2; last--)
        if (last->step - last[-1].step == last[-1].step - last[-2].step)
            return last->step - last[-1].step;
    return (trouble->repeats[trouble->repeat_count - 1].step - trouble->repeats[0].step) /
           (int64_t)MAX(trouble->repeat_count - 1, 1);
}

struct words repeats_describe(const struct trouble *trouble)
{
    struct repeat sum = {0};

    for (size_t i = 0; i < trouble->repeat_count; i++) {
        sum.count += trouble->repeats[i].count;
        sum.lost_ms += trouble->repeats[i].lost_ms;
    }
    if (sum.count == 1)
        return words_of("That has cost %s", DURATION(sum.lost_ms));

    const bool has_rhythm =
        trouble->repeat_count > 2 && sum.count == (int64_t)trouble->repeat_count && steady_gap(trouble) > 1;

    return words_of("That has happened %" PRId64 " times%s and has cost %s%s", sum.count,
                    has_rhythm ? words_of(", about every %" PRId64 " steps,", steady_gap(trouble)).text : "",
                    DURATION(sum.lost_ms),
                    repeats_share(trouble) >= 0.01
                        ? words_of(" (%.0f%% of the time)", 100 * repeats_share(trouble)).text
                        : "");
}
