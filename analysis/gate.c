/* The regression gate. One that cannot tell must not pass, or a broken trace would let every regression
 * through. */
#include <sys/param.h>

#include "analysis/analysis.h"
#include "analysis/digest.h"
#include "core/base/text.h"
#include "core/base/words.h"

#define UNDECIDED(why, hint, ...)                                                                 \
    ((void)FAIL_HINT(why, ERROR_INVALID_REQUEST, hint, "--fail-over cannot judge: " __VA_ARGS__), \
     GATE_UNDECIDED)

static const json_t *findings_of(const json_t *digest)
{
    return json_object_get(json_object_get(digest, "summary"), "findings");
}

static const json_t *find_misleading(const json_t *digests)
{
    const json_t *digest, *finding;
    size_t i, j;

    json_array_foreach(digests, i, digest)
        json_array_foreach(findings_of(digest), j, finding)
            if (json_get_boolean(finding, "misleading"))
                return finding;
    return NULL;
}

/* The traces that lose time which their whole steps do not show. */
static size_t count_beyond_steps(const json_t *digests)
{
    const json_t *digest;
    size_t index, count = 0;

    json_array_foreach(digests, index, digest)
        count += json_get_boolean(digest, "beyond_steps") ||
                 json_find(findings_of(digest), "code", "mostly_unexplained");
    return count;
}

static int64_t fewest_hosts(const json_t *digests)
{
    int64_t fewest = INT64_MAX;
    const json_t *digest;
    size_t index;

    json_array_foreach(digests, index, digest)
        fewest = MIN(fewest, json_get_integer(json_object_get(digest, "summary"), "host_count"));
    return fewest;
}

/* The steps that were seen are no slower. Others may be. */
static enum gate check_the_unseen(const json_t *comparison, const json_t *digests, const json_t *bases,
                                  struct error *why)
{
    const json_t *unlike = json_find(json_object_get(comparison, "warnings"), "code", "step_sources_differ");

    if (unlike)
        return UNDECIDED(why, "Mark the steps of both with jax.profiler.StepTraceAnnotation.", "%s",
                         json_get_text(unlike, "message"));
    if (fewest_hosts(digests) < fewest_hosts(bases))
        return UNDECIDED(why, "Trace the same hosts on both sides.",
                         "NEW has fewer hosts than BASE, and a job goes at the pace of its slowest");
    if (count_beyond_steps(digests) > 0 && count_beyond_steps(bases) < json_array_size(bases))
        return UNDECIDED(
            why,
            "pathprof summary says on what. Trace after the warm-up, and for long enough to hold the "
            "job's rarest pause twice.",
            "NEW loses time outside its whole steps");
    return GATE_PASSED;
}

enum gate gate_judge(const json_t *comparison, const json_t *digests, const json_t *bases,
                     double most_percent, struct error *why)
{
    const json_t *step = json_object_get(comparison, "step");
    const json_t *flaw = json_find(json_object_get(comparison, "warnings"), "code", "hosts_missing");
    const double base_ms = json_get_number(step, "base_ms"),
                 percent = json_get_number(step, "change_percent");
    const double noise = percent_of(json_get_number(step, "noise_ms"), base_ms);

    if (!json_is_number(json_object_get(step, "noise_ms")))
        return UNDECIDED(why, "Trace ten steps or more of each.", "the traces have too few whole steps");
    if (flaw || (flaw = find_misleading(digests)) || (flaw = find_misleading(bases)))
        return UNDECIDED(why, "Copy that trace again, or take another.", "a trace is not whole. %s",
                         json_get_text(flaw, "message"));
    if (json_get_number(comparison, "worst_percent") <= most_percent)
        return check_the_unseen(comparison, digests, bases, why);
    if (percent > most_percent && json_get_boolean(comparison, "significant")) {
        error_set(why, ERROR_INVALID_REQUEST, "the step is %.1f%% slower, and --fail-over allows %g%%",
                  percent, most_percent);
        return GATE_SLOWER;
    }
    return UNDECIDED(
        why,
        json_array_size(bases) + json_array_size(digests) > 2
            ? "Add runs, taken in turns, or use a quieter machine: four times the runs halve the noise."
            : "Take five or more runs a side, in turns, and give each of the base's with --base. Make "
              "each long enough to hold the job's rarest pause twice.",
        "the step changed by %+.1f%%, with noise of %.1f%%, and %g%% is allowed", percent, noise,
        most_percent);
}
