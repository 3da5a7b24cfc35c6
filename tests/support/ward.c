#include "tests/support/ward.h"

#include <inttypes.h>
#include <sys/param.h>

#include "core/base/clock.h"
#include "core/base/text.h"
#include "health/runs/runs.h"
#include "tests/support/random.h"

static const char names[] = "file\t1\tu\t\t/app/train.py\n"
                            "at\t1\t0\t1\t100\t0\t<module>\n"
                            "at\t2\t1\t1\t80\t68\ttrain\n"
                            "at\t3\t2\t1\t42\t0\tload_batch\n"
                            "at\t4\t1\t1\t85\t68\ttrain\n"
                            "at\t5\t1\t1\t90\t68\ttrain\n"
                            "at\t6\t1\t1\t95\t68\ttrain\n"
                            "at\t7\t6\t1\t60\t0\tsave\n"
                            "at\t8\t1\t1\t70\t68\ttrain\n"
                            "at\t9\t1\t1\t97\t68\ttrain\n"
                            "at\t10\t9\t1\t50\t0\tevaluate\n"
                            "at\t11\t0\t1\t98\t0\t<module>\n"
                            "at\t12\t11\t1\t12\t0\tfetch_config\n"
                            "at\t13\t0\t1\t99\t0\t<module>\n"
                            "at\t14\t0\t1\t101\t0\t<module>\n"
                            "at\t15\t14\t1\t65\t0\tupload\n"
                            "at\t16\t0\t1\t18\t0\tread\n"
                            "do\t21\t3\thost\t\n"
                            "do\t22\t3\thost\tsleep\n"
                            "do\t23\t3\tgc\t\n"
                            "do\t24\t3\tgil\t\n"
                            "do\t25\t4\tdispatch\t\n"
                            "do\t26\t4\tcompile\ttrain_step\n"
                            "do\t27\t5\tdevice\t\n"
                            "do\t28\t7\thost\t\n"
                            "do\t29\t8\twait\t\n"
                            "do\t30\t10\tdevice\t\n"
                            "do\t31\t12\thost\t\n"
                            "do\t32\t13\tjoin\t\n"
                            "do\t33\t15\thost\t\n"
                            "do\t34\t16\thost\t\n"
                            "set\thost_limit_bytes\t8000000000\n";

enum {
    STEP_PROGRAM = 4,
    EVALUATION_PROGRAM,
};

static void save(void *context, const char *cause, json_t *document, const char *event, bool is_new)
{
    struct ward *ward = context;

    if (is_new == (json_object_get(ward->incidents, json_get_text(document, "id")) != NULL))
        abort();
    json_object_set(ward->incidents, json_get_text(document, "id"), document);
    if (event)
        buffer_print(&ward->events, "%s ", event);
    json_object_set(ward->causes, cause, json_object_get(document, "id"));
}

static json_t *recall(void *context, const char *cause)
{
    const struct ward *ward = context;

    return json_get_ref(ward->incidents, json_get_text(ward->causes, cause));
}

static void ask_arrays(void *context, const char *agent)
{
    (void)agent;
    ((struct ward *)context)->wants_arrays = true;
}

static void keep_lines(void *context, const char *lines)
{
    struct ward *ward = context;

    ward->recording.size = text_starts(lines, "run\t") ? 0 : ward->recording.size;
    buffer_add(&ward->recording, lines, strlen(lines));
}

static void end_attempt(void *context)
{
    struct ward *ward = context;

    json_array_append_new(ward->attempts, judge_attempt(job_recording(ward->job), ward->now_ms));
}

static void ignore(void *context)
{
    (void)context;
}

void ward_restart(struct ward *ward)
{
    ward->steps = ward->told_steps = ward->evaluations = ward->worked_ms = ward->busy_ms = 0;
    ward->sampled_ms = ward->polled_ms = ward->due_ms = ward->now_ms;
    ward->is_waiting = false;
    for (size_t i = 0; i < ward->host_count; i++) {
        struct patient *host = &ward->hosts[i];

        buffer_clear(&host->lines);
        *host = (struct patient){.began_ms = ward->now_ms, .told_ms = ward->now_ms, .host_bytes = 1000000000};
        TEXT_PRINT(host->name, "w%zu", i);
        TEXT_PRINT(host->agent, "%" PRId64 "-%zu", ward->now_ms, i);
        buffer_print(&host->lines, "%s", names);
    }
}

