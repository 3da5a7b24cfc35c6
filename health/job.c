#include <inttypes.h>
#include <sys/param.h>

#include "core/base/clock.h"
#include "health/state.h"

enum {
    FEW_HOSTS = 8,      /* a job with no more is judged at each message, and any other once a second */
    WATCHED_HOSTS = 64, /* more would be too many polls */
    IDLE_JUDGEMENT_MS = 2500,
    DEAF_MS = 10000,
    NEXT_POLL_MS = 3500,
};

#define UPGRADE                                                                                             \
    "The job's agent is of an older release, so it can be traced but sends no facts: upgrade the pathprof " \
    "package."

struct words job_field(const char *text)
{
    struct words field = words_of("%s", text ? text : "");

    for (char *at = field.text; (at = strpbrk(at, "\t\n"));)
        *at = ' ';
    return field;
}

static void add_lines(struct job_health *job, const struct recorded_host *host, struct buffer *lines)
{
    char from[32];

    if (lines->size == 0)
        return;
    if (host && host != job->recording->speaking) {
        TEXT_PRINT(from, "from\t%" PRId64 "\n", host->number);
        job->owner.on_lines(job->owner.context, from);
        recording_add(job->recording, from);
    }
    job->owner.on_lines(job->owner.context, lines->data);
    recording_add(job->recording, lines->data);
}

void job_record(struct job_health *job, const struct recorded_host *host, const char *format, ...)
{
    AUTO_BUFFER struct buffer line = {0};
    va_list arguments;

    va_start(arguments, format);
    buffer_vprint(&line, format, arguments);
    va_end(arguments);
    buffer_add(&line, "\n", 1);
    add_lines(job, host, &line);
}

/* Hosts only seem silent to a service that has itself stood still. */
static void judge(struct job_health *job, int64_t now_ms)
{
    judgement_clear(&job->judgement);
    job->judgement =
        judge_health(job->recording, now_ms < job->deaf_until_ms ? MIN(now_ms, job->deaf_since_ms) : now_ms);
    job->judged_facts = job->recording->fact_count;
    job->judged_ms = now_ms;
    incidents_follow(&job->incidents, &job->judgement, now_ms);
    job->owner.on_judgement(job->owner.context);
}

static void judge_if_small(struct job_health *job, int64_t now_ms)
{
    if (job->recording->host_count <= FEW_HOSTS && job->judged_facts != job->recording->fact_count)
        judge(job, now_ms);
}

static void begin_recording(struct job_health *job, int64_t now_ms)
{
    char id[TRACE_ID_SIZE];

    incidents_close(&job->incidents);
    arrays_forget(job);
    judgement_clear(&job->judgement);
    recording_release(&job->recording);
    job->recording = recording_new();
    job->lately_left = NULL;
    trace_make_id(id, now_ms);
    text_replace(&job->run, id);
    job->incidents.run = job->run;
    job_record(job, NULL, "run\t%s\t%s\t%" PRId64, id, job->owner.target, job->owner.stall_after_ms);
    job->judgement = judge_health(job->recording, now_ms);
    job->judged_facts = job->recording->fact_count;
}

struct job_health *job_health_new(const struct job_owner *owner, int64_t now_ms)
{
    struct job_health *job = NEW(struct job_health);

    job->owner = *owner;
    job->incidents = (struct incidents){owner->target, NULL, owner->archive};
    begin_recording(job, now_ms);
    return job;
}

static void discard(void *context, const char *cause, json_t *document, bool is_new)
{
    (void)context, (void)cause, (void)document, (void)is_new;
}

void job_health_free(struct job_health *job)
{
    if (!job)
        return;
    job->incidents.archive.save = discard;
    incidents_close(&job->incidents);
    arrays_forget(job);
    judgement_clear(&job->judgement);
    recording_release(&job->recording);
    free(job->run);
    free(job);
}

static bool is_present(const struct recorded_host *host)
{
    return host->presence < SEEN_CLOSING && !host->exit.at_ms;
}

