/* How the job is, or how its run went, in one to three sentences. For the former, each function here speaks
 * if it has the most pressing thing to say, and they are asked in that order. */

#include "health/judge/hearing.h"

enum {
    LEAST_MS = 1500, /* of the loop, before it is called anything */
    SECOND_LOSS_PERCENT = 10,
    BUSY_PERCENT = 75,
    AMPLE_MS = 4000,
};

const char *const health_names[HEALTH_COUNT] = {"unknown", "ok", "slow", "stalled"};
const char *const incident_kind_names[INCIDENT_KIND_COUNT] = {"",          "slow_step",     "stall",
                                                              "recompile", "memory_growth", "crash"};

struct verdict {
    struct hearing *hearing;
    enum health health;
    struct buffer text;
};

static bool say(struct verdict *verdict, enum health health, const char *format, ...) PRINTF(3);

static bool say(struct verdict *verdict, enum health health, const char *format, ...)
{
    va_list arguments;

    verdict->health = health;
    va_start(arguments, format);
    buffer_vprint(&verdict->text, format, arguments);
    va_end(arguments);
    return true;
}

/* What has been said so far stands, and a trace can go on from there. */
static void leave_open(const struct verdict *verdict, const char *ending)
{
    verdict->hearing->judgement.open.lead = text_format("%s%s", verdict->text.data, ending);
}

bool losses_tell(const struct findings *findings, struct buffer *verdict)
{
    if (findings->count == 0 || findings->all[0].percent <= HEALTHY_PERCENT)
        return false;

    const struct finding *first = findings->all, *second = first + 1;
    const bool has_two = findings->count > 1 && second->percent >= SECOND_LOSS_PERCENT;

    if (has_two)
        buffer_print(verdict, " %.*s; and %.0f%% to %s", (int)strlen(first->claim) - 1, first->claim,
                     second->percent, strstr(second->claim, LOSS_LEAD) + strlen(LOSS_LEAD));
    else
        buffer_print(verdict, " %s", first->claim);
    if (*first->advice)
        buffer_print(verdict, " %s%s", has_two ? "For the first: " : "", first->advice);
    return true;
}

/* A line that waits for the devices seems slow to the job's own timers, so it is said whose time that is. */
static void tell_of_devices(struct verdict *verdict, struct period period)
{
    struct hearing *hearing = verdict->hearing;
    json_auto_t *programs = programs_to_json(hearing, period);
    const json_t *top = json_array_get(programs, 0);
    double waited_ms;
    const struct node *waiting = profile_waiting_line(hearing, period, NULL, &waited_ms);
    const struct node *line = waited_ms > period_ms(period) / 3 ? waiting : NULL;
    const char *source = json_get_text(top, "source");

    if (*source && json_get_number(top, "percent") > 50)
        say(verdict, verdict->health, " The devices' time is mostly that of %s%s.",
            PLACE(json_get_text(top, "name"), source),
            line && !text_equal(line->source, source) ? words_of(", and %s only waits for it", AT(line)).text
                                                      : "");
}

static void tell_of_hotspot(struct verdict *verdict, struct period period)
{
    const struct traced *traced = &verdict->hearing->recording->traced;

    if (traced->hotspot_percent > 0 && traced->at_ms > period.from_ms)
        say(verdict, verdict->health, " In a trace, %.0f%% of the ops' time is in %s.",
            traced->hotspot_percent, LINE(&traced->hotspot));
}

static bool tell_of_blindness(struct verdict *verdict, struct period period, const char *why)
{
    const struct hearing *hearing = verdict->hearing;
    double ms[HEADING_COUNT];
    const double waited_ms = moments_add_up(hearing, period, ms);

    if (!hearing->host->off[OFF_RECORDER])
        say(verdict, verdict->health, " The job waits for its devices for %.0f%% of the time.",
            percent_of(waited_ms, period_ms(period)));
    return say(
        verdict, verdict->health,
        " Whether they are busy throughout is not known, since %s: `pathprof why` takes a trace to see.",
        why);
}

/* The run */

