#include <inttypes.h>
#include <sys/param.h>

#include "core/base/clock.h"
#include "health/recording/file.h"
#include "health/state.h"

enum {
    WATCHED_HOSTS = 64, /* more would be too many polls */
    IDLE_JUDGEMENT_MS = 2500,
    DEAF_MS = 10000,
    NEXT_POLL_MS = 3500,
};

struct job_health *job_health_new(const struct job_owner *owner, int64_t now_ms)
{
    struct job_health *job = NEW(struct job_health);

    job->owner = *owner;
    job->incidents = (struct incidents){owner->target, .archive = owner->archive};
    job->former_agents = json_object();
    job_begin_attempt(job, 0, now_ms);
    return job;
}

const struct recording *job_recording(const struct job_health *job)
{
    return job->recording;
}

void job_health_free(struct job_health *job)
{
    if (!job)
        return;
    incidents_clear(&job->incidents);
    job_forget_looks(job);
    judgement_clear(&job->judgement);
    recording_release(&job->recording);
    json_decref(job->former_agents);
    free(job);
}

static void record_hotspot(const json_t *summary, struct buffer *line)
{
    const json_t *scope = json_array_get(json_object_get(summary, "scopes"), 0),
                 *op = json_array_get(json_object_get(summary, "top_ops"), 0);
    const json_t *hotspot =
        *json_get_text(scope, "name") && json_get_number(scope, "self_ms") >= json_get_number(op, "self_ms")
            ? scope
            : op;
    double all_ms = 0;

    FOREACH_ITEM(category, json_object_get(summary, "categories"))
        all_ms += json_get_number(category, "self_ms");
    buffer_print(line, "%s\t%s\t%.0f", job_field(json_get_text(hotspot, "name")).text,
                 job_field(json_get_text(hotspot, "source")).text,
                 percent_of(json_get_number(hotspot, "self_ms"), all_ms));
}

/* Of a trace's findings, the recording takes those that lie within the devices' work, which samples cannot
 * see. */
void job_on_trace(struct job_health *job, const json_t *digest, int64_t now_ms)
{
    const json_t *summary = json_object_get(digest, "summary"), *samples = json_object_get(digest, "samples");
    const json_t *breakdown = json_object_get(summary, "breakdown");
    AUTO_BUFFER struct buffer hotspot = {0};

    record_hotspot(summary, &hotspot);
    job_record(job, NULL, "trace\t%" PRId64 "\t%.0f\t%.0f\t%.0f\t%.0f\t%s", now_ms,
               json_get_number(samples, "count"), json_get_number(samples, "sampled_busy_percent"),
               json_get_number(samples, "busy_percent"),
               100 -
                   percent_of(json_get_number(breakdown, "idle_ms"), json_get_number(breakdown, "total_ms")),
               hotspot.data);
    FOREACH_ITEM(finding, json_object_get(summary, "findings")) {
        if (is_any(json_get_text(finding, "code"), WORDS("copy_bound", "collective_bound")))
            job_record(job, NULL, "found\t%s\t%.0f\t%s\t%s", json_get_text(finding, "code"),
                       json_get_number(finding, "percent"), job_field(json_get_text(finding, "source")).text,
                       job_field(json_get_text(finding, "message")).text);
    }
}

void job_review(struct job_health *job, bool is_ending_trace, int64_t now_ms)
{
    if (is_ending_trace || (job->reviewed_ms && now_ms > job->reviewed_ms + 3 * SECOND_MS) ||
        now_ms < job->catching_up_ms + SECOND_MS) {
        job->deaf_since_ms =
            now_ms < job->deaf_until_ms ? job->deaf_since_ms : MIN(job->reviewed_ms, job->judgement.heard_ms);
        job->deaf_until_ms = now_ms + DEAF_MS;
    }
    job->reviewed_ms = now_ms;
    hosts_review(job, now_ms);
    if (job->judged_facts != job->recording->fact_count ||
        (job->judgement.is_running && now_ms >= job->judged_ms + IDLE_JUDGEMENT_MS))
        job_judge(job, now_ms);
    else if (job->has_lost_saves)
        incidents_save(&job->incidents, now_ms);
    job->has_lost_saves = false;
    arrays_review(job, now_ms);
}

void job_unsave(struct job_health *job, int64_t since_ms)
{
    job->has_lost_saves = true;
    MAP_FOREACH(incident, job->incidents.first) {
        incident->saved_state = incident->told_ms >= since_ms ? incident->told_from : incident->saved_state;
        incident->is_unsaved = true;
        incident->saved_ms = 0;
    }
}

