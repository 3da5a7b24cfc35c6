/* An agent's message is refused clearly, or has all that the engine relies on. */
#include "api/agent_message.h"
#include "api/parse.h"
#include "tests/fuzz/fuzz.h"

static void require_identity(const struct agent_identity *from)
{
    REQUIRE(text_is_name(from->agent) && text_is_name(from->target) && from->backend);
    REQUIRE(*from->run && *from->host && !text_has_control(from->host) && from->index >= 0 &&
            from->count > 0);
}

static void check_report(const json_t *body, json_t *held)
{
    struct agent_report report = {0};
    struct error error = {0};
    struct job_trace job;

    if (agent_read_report(body, held, &report, &job, &error) < 0) {
        require_clear(&error);
        return;
    }
    require_identity(&report.from);
    REQUIRE(trace_is_id(report.trace) && (report.state == TRACE_FAILED) == (report.error.code != ERROR_NONE));
    REQUIRE(!report.job || *report.job->log_dir);
    if (report.error.code)
        require_clear(&report.error);
}

static void check_answer(json_t *body, json_t *held)
{
    struct agent_answer answer = {0};
    struct error error = {0};

    if (agent_read_answer(body, held, &answer, &error) < 0) {
        require_clear(&error);
    } else if (answer.kind == QUESTION_STACKS) {
        json_auto_t *document = stacks_of_host("h", &answer.threads, false);
        AUTO_FREE char *text = stacks_to_text(document);

        require_storable(document);
        REQUIRE(!strpbrk(text, "\x1b\r") && text_mend(text));
    }
    free(answer.threads.all);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = text_copy_n((const char *)data, size);
    json_auto_t *body = NULL, *held = json_array();
    struct error error = {0};
    struct agent_poll poll;

    if (body_parse(text, size, &body, &error) < 0)
        return 0;
    if (agent_read_poll(body, held, &poll, &error) < 0)
        require_clear(&error);
    else
        require_identity(&poll.from);
    check_answer(body, held);
    check_report(body, held);
    require_storable(held);
    return 0;
}