char *verdict_on_run(struct hearing *hearing, const struct ending *ending)
{
    static const char *const verbs[] = {
        [RUN_RUNNING] = "has taken", [RUN_FINISHED] = "took", [RUN_INTERRUPTED] = "was interrupted after"};
    struct verdict verdict = {hearing};
    double ms[HEADING_COUNT];

    headings_add_up(hearing, ms);

    const double wall_ms = period_ms(hearing->period);
    const struct period period = period_of_work(hearing);
    const struct sight sight = sight_of(hearing, period);
    const double unseen = percent_of(ms[HEADING_UNKNOWN], wall_ms);
    const bool is_healthy = sight.is_seen && sight.busy_percent >= BUSY_PERCENT &&
                            unseen <= HEALTHY_PERCENT &&
                            (!hearing->findings.count || hearing->findings.all->percent <= HEALTHY_PERCENT);

    if (ending_is_failure(ending)) {
        say(&verdict, 0, "This run %s%s%s It had taken %s.", ending->how, *ending->advice ? " " : "",
            ending->advice, DURATION(wall_ms));
        return verdict.text.data;
    }
    say(&verdict, 0, "This run %s %s", verbs[ending->state], DURATION(wall_ms));
    if (hearing->host_count == 0 || hearing->host->sample_count == 0) {
        say(&verdict, 0, ", and nothing of it was recorded: it ran no Python that could load the recorder.");
        return verdict.text.data;
    }
    if (hearing->host->program_count == 0)
        say(&verdict, 0, ", and launched no JAX program.");
    else if (sight.is_seen)
        say(&verdict, 0, "%s the devices computed%s for %.0f%% of that.",
            is_healthy ? " and is healthy:" : ", and",
            hearing->loop.steps && !evaluation_is_mixed_in(hearing) ? " its steps" : "",
            percent_of(ms[HEADING_COMPUTE], wall_ms));
    else
        say(&verdict, 0, ", and %s.", words_on_unseen(hearing, sight).text);
    if (unseen > HEALTHY_PERCENT)
        say(&verdict, 0, " Of %.0f%% of it, nothing was recorded.", unseen);
    if (!losses_tell(&hearing->findings, &verdict.text) && sight.is_seen) {
        tell_of_devices(&verdict, period);
        tell_of_hotspot(&verdict, period);
    }
    return verdict.text.data;
}

/* The job's health */

static const struct sample *last_sample(const struct recorded_host *host)
{
    return host->sample_count && host->samples[host->sample_count - 1].leaf
               ? &host->samples[host->sample_count - 1]
               : NULL;
}

/* "is compiling step, in train.py:12" */
static struct words describe_host(const struct recorded_host *host)
{
    const struct sample *sample = last_sample(host);
    const char *name = sample->leaf->key.name;

    switch (activity_of(sample)) {
    case ACTIVITY_COMPILE:
        return words_of("is compiling%s%s, in %s", *name ? " " : "", name, AT(sample->leaf));
    case ACTIVITY_IMPORT:
        return words_of("is importing%s%s, in %s", *name ? " " : "", name, AT(sample->leaf));
    case ACTIVITY_JOIN:
        return words_of("is waiting for the other hosts in %s", AT(sample->leaf));
    case ACTIVITY_DEVICE:
        return words_of("is waiting for the devices in %s", AT(sample->leaf));
    default:
        return words_of("is in %s", AT(sample->leaf));
    }
}

/* Of several hosts, one that does not wait says more. */
static struct words where_it_is(const struct hearing *hearing)
{
    const struct recorded_host *waiting = NULL, *other = NULL;

    FOREACH_HOST_OF_JOB(host, hearing) {
        const struct sample *sample = host_is_there(host) ? last_sample(host) : NULL;
        const struct recorded_host **slot =
            sample && (activity_of(sample) == ACTIVITY_JOIN || sample_seems_busy(sample)) ? &waiting : &other;

        *slot = sample && (!*slot || host == hearing->host) ? host : *slot;
    }
    if (waiting && other)
        return words_of(" %.100s %s, while %.100s %s.", other->name, describe_host(other).text, waiting->name,
                        describe_host(waiting).text);
    return waiting || other ? words_of(" It %s.", describe_host(other ? other : waiting).text)
                            : words_of("%s", "");
}

/* Of a job that is over, the account of its whole attempt is all there is to say. */
static bool tell_of_run(struct verdict *verdict)
{
    AUTO(hearing_close) struct hearing attempt;
    const struct ending ending =
        hearing_open_attempt(&attempt, verdict->hearing->recording, verdict->hearing->now_ms);

    hearing_find(&attempt, attempt.period);

    AUTO_FREE char *text = verdict_on_run(&attempt, &ending);

    return say(verdict, HEALTH_UNKNOWN, "%s", text);
}

