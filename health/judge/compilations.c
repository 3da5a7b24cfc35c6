/* What compiling the job's functions costs, and why one compiles again. */
#include <inttypes.h>

#include "health/judge/hearing.h"

enum {
    HUGE_EQUATIONS = 1000,
    HUGE_PERCENT = 50, /* of them from one line */
    SIGHTINGS = 3,
    LEAST_GROWTH_BYTES = 32000000,
};

static const struct cause {
    const char *name, *change, *advice;
} causes[] = {
    {"shape", "of a change in", "Pad the inputs to a few fixed shapes, and keep their types the same."},
    {"static", "of a new value of the static",
     "Keep it the same, or make it an array, so that it is traced."},
    {"sharding", "of a change of sharding in",
     "Place that argument in the same way in every call, also when warming up."},
    {"setting", "of a change of the setting", "Keep that setting the same for every call."},
    {"structure", "of a change in", "Keep the structure of the arguments the same in every call."},
    {"function", "it is given a new function each time",
     "Define the function once, outside the loop, and jit it there."},
    {"cleared", "JAX's caches were cleared", "Clear them less often, or turn on the persistent cache."},
    {"", "", "Set JAX_EXPLAIN_CACHE_MISSES=1 to see why."},
};

static const struct cause *cause_of(const struct compilation *compilation)
{
    const struct cause *cause = causes;

    while (*cause->name && !text_equal(cause->name, compilation->cause))
        cause++;
    return cause;
}

static bool is_under(const struct node *frame, const char *package)
{
    while (frame && !node_is_users(frame) && !text_equal(frame->package, package))
        frame = frame->key.parent;
    return frame && !node_is_users(frame);
}

static const char *advise(const struct compilation *compilation)
{
    if (compilation->is_eager)
        return "Give that operation inputs of one shape, or do it in NumPy.";
    if (is_under(compilation->frame, "numpyro"))
        return "NumPyro compiles for each new MCMC and for new data: where the model is the same, keep one "
               "MCMC, with jit_model_args=True.";
    return cause_of(compilation)->advice;
}

/* ", because of a change in batch: float32[61] -> float32[62]" */
static struct words describe_cause(const struct recorded_host *host, const struct compilation *compilation)
{
    const struct cause *cause = cause_of(compilation);

    if (!*cause->name || is_under(compilation->frame, "numpyro"))
        return words_of("%s", "");
    if (text_equal(cause->name, "cleared") && host->cleared_caches)
        return words_of(", because %s in %s", cause->change, AT(host->cleared_caches));
    return words_of(", because %s%s%.400s", cause->change, *compilation->detail ? " " : "",
                    compilation->detail);
}

/* A library's own name for the function means nothing to its user. */
static struct words describe_function(const char *name, const struct node *frame)
{
    const struct node *site = launch_site(frame);
    const bool is_librarys = site && !node_is_users(site) && is_any(site->package, WORDS("numpyro", "keras"));

    if (is_librarys)
        return words_of("%s's %s, under %s", library_name(site->package).text, words_name(name).text,
                        AT(frame));
    return words_of("%s%s%s", *name ? words_name(name).text : "a function",
                    node_source(frame) ? ", called in " : "",
                    node_source(frame) ? PLACE("", node_source(frame)) : "");
}

static bool is_same(const struct compilation *a, const struct compilation *b)
{
    return a->frame == b->frame && a->is_eager == b->is_eager && (a->is_eager || a->name == b->name);
}

/* Findings */

/* All compilations of one function from one call. */
struct series {
    const struct compilation *latest, *longest;
    int64_t count, repeats, first_ms;
};

static struct series series_of(const struct hearing *hearing, const struct compilation *latest)
{
    const struct recorded_host *host = hearing->host;
    struct series series = {latest, latest, .first_ms = latest->first_ms};

