/* Who is there, which attempt each process is of, and which of its facts are new. */
#include <inttypes.h>
#include <sys/param.h>

#include "health/recording/file.h"
#include "health/state.h"

enum {
    RETURN_MS = 20000, /* for the hosts of a stored attempt */
    SAME_TIME_MS = 500,
};

#define UPGRADE                                                                                             \
    "The job's agent is of an older release, so it can be traced but sends no facts: upgrade the pathprof " \
    "package."

static bool is_present(const struct recorded_host *host)
{
    return host->presence < SEEN_CLOSING && !host->exit.at_ms;
}

static void see(struct job_health *job, const struct recorded_host *host, enum presence_seen presence,
                int64_t index, int64_t now_ms)
{
    job_record(job, host, "seen\t%" PRId64 "\t%s\t%" PRId64, now_ms, presence_names[presence], index);
}

static void give_up_on(struct job_health *job, enum presence_seen least, int64_t now_ms)
{
    for (size_t i = 0; i < job->recording->host_count; i++) {
        const struct recorded_host *host = job->recording->hosts[i];

        if (host->presence >= least && host_is_there(host))
            see(job, host,
                host->exit.at_ms  ? SEEN_LEFT
                : job->resumed_ms ? SEEN_MISSED
                                  : SEEN_HUNG_UP,
                -1, job->resumed_ms ? host->presence_ms : now_ms);
    }
    job->resumed_ms = 0;
}

void job_end_attempt(struct job_health *job, int64_t now_ms)
{
    json_object_clear(job->former_agents);
    for (size_t i = 0; i < job->recording->host_count; i++)
        if (job->recording->hosts[i]->has_enrolled && job->recording->hosts[i]->presence < SEEN_CLOSING)
            json_object_set(job->former_agents, job->recording->hosts[i]->agent, json_true());
    give_up_on(job, SEEN_STARTING, now_ms);
    job_judge(job, now_ms);
    job->owner.on_attempt(job->owner.context);
}

/* A process begins the next attempt if it started after all others had gone, or after one had failed without
 * which the others cannot go on. */
static bool begins_attempt(const struct job_health *job, int64_t began_ms)
{
    const struct recording *recording = job->recording;
    bool is_any_left = false;

    if (recording->host_count == 0 || (job->owner.is_one_run && !recording->has_enrolled))
        return false;
    if (!recording->has_enrolled && is_present(recording->hosts[0]))
        return recording->host_count == RECORDING_HOSTS;
    for (size_t i = 0; i < recording->host_count; i++) {
        const struct recorded_host *host = recording->hosts[i];
        const bool has_gone = host->presence == SEEN_CLOSING ? !job->resumed_ms : judge_failed_at(host) != 0;

        if (host->index >= 0 && has_gone && began_ms >= host->until_ms - SAME_TIME_MS)
            return true;
        is_any_left |= (is_present(host) && (host->has_enrolled || !recording->has_enrolled)) ||
                       (host->presence == SEEN_CLOSING && began_ms < host->until_ms - SAME_TIME_MS);
    }
    return !is_any_left || recording->host_count == RECORDING_HOSTS;
}

void job_resume(struct job_health *job, struct recording *recording, const json_t *incidents, int64_t now_ms)
{
    job_replace_recording(job, recording, now_ms);
    job->incidents.attempt = recording->id;
    FOREACH_ITEM(stored, incidents) {
        incidents_take_up(&job->incidents, json_string_value(json_array_get(stored, 0)),
                          json_array_get(stored, 1));
    }
    for (size_t i = 0; i < recording->host_count; i++)
        if (host_is_there(recording->hosts[i]))
            see(job, recording->hosts[i], SEEN_CLOSING, -1,
                MAX(recording->hosts[i]->until_ms, recording->hosts[0]->until_ms));
    job->resumed_ms = now_ms;
    job_judge(job, now_ms);
}

bool job_is_awaited(const struct job_health *job)
{
    return job->resumed_ms != 0;
}

bool job_has_outlived(const struct job_health *job, const char *agent)
{
    return json_object_get(job->former_agents, agent);
}

static const struct recorded_host *add_host(struct job_health *job, const struct speaker *speaker,
                                            int64_t began_ms, int64_t now_ms)
{
    if (begins_attempt(job, began_ms)) {
        job_end_attempt(job, now_ms);
        job_begin_attempt(job, MIN(began_ms, now_ms), now_ms);
    }
    if (speaker->job && *speaker->job && !*job->recording->job)
        job_record(job, NULL, "job\t%s", job_field(speaker->job).text);
    job_record(job, NULL, "host\t%s\t%s\t%" PRId64, speaker->agent, job_field(speaker->host).text, began_ms);
    job->kept_speaker = NULL;
    job->owner.on_host(job->owner.context);
    return recording_find(job->recording, speaker->agent);
}

/* Host 0 of a large job is kept whole from when it is known to be that. */
static void enrol(struct job_health *job, const struct recorded_host *host, int64_t index, int64_t now_ms)
{
    const bool was_whole = host->is_whole;
    AUTO_BUFFER struct buffer so_far = {0};

    see(job, host, SEEN_ENROLLED, index, now_ms);
    if (was_whole || !host->is_whole || job->owner.is_one_run)
        return;
    host_print(job->recording, host, &so_far);
    job_keep(job, host, so_far.data);
}