static bool tell_of_end(struct verdict *verdict)
{
    struct hearing *hearing = verdict->hearing;
    const struct ending ending = ending_of_run(hearing);
    size_t open = 0;

    hearing->judgement.has_failed = ending_is_failure(&ending);
    if (hearing->host_count == 0)
        return say(verdict, HEALTH_UNKNOWN, "The job's agent has not connected yet.");
    if (ending_is_failure(&ending))
        return say(verdict, ending.others_are_left && hearing->loop.steps ? HEALTH_STALLED : HEALTH_UNKNOWN,
                   "The job %s%s%s", ending.how, *ending.advice ? " " : "", ending.advice);
    if (ending.state != RUN_RUNNING)
        return tell_of_run(verdict);
    FOREACH_HOST_OF_JOB(host, hearing) {
        open += host->presence < SEEN_CLOSING;
    }
    return open == 0 &&
           say(verdict, HEALTH_UNKNOWN,
               "The job has just lost its connection. Unless it is back in a few seconds, it was killed.");
}

static bool tell_of(struct verdict *verdict, enum incident_kind kind, enum health health)
{
    const struct trouble *trouble = hearing_lasting(verdict->hearing, kind);
    struct open_question *open = &verdict->hearing->judgement.open;

    if (!trouble)
        return false;
    say(verdict, health, "%s", trouble->headline);
    if (trouble->is_in_devices) {
        leave_open(verdict, "");
        open->is_stuck = kind == INCIDENT_STALL;
        open->slowed_since_ms = open->is_stuck ? 0 : trouble->repeats->began_ms;
    }
    return say(verdict, health, " %s", trouble->explanation);
}

static bool tell_of_stall(struct verdict *verdict)
{
    return tell_of(verdict, INCIDENT_STALL, HEALTH_STALLED);
}

/* For how long the devices have been at one program without a break. */
static double one_program_ms(const struct hearing *hearing)
{
    const struct recorded_host *host = hearing->host;
    size_t at = host->sample_count;

    while (at > 0 && hearing->moments[at - 1].is_busy && !host->samples[at - 1].saw_program)
        at--;
    return at < host->sample_count ? (double)(host->until_ms - host->samples[at].end_ms) : 0;
}

static bool tell_of_no_steps(struct verdict *verdict)
{
    const struct hearing *hearing = verdict->hearing;
    const struct recorded_host *host = hearing->host;

    if (hearing->quiet.is_in_loop && hearing->loop.is_counted)
        return false;
    if (host->off[OFF_RECORDER])
        return say(verdict, HEALTH_UNKNOWN, "The job has reported no step. %s", host->off[OFF_RECORDER]);
    if (tell_of(verdict, INCIDENT_RECOMPILE, HEALTH_SLOW))
        return true;
    if (one_program_ms(hearing) >= 2 * SECOND_MS) {
        const size_t running = host->samples[host->sample_count - 1].running;
        const struct program *program =
            running > PROGRAM_EAGER && running < host->program_count ? &host->programs[running] : NULL;

        say(verdict, hearing->is_blind ? HEALTH_UNKNOWN : HEALTH_OK,
            "The job is running one long program%s, for %s so far, and makes no steps that could be counted.",
            program && node_source(program->frame) ? words_of(", launched in %s", AT(program->frame)).text
                                                   : "",
            DURATION(one_program_ms(hearing)));
        leave_open(verdict, "");
        return true;
    }
    if (hearing->loop.steps && !hearing->loop.is_counted)
        say(verdict, HEALTH_UNKNOWN,
            "The job launches too many programs to count its steps, so call pathprof.step() in its loop.");
    else
        say(verdict, HEALTH_UNKNOWN, "The job %s, %s after its start.",
            hearing->loop.count > 1 ? "has left its loop"
            : hearing->loop.steps   ? "is in its first step"
                                    : "has made no step yet",
            DURATION(host->until_ms - host->began_ms));

    AUTO_FREE char *standstill =
        hearing->host_count == 1 && !hearing->quiet.is_in_loop ? standstill_explain(verdict->hearing) : NULL;

    if (standstill)
        return say(verdict, HEALTH_UNKNOWN, " It has shown no progress for %s, which is not yet a stall. %s",
                   DURATION(host->until_ms - hearing->quiet.since_ms), standstill);
    if (hearing->host_count > 1 || !hearing->findings.count || !*hearing->findings.all->advice ||
        hearing->findings.all->percent < 30)
        return say(verdict, HEALTH_UNKNOWN, "%s", where_it_is(hearing).text);
    return losses_tell(&hearing->findings, &verdict->text);
}

static bool all_wait_for_devices(const struct hearing *hearing)
{
    FOREACH_HOST_OF_JOB(host, hearing) {
        if (!last_sample(host) || !sample_seems_busy(last_sample(host)))
            return false;
    }
    return true;
}