    for (const struct compilation *each = host->compilations; each <= latest; each++) {
        if (!is_same(each, latest) || each->at_ms <= hearing->period.from_ms)
            continue;
        series.count += each->count;
        series.repeats += each->nth > 1 ? each->count : 0;
        series.first_ms = MIN(series.first_ms, each->first_ms);
        series.longest = each->longest_ms > series.longest->longest_ms ? each : series.longest;
    }
    return series;
}

static struct words describe_growth(const struct recorded_host *host, const struct series *series)
{
    const struct gauge *first = host_gauge_at(host, series->first_ms),
                       *last = host_gauge_at(host, series->latest->at_ms);
    const int64_t growth =
        first && series->repeats >= SIGHTINGS ? last->bytes[MEMORY_HOST] - first->bytes[MEMORY_HOST] : 0;

    return growth >= LEAST_GROWTH_BYTES ? words_of(", and memory has grown by %s meanwhile", BYTES(growth))
                                        : words_of("%s", "");
}

static void add_first_compilation(struct hearing *hearing, const struct series *series,
                                  struct finding finding)
{
    const struct compilation *longest = series->longest;
    const struct words function = describe_function(longest->name, longest->frame);

    if (longest->equations >= HUGE_EQUATIONS && longest->hot_percent >= HUGE_PERCENT &&
        *longest->hot.source) {
        finding.source = longest->hot.source;
        finding.advice =
            "That Python loop is unrolled: write it with lax.scan, which compiles its body once.";
        hearing_add_loss(hearing, finding,
                         "compiling %s, in %s: its program is huge, with %" PRId64
                         " operations, and the loop in %s makes %" PRId64 "%% of them",
                         function.text, DURATION(longest->longest_ms), longest->equations,
                         LINE(&longest->hot), longest->hot_percent);
        return;
    }
    finding.advice = text_equal(longest->cache, "hit") ? NULL
                     : text_equal(longest->cache, "miss")
                         ? "It was not in the persistent cache, which may have it the next time."
                         : "Set jax_compilation_cache_dir, so that the next run loads it.";
    hearing_add_loss(
        hearing, finding, "%s %s%s%s%s", text_equal(longest->cache, "hit") ? "tracing" : "compiling",
        function.text, text_equal(longest->cache, "hit") ? ", and loading it from the cache" : "",
        series->count > 1 && !hearing->is_part ? words_of(", %" PRId64 " times", series->count).text : "",
        series->repeats && (series->count > 1 || !text_equal(series->latest->cause, "function"))
            ? describe_cause(hearing->host, series->latest).text
            : "");
}

static void add_compiling(struct hearing *hearing, const struct node *leaf, double ms)
{
    const struct compilation *latest = meaning_of(hearing, leaf)->compilation;
    struct finding finding = {"slow_compile", .source = node_source(leaf), .lost_ms = ms};

    if (!latest) {
        hearing_add_loss(hearing, finding, "compiling %s, which has not ended",
                         describe_function(leaf->key.name, leaf->key.parent).text);
        return;
    }

    const struct series series = series_of(hearing, latest);
    const bool is_late =
        hearing->loop.steps && series.first_ms > hearing->loop.period.from_ms + latest->longest_ms;

    const bool is_warm_up = hearing->loop.steps && latest->at_ms < hearing->loop.period.from_ms;

    if (series.repeats == 0 || is_warm_up || (series.count < SIGHTINGS && !is_late && !*latest->cause)) {
        add_first_compilation(hearing, &series, finding);
        return;
    }
    finding.code = "recompile";
    finding.advice = advise(latest);
    hearing_add_loss(
        hearing, finding, "compiling %s, %s%s%s", describe_function(latest->name, latest->frame).text,
        series.count > 1 && !hearing->is_part ? words_of("%" PRId64 " times", series.count).text : "again",
        describe_cause(hearing->host, latest).text, describe_growth(hearing->host, &series).text);
}

