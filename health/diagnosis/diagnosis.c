#include "health/diagnosis/diagnosis.h"

#include <ctype.h>
#include <inttypes.h>

#include "core/base/text.h"
#include "core/base/words.h"
#include "core/model/callee.h"

enum {
    TRACE_MS = 2000,      /* of a job that has no account */
    EARLIER_PERCENT = 25, /* of the run, for a loss that is over to be in the verdict */
};

#define OF_EVERY_STEP WORDS("host_bound", "host_sync", "dispatch_bound", "not_jitted")
#define OF_A_TRACE WORDS("copy_bound", "collective_bound")

static const char *after_sentence(const char *text)
{
    const char *end = text;

    while ((end = strstr(end, ". ")) && !isupper((unsigned char)end[2]) && end[2] != '`')
        end++;
    return end ? end + 1 : strchr(text, '\0');
}

/* The account */

static bool goes_on(const json_t *finding, const struct findings *now)
{
    const char *source = json_string_value(json_object_get(finding, "source"));

    for (size_t i = 0; i < now->count; i++)
        if (source ? text_equal(source, now->all[i].source)
                   : text_equal(json_get_text(finding, "code"), now->all[i].code))
            return true;
    return false;
}

static json_t *find_earlier(const json_t *run, const struct findings *now)
{
    json_t *earlier = json_array(), *finding;
    size_t index;

    json_array_foreach(json_object_get(run, "findings"), index, finding) {
        if (json_get_number(finding, "percent") > HEALTHY_PERCENT && !goes_on(finding, now))
            json_array_append_new(earlier, json_deep_copy(finding));
    }
    return earlier;
}

static void conclude(struct diagnosis *diagnosis, const char *verdict, json_t *findings)
{
    const json_t *earlier = json_array_get(json_object_get(diagnosis->document, "earlier_findings"), 0);
    const char *what = strstr(json_get_text(earlier, "message"), LOSS_LEAD);
    AUTO_BUFFER struct buffer text = {0};
    json_t *finding;
    size_t index;

    json_array_foreach(findings, index, finding) {
        json_object_update_missing_new(finding, json_pack("{sn}", "lost_ms"));
        json_object_del(finding, "misleading");
    }
    buffer_print(&text, "%s", verdict);
    if (what && json_get_number(earlier, "percent") >= EARLIER_PERCENT) {
        what += strlen(LOSS_LEAD);
        buffer_print(&text, " Earlier, %.0f%% of the run went to %.*s", json_get_number(earlier, "percent"),
                     (int)(after_sentence(what) - what), what);
    }
    json_object_update_new(
        diagnosis->document,
        json_pack("{so so}", "verdict", json_text(text_trim(text.data)), "findings", findings));
}

struct diagnosis diagnosis_of(const json_t *target, const struct judgement *judgement, const json_t *run)
{
    const bool is_over = run && !judgement->is_running;
    const bool can_trace = !is_any(json_get_text(target, "state"), WORDS("starting", "disconnected"));
    struct diagnosis diagnosis = {
        json_pack("{ss ss ss? sn s[] so sn sn s[]}", "target", json_get_text(target, "name"), "health",
                  json_get_text(target, "health"), "run", json_string_value(json_object_get(target, "run")),
                  "verdict", "findings", "earlier_findings",
                  find_earlier(is_over ? NULL : run, &judgement->findings), "trace", "base", "warnings"),
        .has_account = json_get_boolean(json_object_get(target, "recorder"), "on"),
        .open = judgement->open,
        .busy_percent = json_get_number(target, "devices_busy_percent"),
        .period_ms = judgement->period_ms,
        .usual_ms = judgement->usual_ms,
        .programs = json_deep_copy(json_object_get(target, "programs")),
    };

    diagnosis.open.lead = text_copy(judgement->open.lead);
    if (can_trace && (diagnosis.open.lead || !diagnosis.has_account))
        diagnosis.trace_ms = diagnosis.open.trace_ms ? diagnosis.open.trace_ms : TRACE_MS;
    for (size_t i = 0; i < judgement->findings.count; i++)
        findings_add(&diagnosis.findings, judgement->findings.all[i], "%s", judgement->findings.all[i].claim);
    conclude(&diagnosis, json_get_text(is_over ? run : target, "verdict"),
             json_deep_copy(json_object_get(is_over ? run : target, "findings")));
    return diagnosis;
}

