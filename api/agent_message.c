#include "api/agent_message.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "core/base/clock.h"
#include "core/base/fields.h"
#include "core/base/text.h"
#include "core/model/location.h"

enum {
    NAME_BYTES = 256
};

#define LATEST_TIME_MS INT64_C(253402300799999) /* the end of the year 9999 */

static const struct field identity_fields[] = {
    {FIELD(struct agent_identity, agent), FIELD_NAME, .required = true},
    {FIELD(struct agent_identity, target), FIELD_NAME, .required = true},
    {FIELD(struct agent_identity, run), FIELD_TEXT, .max = NAME_BYTES, .required = true},
    {FIELD(struct agent_identity, host), FIELD_TEXT, .max = NAME_BYTES, .required = true},
    {FIELD(struct agent_identity, backend), FIELD_NAME, .required = true},
    {FIELD(struct agent_identity, index), FIELD_INTEGER, 0, INT32_MAX},
    {FIELD(struct agent_identity, count), FIELD_INTEGER, 1, INT32_MAX, 1},
    {FIELD(struct agent_identity, job_name), FIELD_TEXT, .max = NAME_BYTES},
    {FIELD(struct agent_identity, family), FIELD_TEXT, .max = NAME_BYTES},
    {0},
};

static const struct field starter_fields[] = {
    {FIELD(struct agent_identity, agent), FIELD_NAME, .required = true},
    {FIELD(struct agent_identity, target), FIELD_NAME, .required = true},
    {FIELD(struct agent_identity, host), FIELD_TEXT, .max = NAME_BYTES, .required = true},
    {FIELD(struct agent_identity, job_name), FIELD_TEXT, .max = NAME_BYTES},
    {FIELD(struct agent_identity, family), FIELD_TEXT, .max = NAME_BYTES},
    {0},
};

static const struct field facts_fields[] = {
    {FIELD(struct facts, age_ms), FIELD_INTEGER, 0, 3650 * DAY_MS},
    {FIELD(struct facts, first_name), FIELD_INTEGER, 0, INT32_MAX},
    {FIELD(struct facts, more), FIELD_BOOLEAN},
    {0},
};

static const struct field poll_fields[] = {
    {FIELD(struct agent_poll, trace), FIELD_NAME},
    {FIELD(struct agent_poll, action), FIELD_NAME},
    {FIELD(struct agent_poll, leaving), FIELD_BOOLEAN},
    {FIELD(struct agent_poll, asked), FIELD_NAME},
    {0},
};

static const struct field answer_fields[] = {
    {FIELD(struct agent_answer, id), FIELD_NAME, .required = true},
    {0},
};

struct report_fields {
    const char *trace, *state, *own_file;
    json_t *error, *warnings, *job;
    bool folder_unknown;
};

static const struct field report_fields[] = {
    {FIELD(struct report_fields, trace), FIELD_NAME, .required = true},
    {FIELD(struct report_fields, state), FIELD_NAME, .required = true},
    {FIELD(struct report_fields, own_file), FIELD_TEXT, .max = NAME_BYTES},
    {FIELD(struct report_fields, error), FIELD_OBJECT},
    {FIELD(struct report_fields, warnings), FIELD_ARRAY, .max = 64},
    {FIELD(struct report_fields, job), FIELD_OBJECT},
    {FIELD(struct report_fields, folder_unknown), FIELD_BOOLEAN},
    {0},
};

static const struct field job_fields[] = {
    {FIELD(struct job_trace, log_dir), FIELD_TEXT, .max = 4 * LOCATION_BYTES, .required = true},
    {FIELD(struct job_trace, session_id), FIELD_TEXT, .max = LOCATION_BYTES},
    {FIELD(struct job_trace, options), FIELD_OBJECT},
    {FIELD(struct job_trace, profile_request), FIELD_OBJECT},
    {FIELD(struct job_trace, labels), FIELD_OBJECT},
    {FIELD(struct job_trace, files), FIELD_ARRAY, .max = 4096},
    {FIELD(struct job_trace, started_ms), FIELD_INTEGER, 0, LATEST_TIME_MS},
    {FIELD(struct job_trace, stopped_ms), FIELD_INTEGER, 0, LATEST_TIME_MS},
    {FIELD(struct job_trace, can_deliver), FIELD_BOOLEAN},
    {0},
};