static const struct recorded_host *admit(struct job_health *job, const struct speaker *speaker,
                                         const struct facts *facts, int64_t now_ms)
{
    const struct recorded_host *host = recording_find(job->recording, speaker->agent);

    if (!host && !(host = add_host(job, speaker, now_ms - facts->age_ms, now_ms)))
        return NULL;
    if (!facts->text && !host->off[OFF_RECORDER])
        job_record(job, host, "off\trecorder\t" UPGRADE);
    job->lately_left = host->presence == SEEN_LEFT || (host->presence == SEEN_ASIDE && host->has_enrolled)
                           ? host
                       : job->lately_left == host ? NULL
                                                  : job->lately_left;
    if (speaker->is_enrolled && (host->presence != SEEN_ENROLLED || host->index != speaker->index))
        enrol(job, host, speaker->index, now_ms);
    else if (!speaker->is_enrolled && !host->has_enrolled && host->presence != SEEN_STARTING)
        see(job, host, SEEN_STARTING, -1, now_ms);
    return host;
}

/* Messages overlap, so the names and chunks that are there already are left out. So is any line that only the
 * service may write. */
static void take_facts(struct job_health *job, const struct recorded_host *host, const struct facts *facts)
{
    AUTO_BUFFER struct buffer lines = {0};
    AUTO_BUFFER struct buffer kept = {0};
    int64_t name = facts->first_name;
    bool is_chunk_new = false;

    for (const char *line = facts->text, *end; (end = strchr(line, '\n')); line = end + 1) {
        const enum line_kind kind = recording_line_kind(line);

        if (kind == LINE_CHUNK)
            is_chunk_new = strtoll(line + 1, NULL, 10) >= host->next_chunk;
        if (kind == LINE_NAME ? name++ < host->names_taken : kind == LINE_OTHER || !is_chunk_new)
            continue;
        buffer_add(&lines, line, (size_t)(end + 1 - line));
        if (host->is_whole || job->owner.is_one_run || kind == LINE_FATE)
            buffer_add(&kept, line, (size_t)(end + 1 - line));
    }
    if (kept.size > 0)
        job_keep(job, host, kept.data);
    job_add_lines(job, host, lines.data);
}

/* A service that has started from an older copy lacks chunks that the agent thinks it has. */
static bool leaves_gap(const struct recorded_host *host, const struct facts *facts)
{
    const char *chunk = text_starts(facts->text, "t\t") ? facts->text : strstr(facts->text, "\nt\t");

    return chunk && strtoll(strchr(chunk, '\t'), NULL, 10) > host->next_chunk;
}

/* What is left of the attempt before says nothing of this one, unless it goes on with its steps. */
static bool is_left_over(struct job_health *job, const struct speaker *speaker, const struct facts *facts)
{
    if (facts->text && strstr(facts->text, "\nl\t") && job->judgement.steps > 0)
        json_object_del(job->former_agents, speaker->agent);
    return job_has_outlived(job, speaker->agent);
}

json_t *job_hear(struct job_health *job, const struct speaker *speaker, const struct facts *facts,
                 int64_t now_ms)
{
    if (is_left_over(job, speaker, facts))
        return NULL;

    const struct recorded_host *known = recording_find(job->recording, speaker->agent);
    const bool is_back = job->resumed_ms && known && known->presence == SEEN_CLOSING;
    const struct recorded_host *host = admit(job, speaker, facts, now_ms);
    const size_t exceptions = host ? host->exception_count : 0;

    if (host && facts->text && facts->first_name <= host->names_taken &&
        !(is_back && leaves_gap(host, facts)))
        take_facts(job, host, facts);
    /* A host with more to tell would be judged by its past. But a crash is stored before it is answered. */
    if (facts->more || is_back)
        job->catching_up_ms = now_ms;
    if (host &&
        (judge_failed_at(host) ? !job->judgement.has_failed && host->has_enrolled
                               : host->exception_count > exceptions && host->is_whole) &&
        job->judged_facts != job->recording->fact_count)
        job_judge(job, now_ms);
    else if (!facts->more && !is_back)
        job_judge_if_small(job, now_ms);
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

    if (!host || (!host_is_there(host) && presence != SEEN_MOVED))
        return;
    presence = host == job->lately_left ? SEEN_LEFT : presence;
    /* It makes way for another of the job's processes, which is the one that computes. */
    if (presence == SEEN_LEFT && !host->exit.at_ms && !host->off[OFF_RECORDER] && host->sample_count > 0 &&
        host->exception_count == 0)
        presence = SEEN_ASIDE;
    see(job, host, presence, -1, now_ms);
    job_judge_if_small(job, now_ms);
}

static bool is_anyone_awaited(const struct recording *recording)
{
    for (size_t i = 0; i < recording->host_count; i++)
        if (recording->hosts[i]->presence == SEEN_CLOSING)
            return true;
    return false;
}

void hosts_review(struct job_health *job, int64_t now_ms)
{
    if (!job->resumed_ms || (now_ms < job->resumed_ms + RETURN_MS && is_anyone_awaited(job->recording)))
        return;
    give_up_on(job, SEEN_CLOSING, now_ms);
    job->judged_facts = 0;
}
