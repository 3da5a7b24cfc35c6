/* How a question adds its findings and its troubles. */
#include <inttypes.h>

#include "health/judge/hearing.h"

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

bool repeats_still_slow(const struct hearing *hearing, const struct trouble *trouble)
{
    const int64_t quiet_ms = hearing->host->until_ms - trouble->repeats[trouble->repeat_count - 1].ended_ms;

    return host_is_there(hearing->host) && trouble->repeat_count > 1 &&
           repeats_share(trouble) >= SLOW_SHARE &&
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