static int read_part(const struct field *table, const json_t *object, json_t *held, void *out,
                     struct error *error)
{
    json_t *clean;

    if (fields_read(table, object, IGNORE_UNKNOWN, &clean, out, error) < 0)
        return -1;
    return json_array_append_new(held, clean);
}

/* An agent that sends no facts answers questions in an older form, so it is asked none. */
static int read_facts(const json_t *body, json_t *held, struct agent_poll *poll, struct error *error)
{
    const json_t *facts = json_object_get(body, "facts");

    poll->offers = 0;
    poll->facts = (struct facts){0};
    if (!facts)
        return 0;
    if (read_part(facts_fields, facts, held, &poll->facts, error) < 0)
        return FAIL_IN(error, "facts");
    poll->facts.text = json_get_text(facts, "text");
    FOREACH_ITEM(offer, json_object_get(body, "can")) {
        poll->offers |= OFFER(text_index(json_string_value(offer), question_names, QUESTION_KIND_COUNT));
    }
    return 0;
}

int agent_read_poll(json_t *body, json_t *held, struct agent_poll *poll, struct error *error)
{
    if (read_part(identity_fields, body, held, &poll->from, error) < 0 ||
        read_part(poll_fields, body, held, poll, error) < 0)
        return -1;
    return read_facts(body, held, poll, error);
}

int agent_read_start(json_t *body, json_t *held, struct agent_poll *poll, struct error *error)
{
    if (read_part(starter_fields, body, held, &poll->from, error) < 0 ||
        read_part(poll_fields, body, held, poll, error) < 0 || read_facts(body, held, poll, error) < 0)
        return -1;
    return poll->facts.text ? 0 : FAIL(error, ERROR_INVALID_REQUEST, "facts is required");
}

/* A newer agent may know codes that we don't, and a trace has only the ones of the contract. */
static void read_failure(const json_t *json, struct error *failure)
{
    error_from_json(failure, json);
    if (failure->code < ERROR_STORAGE)
        failure->code = ERROR_TARGET_ERROR;
    if (!failure->message[0])
        TEXT_PRINT(failure->message, "the agent gave no reason");
}

int agent_read_report(const json_t *body, json_t *held, struct agent_report *report, struct job_trace *job,
                      struct error *error)
{
    struct report_fields fields;

    if (read_part(identity_fields, body, held, &report->from, error) < 0 ||
        read_part(report_fields, body, held, &fields, error) < 0 ||
        (fields.job && read_part(job_fields, fields.job, held, job, error) < 0))
        return -1;
    report->trace = fields.trace;
    report->own_file = fields.own_file;
    report->folder_unknown = fields.folder_unknown;
    report->warnings = fields.warnings;
    report->job = fields.job ? job : NULL;
    report->state = trace_state_named(fields.state);
    if (!trace_is_id(fields.trace))
        return FAIL(error, ERROR_INVALID_REQUEST, "trace must be a ULID");
    if (report->state < TRACE_RUNNING || report->state > TRACE_FAILED)
        return FAIL(error, ERROR_INVALID_REQUEST, "state must be running, collecting, succeeded or failed");
    if (report->state == TRACE_FAILED)
        read_failure(fields.error, &report->error);
    return 0;
}

/* The recorder's answers to questions; docs/recording.md has the wire. Nothing in their lists is refused:
 * what is over a limit is cut, and what has the wrong type counts as left out. Texts are mended in the JSON,
 * and borrowed from it. */

enum {
    SHORT_NAME_BYTES = 128,
    SOURCE_BYTES = 256,
    SENTENCE_BYTES = 512,
    FRAMES_BYTES = MOST_FRAMES * (SHORT_NAME_BYTES + SOURCE_BYTES + 4),
};

/* Far beyond any real count or size, and still safe to add up and to round. */
#define MOST_COUNT 1e12
#define MOST_BYTES 1e16

/* The length in bytes of the control character that text begins with, or 0 if there is none or it is allowed.
 * U+0080 to U+009F count too, since a terminal obeys them. */
static size_t control_length(const char *text, const char *allowed)
{
    const unsigned char *bytes = (const unsigned char *)text;

    if (bytes[0] == 0xC2 && bytes[1] >= 0x80 && bytes[1] < 0xA0)
        return 2;
    return (bytes[0] < ' ' || bytes[0] == 0x7F) && !strchr(allowed, *text);
}

