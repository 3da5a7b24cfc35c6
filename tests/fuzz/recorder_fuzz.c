/* Whatever recorders send, a job's health comes through it, and all that it says can be stored and shown.
 * Each line of the input is one message of a job of two hosts, a few seconds after the last. */
#include "api/agent_message.h"
#include "api/body.h"
#include "api/record_message.h"
#include "core/base/clock.h"
#include "tests/fuzz/fuzz.h"

enum {
    HOSTS = 2
};

static void require_shown(json_t *document)
{
    REQUIRE(document && *json_get_text(document, "verdict") &&
            !text_has_control(json_get_text(document, "verdict")));
    require_storable(document);
}

static void save(void *context, const char *cause, json_t *document, bool is_new)
{
    (void)context, (void)cause, (void)is_new;
    require_shown(document);
}

static json_t *recall(void *context, const char *cause)
{
    (void)context, (void)cause;
    return NULL;
}

static void ask_stacks(void *context)
{
    (void)context;
}

static void ask_arrays(void *context, const char *agent)
{
    (void)context, (void)agent;
}

static void take_stacks(struct job_health *job, const struct threads *threads)
{
    struct stacks *stacks = job_begin_stacks(job);

    stacks_add(stacks, "a", 0, threads);
    stacks_add(stacks, "b", 1,
               &(struct threads){threads->count / 2, threads->all + (threads->count + 1) / 2});
    job_on_stacks(job, stacks);

    json_auto_t *document = stacks_to_json(stacks, false);
    AUTO_FREE char *text = stacks_to_text(document);

    require_shown(document);
    REQUIRE(!strchr(text, '\x1b') && !strchr(text, '\r') && text_mend(text));
    stacks_free(stacks);
}

static void take_answer(struct job_health *job, struct host_health *host, json_t *body, json_t *held)
{
    struct agent_answer answer = {0};
    struct error error = {0};

    if (agent_read_answer(body, held, &answer, &error) < 0) {
        require_clear(&error);
    } else if (answer.kind == QUESTION_STACKS) {
        take_stacks(job, &answer.threads);
    } else if (answer.kind == QUESTION_ARRAYS) {
        json_auto_t *document = host_on_arrays(host, &answer.arrays);

        require_shown(document);
    }
    free(answer.threads.all);
}

static void take_poll(struct host_health **host, json_t *body, json_t *held)
{
    struct agent_poll poll;
    struct error error = {0};

    if (agent_read_poll(body, held, &poll, &error) < 0) {
        require_clear(&error);
        return;
    }
    host_on_poll(*host, poll.recorder, poll.from.index);
    if (poll.record)
        host_on_record(*host, poll.record);
    host_on_step_times(*host, poll.steps_ms, 100);
    record_free(poll.record);
    if (poll.leaving)
        host_depart(TAKE(*host), (enum departure)(poll.from.count % 3));
}

static void take_line(struct job_health *job, struct host_health **hosts, const char *line)
{
    json_auto_t *body = NULL, *held = json_array();
    json_auto_t *identity =
        json_pack("{ss ss ss ss ss}", "agent", "a", "target", "t", "run", "r", "host", "h", "backend", "jax");
    struct error error = {0};

    if (body_parse(line, strlen(line), &body, &error) < 0)
        return;

    const int64_t index = json_get_integer(body, "index") & 1;

    json_object_update_missing(body, identity);
    if (!hosts[index])
        hosts[index] = job_join(job, &(struct newcomer){index ? "b" : "a", "r", index ? "b" : "a", index});
    if (json_object_get(body, "what"))
        take_answer(job, hosts[index], body, held);
    else
        take_poll(&hosts[index], body, held);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = text_copy_n((const char *)data, size);
    struct job_health *job =
        job_health_new(&(struct job_owner){"t", 1000, {save, recall}, ask_stacks, ask_arrays});
    struct host_health *hosts[HOSTS] = {0};
    int64_t now_ms = INT64_C(1800000000000);

    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        json_auto_t *target = json_object();

        clock_inject(now_ms += 3 * SECOND_MS);
        take_line(job, hosts, line);
        job_review(job, JOB_UNTRACED);
        job_save(job);
        job_describe(job, true, target);
        require_shown(target);
    }
    job_health_free(job);
    return 0;
}