static void see(struct job_health *job, const struct recorded_host *host, enum presence_seen presence,
                int64_t index, int64_t now_ms)
{
    job_record(job, host, "seen\t%" PRId64 "\t%s\t%" PRId64, now_ms, presence_names[presence], index);
}

/* A process that comes when no other is left begins the next run, and those that have just hung up were
 * killed. */
static void make_room(struct job_health *job, int64_t now_ms)
{
    const struct recording *recording = job->recording;

    for (size_t i = recording->host_count; i-- > 0 && recording->host_count < RECORDING_HOSTS;)
        if (is_present(recording->hosts[i]) || job->owner.is_one_run)
            return;
    if (recording->host_count == 0)
        return;
    for (size_t i = 0; i < recording->host_count; i++)
        if (recording->hosts[i]->presence == SEEN_CLOSING)
            see(job, recording->hosts[i], SEEN_HUNG_UP, -1, now_ms);
    judge(job, now_ms);
    begin_recording(job, now_ms);
}

static const struct recorded_host *admit(struct job_health *job, const struct speaker *speaker,
                                         const struct facts *facts, int64_t now_ms)
{
    const struct recorded_host *host = recording_find(job->recording, speaker->agent);

    if (!host) {
        make_room(job, now_ms);
        job_record(job, NULL, "host\t%s\t%s\t%" PRId64, speaker->agent, job_field(speaker->host).text,
                   now_ms - facts->age_ms);
        host = recording_find(job->recording, speaker->agent);
    }
    if (!host)
        return NULL;
    if (!facts->text && !host->off[OFF_RECORDER])
        job_record(job, host, "off\trecorder\t" UPGRADE);
    job->lately_left = host->presence == SEEN_LEFT || (host->presence == SEEN_ASIDE && host->has_enrolled)
                           ? host
                       : job->lately_left == host ? NULL
                                                  : job->lately_left;
    if (speaker->run && !text_equal(job->run, speaker->run)) {
        text_replace(&job->run, speaker->run);
        job->incidents.run = job->run;
    }
    if (speaker->run ? host->presence != SEEN_ENROLLED || host->index != speaker->index
                     : !host->has_enrolled && host->presence != SEEN_STARTING)
        see(job, host, speaker->run ? SEEN_ENROLLED : SEEN_STARTING, speaker->index, now_ms);
    return host;
}

/* Messages overlap, so the names and chunks that are there already are left out. So is any line that only the
 * service may write. */
static void take_facts(struct job_health *job, const struct recorded_host *host, const struct facts *facts)
{
    AUTO_BUFFER struct buffer lines = {0};
    int64_t name = facts->first_name;
    bool is_chunk_new = false;

    for (const char *line = facts->text, *end; (end = strchr(line, '\n')); line = end + 1) {
        const enum line_kind kind = recording_line_kind(line);

        if (kind == LINE_CHUNK)
            is_chunk_new = strtoll(line + 1, NULL, 10) >= host->next_chunk;
        if (kind == LINE_NAME ? name++ >= host->names_taken : kind != LINE_OTHER && is_chunk_new)
            buffer_add(&lines, line, (size_t)(end + 1 - line));
    }
    add_lines(job, host, &lines);
}

json_t *job_hear(struct job_health *job, const struct speaker *speaker, const struct facts *facts,
                 int64_t now_ms)
{
    const struct recorded_host *host = admit(job, speaker, facts, now_ms);

    if (host && facts->text && facts->first_name <= host->names_taken)
        take_facts(job, host, facts);
    /* A host with more to tell would be judged by its past. */
    if (facts->more)
        job->catching_up_ms = now_ms;
    else
        judge_if_small(job, now_ms);
    if (!host || !facts->text)
        return NULL;

    const size_t step = judge_step_program(host);

    return json_pack("{sI sI so}", "names", (json_int_t)host->names_taken, "chunks",
                     (json_int_t)host->next_chunk, "step",
                     step ? json_integer((json_int_t)step) : json_null());
}