void ward_open(struct ward *ward, size_t host_count, int64_t device_ms)
{
    *ward = (struct ward){0,
                          device_ms,
                          SECOND_MS,
                          LOADING,
                          -1,
                          .now_ms = INT64_C(1800000000000),
                          .incidents = json_object(),
                          .host_count = host_count,
                          .causes = json_object(),
                          .seed = 1,
                          .attempts = json_array()};
    ward->job = job_health_new(&(struct job_owner){"default",
                                                   MINUTE_MS,
                                                   false,
                                                   {save, recall, ward},
                                                   ask_arrays,
                                                   keep_lines,
                                                   ignore,
                                                   end_attempt,
                                                   ignore,
                                                   ward},
                               ward->now_ms);
    ward_restart(ward);
}

void ward_close(struct ward *ward)
{
    job_health_free(ward->job);
    json_decref(ward->incidents);
    json_decref(ward->causes);
    buffer_clear(&ward->recording);
    buffer_clear(&ward->events);
    json_decref(ward->attempts);
    for (size_t i = 0; i < ward->host_count; i++)
        buffer_clear(&ward->hosts[i].lines);
}

int64_t ward_age_ms(const struct ward *ward)
{
    return ward->now_ms - ward->hosts[0].began_ms;
}

void ward_tell(struct ward *ward, size_t host, const char *format, ...)
{
    struct buffer *lines = &ward->hosts[host].lines;
    const size_t from = lines->size;
    va_list arguments;

    va_start(arguments, format);
    buffer_vprint(lines, format, arguments);
    va_end(arguments);
    for (char *at = lines->data + from; *at; at++)
        *at = (char)(*at == ' ' ? '\t' : *at == '~' ? ' ' : *at);
    buffer_add(lines, "\n", 1);
}

/* The job */

static int64_t *done_at(struct ward *ward, int64_t steps_ago)
{
    return &ward->done_ms[(ward->steps + WARD_QUEUE - steps_ago) % WARD_QUEUE];
}

static bool has_work(struct ward *ward)
{
    return ward->now_ms < *done_at(ward, 1) || ward->held == WAITING || ward->held == EVALUATING;
}

/* Returns where the loop spends this ms. */
static enum spot advance(struct ward *ward)
{
    if (ward->held)
        return ward->is_waiting && ward->now_ms < *done_at(ward, 1) ? WAITING : ward->held;
    if (ward->is_waiting && has_work(ward))
        return WAITING;
    ward->is_waiting = false;
    if (ward->worked_ms++ < ward->own_ms)
        return ward->place;
    if (ward->now_ms < *done_at(ward, WARD_QUEUE))
        return LAUNCHING;
    *done_at(ward, 0) = MAX(ward->now_ms, *done_at(ward, 1)) + ward->device_ms;
    ward->steps++;
    ward->launched_ms = ward->now_ms;
    ward->worked_ms = 0;
    ward->is_waiting = !ward->runs_ahead;
    return ward->is_waiting ? WAITING : LAUNCHING;
}

/* Its recorders */

static void tell_of_launches(struct ward *ward, size_t host, enum spot spot)
{
    const int64_t age_ms = ward_age_ms(ward), ago_ms = ward->now_ms - ward->launched_ms;

    if (ward->steps > 0 && ward->told_steps == 0)
        ward_tell(
            ward, host, "set platform %s\noff devices %s\nprogram 4 jit train_step %" PRId64 " 4 999 9 1",
            ward->is_blind ? "pathways" : "tpu", ward->is_blind ? "It~could~block." : "", age_ms - ago_ms);
    if (ward->steps > ward->told_steps)
        ward_tell(ward, host, "l 4 %" PRId64 " %" PRId64, ward->steps, ago_ms);
    if (spot == EVALUATING && ward->evaluations == 1)
        ward_tell(ward, host, "program 5 jit eval_step %" PRId64 " 10 4 1 0", age_ms);
    if (spot == EVALUATING)
        ward_tell(ward, host, "l 5 %" PRId64 " 0", ward->evaluations);
}