/* Costs go by the latest compilation of each series, and the last place is for one that is under way. */
void find_compilations(struct hearing *hearing)
{
    const struct recorded_host *host = hearing->host;
    AUTO_FREE struct {
        const struct node *leaf;
        double ms;
    } *costs = memory_new(host->compilation_count + 1, sizeof *costs);

    FOREACH_SAMPLE(at, hearing, hearing->period) {
        const struct sample *sample = &host->samples[at];

        if (hearing->moments[at].heading == HEADING_COMPILE && sample_compiles_function(hearing, sample)) {
            const struct compilation *latest = meaning_of(hearing, sample->leaf)->compilation;
            const size_t number = latest ? (size_t)(latest - host->compilations) : host->compilation_count;

            costs[number].leaf = sample->leaf;
            costs[number].ms += sample->ms;
        }
    }
    for (size_t i = 0; i <= host->compilation_count; i++)
        if (costs[i].leaf && percent_of(costs[i].ms, period_ms(hearing->period)) >= LEAST_PERCENT)
            add_compiling(hearing, costs[i].leaf, costs[i].ms);
}

/* Troubles */

static bool is_after_warm_up(const struct hearing *hearing, const struct compilation *compilation)
{
    const bool is_in_loop = loop_steps_at(&hearing->loop, compilation->at_ms) > WARM_UP_STEPS &&
                            compilation->at_ms <= hearing->loop.period.to_ms;

    if (compilation->at_ms < hearing->host->until_ms - REPEATS_MS)
        return false;
    return compilation->is_eager ? is_in_loop : compilation->nth > (is_in_loop ? 1 : SIGHTINGS + 1);
}

static void add_trouble(struct hearing *hearing, const struct compilation *latest, struct repeat *repeats,
                        size_t count)
{
    const char *source = node_source(latest->frame);
    struct trouble *trouble =
        hearing_add_trouble(hearing, INCIDENT_RECOMPILE, source, hearing->host, "%s\t%s",
                            latest->is_eager ? "" : latest->name, source ? source : "");

    trouble->repeats = repeats;
    trouble->repeat_count = count;
    trouble->lasts = repeats_still_slow(hearing, trouble);
    trouble->headline =
        text_format("%s%s compiled again%s.", describe_function(latest->name, latest->frame).text,
                    source ? "," : "", describe_cause(hearing->host, latest).text);
    trouble->explanation = text_format("%s. %s", repeats_describe(trouble).text, advise(latest));
}

/* A function that is jitted anew is new to JAX each time, and one of JAX's own operations may just be meeting
 * the next array of a tree. So these count only once their line has compiled in several steps. */
static void ask_of_series(struct hearing *hearing, size_t latest, bool *is_taken)
{
    const struct compilation *all = hearing->host->compilations;
    struct repeat *repeats = NULL;
    size_t count = 0, steps = 0;

    for (size_t i = 0; i <= latest; i++) {
        if (!is_same(&all[i], &all[latest]) || !is_after_warm_up(hearing, &all[i]))
            continue;

        const int64_t step = loop_steps_at(&hearing->loop, all[i].at_ms - 1);

        is_taken[i] = true;
        steps += count == 0 || step != repeats[count - 1].step || !all[i].is_eager;
        APPEND(repeats, count) = (struct repeat){all[i].first_ms - all[i].longest_ms, all[i].at_ms,
                                                 all[i].count, step, (double)all[i].ms};
    }
    if (steps >= (all[latest].is_eager || text_equal(all[latest].cause, "function") ? SIGHTINGS : 1))
        add_trouble(hearing, &all[latest], repeats, count);
    else
        free(repeats);
}

void ask_of_recompiles(struct hearing *hearing)
{
    const struct recorded_host *host = hearing->host;
    AUTO_FREE bool *is_taken = memory_new(host->compilation_count + 1, sizeof *is_taken);

    for (size_t i = host->compilation_count; i-- > 0 && hearing->is_live;)
        if (!is_taken[i] && is_after_warm_up(hearing, &host->compilations[i]))
            ask_of_series(hearing, i, is_taken);
}