void diagnosis_clear(struct diagnosis *diagnosis)
{
    json_decref(diagnosis->document);
    json_decref(diagnosis->programs);
    free(diagnosis->open.lead);
    findings_clear(&diagnosis->findings);
    *diagnosis = (struct diagnosis){0};
}

void diagnosis_lack_trace(struct diagnosis *diagnosis, const char *why)
{
    warning_add(json_object_get(diagnosis->document, "warnings"), "no_trace",
                "This answer is without a trace: %s", why);
}

/* With a trace */

/* Traced steps do not count towards the pace, so a slowdown just after a trace seems to begin before it. The
 * trace's own steps settle that. */
bool diagnosis_is_base(const struct diagnosis *diagnosis, int64_t started_ms, const json_t *comparison)
{
    const json_t *step = json_object_get(comparison, "step");
    const double base_ms = json_get_number(step, "base_ms");

    return !diagnosis->open.slowed_since_ms || started_ms < diagnosis->open.slowed_since_ms ||
           (base_ms > 0 && base_ms < (diagnosis->usual_ms + json_get_number(step, "ms")) / 2);
}

struct merger {
    const struct diagnosis *diagnosis;
    const struct evidence *evidence;
    const json_t *summary;
    bool is_blind;
    double traced_busy; /* percent of the trace */
    double busy, left;  /* of the last minute: that the devices work, and of that what no finding has yet */
    struct findings findings;
    struct buffer verdict;
};

static struct words explain_slowing(const struct merger *merger, const char **source)
{
    const json_t *comparison = merger->evidence->comparison;
    const json_t *scope = json_array_get(json_object_get(comparison, "scopes"), 0),
                 *op = json_array_get(json_object_get(comparison, "ops"), 0);
    const json_t *change =
        json_get_number(scope, "change_ms") >= json_get_number(op, "change_ms") / 2 && scope ? scope : op;
    const double slower_ms = json_get_number(json_object_get(comparison, "step"), "change_ms");

    if (!comparison)
        return words_of("There is no trace from before that to compare with.");
    if (slower_ms <= 0 || json_get_number(change, "change_ms") < slower_ms / 4)
        return words_of("Against an earlier trace, no one scope or op has grown.");
    *source = json_string_value(json_object_get(change, "source"));
    return words_of("Against an earlier trace, %s takes %s more a step.",
                    PLACE(json_get_text(change, "name"), *source),
                    DURATION(json_get_number(change, "change_ms")));
}

/* What a trace sees better takes the place of the account's finding. */
static bool gives_way(const struct finding *finding)
{
    return is_any(finding->code, OF_A_TRACE) || text_equal(finding->advice, ADVICE_CALLBACKS);
}

static bool is_in_devices(const struct finding *finding)
{
    return text_equal(finding->code, "slowing") && !finding->source;
}

/* Without samples of the devices, the account has all the loop's work as lost. No more can be than they idle.
 * A short trace is taken to hold none of the costs that come now and then. */
static void keep_account(struct merger *merger)
{
    const struct findings *own = &merger->diagnosis->findings;
    double in_steps = 0, steady = 100;

    for (size_t i = 0; i < own->count; i++) {
        const struct finding *it = &own->all[i];

        in_steps += !gives_way(it) && is_any(it->code, OF_EVERY_STEP) ? it->percent : 0;
        steady -= gives_way(it) || is_in_devices(it) || is_any(it->code, OF_EVERY_STEP) ? 0 : it->percent;
    }

    const double scale = merger->is_blind && json_is_object(json_object_get(merger->summary, "steps"))
                             ? fmin(steady * (100 - merger->traced_busy) / 100 / fmax(in_steps, 1), 1)
                             : 1;
    const bool goes_by_trace =
        merger->is_blind || json_find(json_object_get(merger->summary, "categories"), "name", "callback");

    merger->busy = fmin(goes_by_trace ? steady * merger->traced_busy / 100 : merger->diagnosis->busy_percent,
                        steady - scale * in_steps);
    merger->left = merger->busy;
    for (size_t i = 0; i < own->count; i++) {
        struct finding finding = own->all[i];
        const bool has_slowed = is_in_devices(&finding);
        const struct words why = has_slowed ? explain_slowing(merger, &finding.source) : (struct words){0};

        finding.advice = has_slowed ? why.text : finding.advice;
        finding.percent *= is_any(finding.code, OF_EVERY_STEP) ? scale : 1;
        finding.lost_ms = finding.percent / 100 * merger->diagnosis->period_ms;
        merger->left -= has_slowed ? finding.percent : 0;
        if (finding.percent >= LEAST_PERCENT && !gives_way(&finding))
            findings_add(&merger->findings, finding, "%.0f%%%s", finding.percent,
                         strstr(finding.claim, LOSS_LEAD));
    }
}

