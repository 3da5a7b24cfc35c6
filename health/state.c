/* The two ways in which a job's state moves on: lines go into its recording, and the judge reads that. */
#include "health/state.h"

#include <inttypes.h>
#include <sys/param.h>

#define FEW_HOSTS 8 /* a job with no more is judged at each message, and any other once a second */

struct words job_field(const char *text)
{
    struct words field = words_of("%s", text ? text : "");

    for (char *at = field.text; (at = strpbrk(at, "\t\n"));)
        *at = ' ';
    return field;
}

void job_keep(struct job_health *job, const struct recorded_host *host, const char *lines)
{
    AUTO_FREE char *with_speaker =
        host && host != job->kept_speaker ? text_format("from\t%" PRId64 "\n%s", host->number, lines) : NULL;

    job->kept_speaker = host ? host : job->kept_speaker;
    job->owner.on_lines(job->owner.context, with_speaker ? with_speaker : lines);
}

void job_add_lines(struct job_health *job, const struct recorded_host *host, char *lines)
{
    if (host)
        job->recording->speaking = job->recording->hosts[host->number];
    recording_add(job->recording, lines);
}

void job_record(struct job_health *job, const struct recorded_host *host, const char *format, ...)
{
    AUTO_BUFFER struct buffer line = {0};
    va_list arguments;

    va_start(arguments, format);
    buffer_vprint(&line, format, arguments);
    va_end(arguments);
    buffer_add(&line, "\n", 1);
    job_keep(job, host, line.data);
    job_add_lines(job, host, line.data);
}

/* Hosts only seem silent to a service that has itself stood still, or is still catching up with them. */
static int64_t time_to_judge_at(const struct job_health *job, int64_t now_ms)
{
    if (now_ms <= job->catching_up_ms)
        return 0;
    return now_ms < job->deaf_until_ms ? MIN(now_ms, job->deaf_since_ms) : now_ms;
}

/* Until the hosts of a stored attempt are back, nothing is known of the troubles that it was in. */
static void follow_troubles(struct job_health *job, int64_t now_ms)
{
    if (!job->resumed_ms || job->judgement.has_failed) {
        incidents_follow(&job->incidents, &job->judgement, now_ms);
        return;
    }
    for (size_t i = 0; i < job->judgement.trouble_count; i++)
        if (job->judgement.troubles[i].kind == INCIDENT_CRASH)
            incidents_take(&job->incidents, &job->judgement.troubles[i]);
    incidents_save(&job->incidents, now_ms);
}

void job_judge(struct job_health *job, int64_t now_ms)
{
    judgement_clear(&job->judgement);
    job->judgement = judge_health(job->recording, time_to_judge_at(job, now_ms));
    job->judged_facts = job->recording->fact_count;
    job->judged_ms = now_ms;
    follow_troubles(job, now_ms);
    job->owner.on_judgement(job->owner.context);
}

void job_judge_if_small(struct job_health *job, int64_t now_ms)
{
    if (job->recording->host_count <= FEW_HOSTS && job->judged_facts != job->recording->fact_count)
        job_judge(job, now_ms);
}

const struct trouble *job_lasting_state(const struct job_health *job, enum incident_kind kind)
{
    for (size_t i = job->judgement.trouble_count; i-- > 0;) {
        const struct trouble *trouble = &job->judgement.troubles[i];

        if (trouble->kind == kind && trouble->is_state && trouble->lasts)
            return trouble;
    }
    return NULL;
}

void job_forget_looks(struct job_health *job)
{
    json_decref(job->looks.bytes_by_line);
    job->looks = (struct looks){0};
}

void job_replace_recording(struct job_health *job, struct recording *recording, int64_t now_ms)
{
    incidents_close(&job->incidents);
    job_forget_looks(job);
    judgement_clear(&job->judgement);
    recording_release(&job->recording);
    job->recording = recording;
    job->lately_left = job->kept_speaker = NULL;
    job->judgement = judge_health(recording, now_ms);
    job->judged_facts = recording->fact_count;
    job->resumed_ms = 0;
}

void job_begin_attempt(struct job_health *job, int64_t not_before_ms, int64_t now_ms)
{
    job_replace_recording(job, recording_new(), now_ms);
    trace_make_id(job->incidents.run, now_ms);
    job_record(job, NULL, "run\t%s\t%s\t%" PRId64 "\t%" PRId64, job->incidents.run, job->owner.target,
               job->owner.stall_after_ms, not_before_ms);
    job->incidents.attempt = job->recording->id;
    job->judged_facts = job->recording->fact_count;
}