static bool tell_of_standstill(struct verdict *verdict)
{
    const struct hearing *hearing = verdict->hearing;
    const struct words since =
        words_duration((double)(hearing->judgement.heard_ms - hearing->judgement.stepped_ms));

    if (hearing->quiet.is_overdue && hearing->host->stall_after_ms == 0)
        return say(verdict, HEALTH_OK, "The job has made no step for %s, which it is allowed to.%s",
                   since.text, where_it_is(hearing).text);
    if (hearing->quiet.is_overdue) {
        say(verdict, HEALTH_SLOW, "The job has made no step for %s, which is not yet a stall.", since.text);
        if ((verdict->hearing->judgement.open.is_stuck = all_wait_for_devices(hearing)))
            leave_open(verdict, "");
        return say(verdict, HEALTH_SLOW, "%s Its stacks show every thread.", where_it_is(hearing).text);
    }
    return hearing->quiet.excuse && !hearing_lasting(hearing, INCIDENT_RECOMPILE) &&
           !hearing_lasting(hearing, INCIDENT_SLOW_STEP) &&
           say(verdict, HEALTH_OK, "The job has made no step for %s, because it is %s.%s", since.text,
               hearing->quiet.excuse, where_it_is(hearing).text);
}

static bool tell_of_straggler(struct verdict *verdict)
{
    const struct hearing *hearing = verdict->hearing;
    const struct finding *finding = findings_find(&hearing->findings, "slow_host");

    return finding &&
           say(verdict, HEALTH_SLOW, "Steps take %s, because the other hosts wait for %s%s. %s %s",
               DURATION(hearing->judgement.step_ms), finding->host,
               hearing->straggler.alike ? words_of(" (and %zu more like it)", hearing->straggler.alike).text
                                        : "",
               finding->claim, finding->advice);
}

static bool tell_of_slowdown(struct verdict *verdict)
{
    return tell_of(verdict, INCIDENT_RECOMPILE, HEALTH_SLOW) ||
           tell_of(verdict, INCIDENT_SLOW_STEP, HEALTH_SLOW);
}

static bool tell_of_leak(struct verdict *verdict)
{
    return tell_of(verdict, INCIDENT_MEMORY_GROWTH, HEALTH_OK);
}

static bool tell_of_pace(struct verdict *verdict)
{
    struct hearing *hearing = verdict->hearing;
    const struct sight sight = sight_of(hearing, hearing->period);
    const bool has_loss = hearing->findings.count && hearing->findings.all->percent > HEALTHY_PERCENT;

    hearing->judgement.open.is_early = period_ms(hearing->period) < AMPLE_MS;
    if (period_ms(hearing->period) < LEAST_MS || hearing->loop.count <= 3)
        return say(verdict, HEALTH_OK, "The job has begun its steps, and it is too early to say more.");
    say(verdict, HEALTH_OK, "Steps take %s", DURATION(hearing->judgement.step_ms));
    if (!sight.is_seen)
        leave_open(verdict, ".");
    if (sight.is_seen)
        say(verdict, HEALTH_OK, ", and the %s busy for %.0f%% of the time.",
            sight.busy_percent >= BUSY_PERCENT && !has_loss ? "job is healthy: its devices are"
                                                            : "devices are",
            sight.busy_percent);
    else if (has_loss || sight.busy_percent >= 0 || !sight.why_not)
        say(verdict, HEALTH_OK, ", and %s.", words_on_unseen(hearing, sight).text);
    else
        return say(verdict, HEALTH_OK, ".") && tell_of_blindness(verdict, hearing->period, sight.why_not);
    if (!has_loss && sight.is_seen)
        tell_of_devices(verdict, hearing->period);
    if (sight.is_seen && devices_are_the_limit(hearing))
        leave_open(verdict, "");
    if (!losses_tell(&hearing->findings, &verdict->text))
        tell_of_hotspot(verdict, hearing->period);
    return true;
}

void verdict_on_health(struct hearing *hearing)
{
    static bool (*const speakers[])(struct verdict *) = {
        tell_of_end,       tell_of_stall,    tell_of_no_steps, tell_of_standstill,
        tell_of_straggler, tell_of_slowdown, tell_of_leak,     tell_of_pace,
    };
    struct verdict verdict = {hearing};

    for (size_t i = 0; !speakers[i](&verdict); i++)
        continue;
    hearing->judgement.open.trace_ms = trace_length_ms(hearing);
    hearing->judgement.open.is_blind = !sight_of(hearing, hearing->period).is_seen;
    hearing->judgement.health = verdict.health;
    hearing->judgement.verdict = text_trim(verdict.text.data);
}