/* A trace has the line that updates an argument, and it is donated where the function is jitted. */
static const char *where_to_donate(const struct merger *merger, const char *message)
{
    const json_t *program;
    size_t index;

    json_array_foreach(merger->diagnosis->programs, index, program) {
        if (strstr(message, "donate_argnames") &&
            strstr(message, words_of(" %s (", json_get_text(program, "name")).text))
            return json_string_value(json_object_get(program, "defined_at"));
    }
    return NULL;
}

static void add_wait_in_devices(struct merger *merger, const json_t *found)
{
    const char *code = json_get_text(found, "code"), *message = json_get_text(found, "message");
    const char *jitted_at = where_to_donate(merger, message);
    const double percent =
        fmin(json_get_number(found, "percent") * merger->busy / fmax(merger->traced_busy, 1), merger->left);
    const struct finding finding = {code,
                                    .percent = percent,
                                    .host = json_string_value(json_object_get(found, "host")),
                                    .source = jitted_at ? jitted_at
                                                        : json_string_value(json_object_get(found, "source")),
                                    .advice = message,
                                    .lost_ms = percent / 100 * merger->diagnosis->period_ms};
    AUTO_FREE char *told =
        jitted_at ? text_format("%s The function begins at %s.", message, PLACE("", jitted_at)) : NULL;

    if (is_any(code, OF_A_TRACE))
        losses_add_traced(&merger->findings, finding, told ? told : message);
    else if (text_equal(code, "slow_host") && percent >= LEAST_PERCENT)
        findings_add(&merger->findings, finding, "%.0f%%" LOSS_LEAD "waiting for %s, as a trace shows.",
                     percent, finding.host ? finding.host : "one host");
    else
        return;
    merger->left -= percent;
}

static void merge_findings(struct merger *merger)
{
    const json_t *found;
    size_t index;

    keep_account(merger);

    const double unslowed = merger->left;

    json_array_foreach(json_object_get(merger->summary, "findings"), index, found) {
        add_wait_in_devices(merger, found);
    }
    device_work_find(merger->summary, unslowed, merger->left, &merger->findings);
    findings_rank(&merger->findings);
}

static int64_t count_workers(const json_t *summary)
{
    json_auto_t *hosts = json_object();
    const json_t *device;
    size_t index;

    json_array_foreach(json_object_get(summary, "devices"), index, device) {
        json_object_set_new(hosts, json_get_text(device, "host"), json_true());
    }
    return (int64_t)json_object_size(hosts);
}

static void tell_of_trace(struct merger *merger)
{
    const int64_t workers = merger->evidence->most_workers ? count_workers(merger->summary) : 0;

    if (merger->is_blind)
        buffer_print(&merger->verdict, " In a trace%s, the devices are busy for %.0f%% of the time.",
                     workers ? words_of(" of %" PRId64 " worker%s", workers, PLURAL(workers)).text : "",
                     merger->traced_busy);
    losses_tell(&merger->findings, &merger->verdict);
    if (workers && workers >= merger->evidence->most_workers &&
        findings_find(&merger->findings, "collective_bound") &&
        !findings_find(&merger->findings, "slow_host"))
        buffer_print(&merger->verdict,
                     " A slow worker may be among the others: trace more with max_num_hosts.");
    if (!findings_find(&merger->findings, "slowing") &&
        json_get_boolean(merger->evidence->comparison, "significant")) {
        const char *change = json_get_text(merger->evidence->comparison, "verdict");

        buffer_print(&merger->verdict, " Against the run's earlier trace: %s", change);
    }
}