void job_set_run(struct job_health *job, const char *run, const json_t *pace)
{
    TEXT_PRINT(job->incidents.run, "%s", run);
    if (!pace)
        return;
    job_unsave(job, INT64_MAX);
    job_record(job, NULL, "earlier\t%.0f", 1000 * json_get_number(pace, "ms"));
    FOREACH_ITEM(work, json_object_get(pace, "work")) {
        job_record(job, NULL, "work\t%.0f\t%s\t%s", 1000 * json_get_number(work, "ms"),
                   job_field(json_get_text(work, "name")).text,
                   job_field(json_get_text(work, "source")).text);
    }
}

void job_print(struct job_health *job, struct buffer *out)
{
    recording_print(job->recording, out);
    job->kept_speaker = NULL;
}

const struct judgement *job_judgement(const struct job_health *job)
{
    static const struct judgement nothing = {HEALTH_UNKNOWN};

    return job ? &job->judgement : &nothing;
}

bool job_is_watched(const struct job_health *job, int64_t now_ms)
{
    const bool is_young = !job->judgement.stepped_ms && now_ms < job->recording->began_ms + MINUTE_MS;

    return job->recording->host_count <= WATCHED_HOSTS && (is_young || job->judgement.is_in_doubt);
}

const char *job_fullest_agent(const struct job_health *job)
{
    const struct trouble *growth = job_lasting_state(job, INCIDENT_MEMORY_GROWTH);
    const struct recorded_host *host = growth ? growth->host : judge_fullest_host(job->recording);

    return host ? host->agent : NULL;
}

struct stacks *job_begin_stacks(const struct job_health *job)
{
    const struct judgement *judgement = &job->judgement;
    const struct recorded_host *host = job->recording->speaking;
    const bool is_stuck =
        (double)(judgement->heard_ms - judgement->stepped_ms) > fmax(2 * SECOND_MS, 3 * judgement->step_ms);

    return stacks_new(is_stuck, host && text_equal(host->platform, "pathways"));
}

const char *job_link_trace(struct job_health *job, const char *trace, double step_ms, int64_t now_ms)
{
    const struct judgement *judgement = &job->judgement;
    AUTO_FREE char *headline =
        text_format("Steps slowed from %s to %s.", DURATION(judgement->usual_ms), DURATION(step_ms));
    json_auto_t *hosts = json_array();
    struct repeat repeat = {judgement->stepped_ms - (int64_t)step_ms - SECOND_MS, judgement->stepped_ms, 1, 0,
                            fmax(step_ms - judgement->usual_ms, 0)};
    struct trouble brief = {INCIDENT_SLOW_STEP,
                            "",
                            .is_state = true,
                            .headline = headline,
                            .explanation = "A rule has taken a trace of them.",
                            .hosts = hosts,
                            .repeats = &repeat,
                            .repeat_count = 1};
    const struct trouble *slowdown = job_lasting_state(job, INCIDENT_SLOW_STEP);
    struct incident *incident = incidents_take(&job->incidents, slowdown ? slowdown : &brief);

    TEXT_PRINT(incident->trace, "%s", trace);
    incident->is_unsaved = true;
    incidents_save(&job->incidents, now_ms);
    return incident->id;
}

/* A job that was making steps when it was last heard is taken to go on with that, until it is due again. */
static double seconds_since_step(const struct job_health *job, int64_t now_ms)
{
    const struct judgement *judgement = &job->judgement;
    const bool was_stepping =
        (double)(judgement->heard_ms - judgement->stepped_ms) < fmax(2 * judgement->step_ms, SECOND_MS);
    const bool goes_on = judgement->is_running && was_stepping && now_ms < judgement->heard_ms + NEXT_POLL_MS;

    return (double)MAX((goes_on ? judgement->heard_ms : now_ms) - judgement->stepped_ms, 0) / SECOND_MS;
}

double job_seconds_since_step(const struct job_health *job, int64_t now_ms)
{
    return job && job->judgement.is_running && job->judgement.stepped_ms ? seconds_since_step(job, now_ms)
                                                                         : -1;
}

static json_t *details_without_agent(void)
{
    return json_pack("{sn s[] sn sn s{sb s[{ss ss}]} s[] sn s[]}", "step", "time", "time_host", "memory",
                     "recorder", "on", false, "off", "part", "recorder", "reason",
                     "The recorder is part of the agent, and this target has none.", "findings",
                     "devices_busy_percent", "programs");
}

void job_describe(const struct job_health *job, bool details, int64_t now_ms, json_t *target)
{
    json_object_set_new(target, "health", json_string(health_names[job_judgement(job)->health]));
    json_object_set_new(target, "verdict",
                        json_text(job ? job->judgement.verdict
                                      : "Only the agent can tell how a job is. Run the job with it (python "
                                        "-m pathprof train.py), or take a trace."));
    if (!details)
        return;
    json_object_update_new(target, job ? json_deep_copy(job->judgement.details) : details_without_agent());
    if (job && job->judgement.stepped_ms)
        json_object_set_new(json_object_get(target, "step"), "seconds_since_last",
                            json_real(seconds_since_step(job, now_ms)));
}