static const char *read_text(json_t *object, const char *key, size_t most_bytes, const char *allowed)
{
    const char *text = json_get_text(object, key), *at = text;

    while (*at && !control_length(at, allowed))
        at++;
    if (!*at && (size_t)(at - text) <= most_bytes)
        return text;

    AUTO_FREE char *mended = memory_new(most_bytes + 1, 1);

    text_print(mended, most_bytes + 1, "%s", text);
    for (char *next = mended; *next; next++)
        memset(next, ' ', control_length(next, allowed));
    json_object_set_new(object, key, json_text(mended));
    return json_get_text(object, key);
}

static const char *read_name(json_t *object, const char *key)
{
    return read_text(object, key, SHORT_NAME_BYTES, "");
}

static const char *read_source(json_t *object)
{
    return read_text(object, "source", SOURCE_BYTES, "");
}

static double read_number(const json_t *object, const char *key, double most)
{
    return fmin(fmax(json_get_number(object, key), 0), most);
}

static int64_t read_count(const json_t *object, const char *key)
{
    return (int64_t)read_number(object, key, MOST_COUNT);
}

static int64_t read_bytes(const json_t *object, const char *key)
{
    return (int64_t)read_number(object, key, MOST_BYTES);
}

static struct place read_place(json_t *json)
{
    return (struct place){read_name(json, "function"), read_source(json),
                          text_index(json_get_text(json, "kind"), activity_names, ACTIVITY_COUNT)};
}

static const char *read_frames(json_t *object)
{
    return read_text(object, "frames", FRAMES_BYTES, "\t\n");
}

static void read_threads(json_t *answer, struct threads *out)
{
    const json_t *list = json_object_get(answer, "threads");

    out->count = MIN(json_array_size(list), MOST_THREADS);
    out->left_out = read_count(answer, "left_out");
    out->all = memory_new(out->count + 1, sizeof *out->all);
    for (size_t i = 0; i < out->count; i++) {
        json_t *json = json_array_get(list, i);

        out->all[i] =
            (struct thread){read_name(json, "name"),
                            text_index(json_get_text(json, "role"), thread_role_names, THREAD_ROLE_COUNT),
                            read_place(json_object_get(json, "place")), read_frames(json)};
    }
}

static void read_arrays(json_t *answer, struct arrays *out)
{
    const json_t *list = json_object_get(answer, "lines");

    out->bytes = read_bytes(answer, "bytes");
    out->count = read_count(answer, "arrays");
    out->line_count = MIN(json_array_size(list), COUNT(out->lines));
    for (size_t i = 0; i < out->line_count; i++) {
        json_t *json = json_array_get(list, i);

        out->lines[i] = (struct array_line){read_name(json, "function"), read_source(json),
                                            read_bytes(json, "bytes"), read_count(json, "arrays")};
    }
}

static int read_profile(const json_t *body, json_t *held, struct agent_answer *answer, struct error *error)
{
    AUTO_BUFFER struct buffer bytes = {0};

    if (!text_from_base64(json_get_text(body, "pprof"), &bytes) || bytes.size == 0)
        return FAIL(error, ERROR_INVALID_REQUEST, "pprof must be a profile in base64");
    answer->profile = json_stringn_nocheck(bytes.data, bytes.size);
    return json_array_append_new(held, answer->profile);
}

int agent_read_answer(json_t *body, json_t *held, struct agent_answer *answer, struct error *error)
{
    if (read_part(identity_fields, body, held, &answer->from, error) < 0 ||
        read_part(answer_fields, body, held, answer, error) < 0)
        return -1;
    answer->kind = text_index(json_get_text(body, "what"), question_names, QUESTION_KIND_COUNT);
    answer->error = read_text(body, "error", SENTENCE_BYTES, "");
    if (answer->kind == QUESTION_NONE)
        return FAIL(error, ERROR_INVALID_REQUEST, "what must be stacks, memory or memory_profile");
    if (answer->kind == QUESTION_MEMORY_PROFILE && !*answer->error)
        return read_profile(body, held, answer, error);
    if (answer->kind == QUESTION_STACKS)
        read_threads(body, &answer->threads);
    else
        read_arrays(body, &answer->arrays);
    return 0;
}