/* A trace that is cut short for its size is too short to call a loop endless, but the account knows that the
 * job stands still. Returns a finding, or NULL if the devices ran nothing. */
static json_t *find_what_still_runs(const json_t *summary)
{
    const json_t *found = json_find(json_object_get(summary, "findings"), "code", "stalled"),
                 *op = json_array_get(json_object_get(summary, "top_ops"), 0);
    const char *source = json_string_value(json_object_get(op, "source"));
    const char *host = count_workers(summary) == 1 && json_get_integer(summary, "host_count") > 1
                           ? json_get_text(json_array_get(json_object_get(summary, "devices"), 0), "host")
                           : NULL;

    if (json_is_string(json_object_get(found, "source")))
        return json_deep_copy(found);
    if (!op)
        return NULL;
    return json_pack(
        "{so ss? ss?}", "message",
        json_sprintf("In a trace, %s are still at work, most in %s. If that is in a loop, see what keeps its "
                     "condition true, such as a NaN or an infinity.",
                     host ? words_of("only the devices of %.128s", host).text : "the devices",
                     PLACE(json_get_text(op, "name"), source)),
        "host", host, "source", source);
}

static void tell_of_standstill(struct diagnosis *diagnosis, const json_t *summary)
{
    json_auto_t *found = find_what_still_runs(summary);

    if (!found)
        return;

    AUTO_FREE char *verdict = text_format("%s %s", diagnosis->open.lead, json_get_text(found, "message"));
    json_t *findings = findings_to_json(&diagnosis->findings), *own = json_find(findings, "code", "stalled");

    if (!own)
        json_array_insert_new(findings, 0, own = json_pack("{ss sn}", "code", "stalled", "percent"));
    for (const char *const *key = WORDS("message", "host", "source"); *key; key++)
        json_object_set_new(own, *key, json_deep_copy(json_object_get(found, *key)));
    conclude(diagnosis, verdict, findings);
}

/* Returns whether it shows the devices at all. */
static bool note_doubts(const struct diagnosis *diagnosis, const json_t *summary)
{
    const json_t *finding;
    size_t index;

    json_array_foreach(json_object_get(summary, "findings"), index, finding) {
        if (json_get_boolean(finding, "misleading") &&
            !text_equal(json_get_text(finding, "code"), "no_full_step"))
            warning_add(json_object_get(diagnosis->document, "warnings"), json_get_text(finding, "code"),
                        "%s", json_get_text(finding, "message"));
    }
    return json_array_size(json_object_get(summary, "top_ops")) > 0 &&
           !json_find(json_object_get(summary, "findings"), "code", "no_device_data");
}

void diagnosis_add_trace(struct diagnosis *diagnosis, const struct evidence *evidence)
{
    const json_t *summary = json_object_get(evidence->digest, "summary"),
                 *samples = json_object_get(evidence->digest, "samples"),
                 *breakdown = json_object_get(summary, "breakdown");

    if (!diagnosis->has_account) {
        conclude(diagnosis, json_get_text(summary, "verdict"),
                 json_deep_copy(json_object_get(summary, "findings")));
        return;
    }
    if (diagnosis->open.is_stuck) {
        tell_of_standstill(diagnosis, summary);
        return;
    }
    if (!note_doubts(diagnosis, summary)) {
        diagnosis_lack_trace(diagnosis, "the one that was taken shows no work on a device.");
        return;
    }

    struct merger merger = {
        diagnosis,
        evidence,
        summary,
        .is_blind = diagnosis->open.is_blind ||
                    samples_are_contradicted(json_get_integer(samples, "count"),
                                             json_get_number(samples, "sampled_busy_percent"),
                                             json_get_number(samples, "busy_percent")),
        .traced_busy =
            100 - percent_of(json_get_number(breakdown, "idle_ms"), json_get_number(breakdown, "total_ms")),
    };

    merge_findings(&merger);
    buffer_print(&merger.verdict, "%s",
                 merger.is_blind == diagnosis->open.is_blind
                     ? diagnosis->open.lead
                     : "A trace contradicts what the samples said of the devices.");
    tell_of_trace(&merger);
    conclude(diagnosis, merger.verdict.data, findings_to_json(&merger.findings));
    findings_clear(&merger.findings);
    buffer_clear(&merger.verdict);
}