static void sample(struct ward *ward, enum spot loops)
{
    const int64_t ms = ward->now_ms - ward->sampled_ms;

    ward->evaluations += loops == EVALUATING;
    for (size_t i = 0; i < ward->host_count; i++) {
        const bool waits = ward->odd >= 0 && i != (size_t)ward->odd && loops != LAUNCHING;
        const enum spot spot = !waits ? loops : loops == STARTING ? JOINING : WAITING;
        const bool is_busy = has_work(ward) || spot == WAITING;
        const int running = spot == EVALUATING ? EVALUATION_PROGRAM : STEP_PROGRAM;

        ward_tell(ward, i, "s %" PRId64 " %d %d %d 0 0 %d", ms, spot,
                  ward->is_blind ? DEVICES_UNKNOWN : DEVICES_IDLE + is_busy, is_busy * running,
                  ward->is_traced);
        tell_of_launches(ward, i, spot);
        if (ward->sighting && !is_busy)
            ward_tell(ward, i, "o %s", ward->sighting);
    }
    ward->told_steps = ward->steps;
    ward->sampled_ms = ward->now_ms;
    ward->due_ms = ward->now_ms + 50 + (int64_t)random_below(&ward->seed, 101);
}

static void send_facts(struct ward *ward, size_t index)
{
    struct patient *host = &ward->hosts[index];
    const int64_t ms = ward->sampled_ms - host->told_ms;

    host->host_bytes += host->growth * ms / SECOND_MS;
    ward_tell(ward, index, "g 0 %" PRId64 " %" PRId64 " %" PRId64 " %" PRId64 " 0 0", host->host_bytes / 1000,
              ms / 10, ward->is_crowded ? 4 * ms : ms / 10, ward->is_crowded ? 0 : 4 * ms);

    AUTO_FREE char *text = text_format("t\t%" PRId64 "\t%" PRId64 "\n%s", host->chunks++,
                                       host->told_ms - host->began_ms, host->lines.data);
    const struct speaker speaker = {host->agent, host->name, true, (int64_t)index};
    struct facts facts = {"", ward->now_ms - host->began_ms};
    json_auto_t *had = job_hear(ward->job, &speaker, &facts, ward->now_ms);

    facts = (struct facts){text, facts.age_ms, json_get_integer(had, "names")};
    json_decref(job_hear(ward->job, &speaker, &facts, ward->now_ms));
    host->told_ms = ward->sampled_ms;
    host->lines.size = 0;
}

void ward_poll(struct ward *ward)
{
    for (size_t i = 0; i < ward->host_count; i++)
        if (!ward->hosts[i].is_silent && !ward->hosts[i].is_gone)
            send_facts(ward, i);
    ward->polled_ms = ward->now_ms;
}

void ward_pass(struct ward *ward, double seconds)
{
    for (const int64_t end_ms = ward->now_ms + (int64_t)(seconds * SECOND_MS); ward->now_ms < end_ms;) {
        const enum spot spot = advance(ward);

        ward->busy_ms += has_work(ward);
        if (ward->now_ms >= ward->due_ms)
            sample(ward, spot);
        if (ward->now_ms >= ward->polled_ms + ward->poll_ms)
            ward_poll(ward);
        if (++ward->now_ms % SECOND_MS == 0 && ward->poll_ms <= 3 * SECOND_MS)
            job_review(ward->job, false, ward->now_ms);
    }
}

void ward_pass_steps(struct ward *ward, int64_t steps)
{
    for (const int64_t until = ward->steps + steps; ward->steps < until;)
        ward_pass(ward, 0.001);
}

void ward_hold(struct ward *ward, enum spot spot, double seconds)
{
    ward->held = spot;
    ward_pass(ward, seconds);
    ward->held = NOWHERE;
}

void ward_lose(struct ward *ward, size_t host, enum presence_seen presence)
{
    ward->hosts[host].is_gone = true;
    job_on_absence(ward->job, ward->hosts[host].agent, presence, ward->now_ms);
}

json_t *ward_account(const struct ward *ward)
{
    AUTO_RECORDING struct recording *recording = recording_new();
    AUTO_FREE char *lines = text_copy(ward->recording.data);

    recording_add(recording, lines);

    json_auto_t *attempts = json_copy(ward->attempts);

    json_array_append_new(attempts, judge_attempt(recording, ward->sampled_ms));
    return run_join(attempts);
}