void job_on_absence(struct job_health *job, const char *agent, enum presence_seen presence, int64_t now_ms)
{
    const struct recorded_host *host = recording_find(job->recording, agent);

    if (!host || !host_is_there(host))
        return;
    presence = host == job->lately_left ? SEEN_LEFT : presence;
    /* It makes way for another of the job's processes, which is the one that computes. */
    if (presence == SEEN_LEFT && !host->exit.at_ms && !host->off[OFF_RECORDER] && host->sample_count > 0 &&
        host->exception_count == 0)
        presence = SEEN_ASIDE;
    see(job, host, presence, -1, now_ms);
    judge_if_small(job, now_ms);
}

static void record_hotspot(const json_t *summary, struct buffer *line)
{
    const json_t *scope = json_array_get(json_object_get(summary, "scopes"), 0),
                 *op = json_array_get(json_object_get(summary, "top_ops"), 0);
    const json_t *hotspot = *json_get_text(scope, "name") &&
                                    json_get_number(scope, "self_ms") >= json_get_number(op, "self_ms")
                                ? scope
                                : op,
                 *category;
    double all_ms = 0;
    size_t index;

    json_array_foreach(json_object_get(summary, "categories"), index, category)
        all_ms += json_get_number(category, "self_ms");
    buffer_print(line, "%s\t%s\t%.0f", job_field(json_get_text(hotspot, "name")).text,
                 job_field(json_get_text(hotspot, "source")).text,
                 percent_of(json_get_number(hotspot, "self_ms"), all_ms));
}

/* Of a trace's findings, the recording takes those that lie within the devices' work, which samples cannot
 * see. */
void job_on_trace(struct job_health *job, const json_t *digest, int64_t now_ms)
{
    const json_t *summary = json_object_get(digest, "summary"), *samples = json_object_get(digest, "samples"),
                 *finding;
    const json_t *breakdown = json_object_get(summary, "breakdown");
    AUTO_BUFFER struct buffer hotspot = {0};
    size_t index;

    record_hotspot(summary, &hotspot);
    job_record(job, NULL, "trace\t%" PRId64 "\t%.0f\t%.0f\t%.0f\t%.0f\t%s", now_ms,
               json_get_number(samples, "count"), json_get_number(samples, "sampled_busy_percent"),
               json_get_number(samples, "busy_percent"),
               100 -
                   percent_of(json_get_number(breakdown, "idle_ms"), json_get_number(breakdown, "total_ms")),
               hotspot.data);
    json_array_foreach(json_object_get(summary, "findings"), index, finding) {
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
    if (job->judged_facts != job->recording->fact_count ||
        (job->judgement.is_running && now_ms >= job->judged_ms + IDLE_JUDGEMENT_MS))
        judge(job, now_ms);
    else if (job->has_lost_saves)
        incidents_save(&job->incidents, now_ms);
    job->has_lost_saves = false;
    arrays_review(job, now_ms);
}

void job_unsave(struct job_health *job)
{
    job->has_lost_saves = true;
    MAP_FOREACH(incident, job->incidents.first) {
        incident->unsaved = true;
        incident->saved_ms = 0;
    }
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
    const struct recorded_host *host = judge_fullest_host(job->recording);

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
                            "slowdown\t",
                            .is_state = true,
                            .headline = headline,
                            .explanation = "A rule has taken a trace of them.",
                            .hosts = hosts,
                            .repeats = &repeat,
                            .repeat_count = 1};
    const struct trouble *trouble = &brief;

    for (size_t i = 0; i < judgement->trouble_count; i++)
        if (judgement->troubles[i].kind == INCIDENT_SLOW_STEP && judgement->troubles[i].is_state &&
            judgement->troubles[i].lasts)
            trouble = &judgement->troubles[i];

    struct incident *incident = incidents_take(&job->incidents, trouble);

    TEXT_PRINT(incident->trace, "%s", trace);
    incident->unsaved = true;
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
