#include "api/record_message.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "core/base/json.h"
#include "core/base/text.h"

enum {
    NAME_BYTES = 128,
    SOURCE_BYTES = 256,
    SENTENCE_BYTES = 512,
    FRAMES_BYTES = RECORD_FRAMES * (NAME_BYTES + SOURCE_BYTES + 4),
    LOOP_PLACES = 8,
};

/* Far beyond any real time, count or size, and still safe to add up and to round. */
#define MOST_MS 1e11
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
    return read_text(object, key, NAME_BYTES, "");
}

static const char *read_source(json_t *object)
{
    return read_text(object, "source", SOURCE_BYTES, "");
}

const char *record_read_sentence(json_t *object, const char *key)
{
    return read_text(object, key, SENTENCE_BYTES, "");
}

static double read_number(const json_t *object, const char *key, double most)
{
    return fmin(fmax(json_get_number(object, key), 0), most);
}

static double read_ms(const json_t *object, const char *key)
{
    return read_number(object, key, MOST_MS);
}

static int64_t read_count(const json_t *object, const char *key)
{
    return (int64_t)read_number(object, key, MOST_COUNT);
}

static int64_t read_bytes(const json_t *object, const char *key)
{
    return (int64_t)read_number(object, key, MOST_BYTES);
}

static int64_t read_optional_ms(const json_t *object, const char *key)
{
    return json_is_number(json_object_get(object, key)) ? (int64_t)read_ms(object, key) : -1;
}

static struct place read_place(json_t *json)
{
    return (struct place){read_name(json, "function"), read_source(json), read_name(json, "inside"), "",
                          text_index(json_get_text(json, "kind"), activity_names, ACTIVITY_COUNT)};
}

static void add_places(struct spending *time, json_t *list, size_t most, bool of_threads)
{
    for (size_t i = 0; i < MIN(json_array_size(list), most); i++) {
        json_t *json = json_array_get(list, i);
        struct spent *spent = &time->places[time->place_count++];

        *spent = (struct spent){read_place(json), read_ms(json, "ms"), read_ms(json, "cpu_ms"),
                                read_ms(json, "usual_ms"), read_ms(json, "usual_cpu_ms")};
        if (of_threads)
            spent->place.thread = *read_name(json, "thread") ? read_name(json, "thread") : "?";
    }
}

static void read_spending(json_t *json, struct spending *time)
{
    *time =
        (struct spending){read_ms(json, "ms"),       read_ms(json, "gc_ms"),  read_ms(json, "late_ms"),
                          read_ms(json, "blind_ms"), read_ms(json, "cpu_ms"), read_ms(json, "usual_cpu_ms")};
    add_places(time, json_object_get(json, "places"), LOOP_PLACES, false);
    add_places(time, json_object_get(json, "threads"), RECORD_PLACES - LOOP_PLACES, true);
}

static const char *read_frames(json_t *object)
{
    return read_text(object, "frames", FRAMES_BYTES, "\t\n");
}

void record_read_threads(json_t *answer, struct threads *out)
{
    const json_t *list = json_object_get(answer, "threads");

    out->count = MIN(json_array_size(list), RECORD_THREADS);
    out->all = memory_new(out->count + 1, sizeof *out->all);
    for (size_t i = 0; i < out->count; i++) {
        json_t *json = json_array_get(list, i);

        out->all[i] = (struct thread){read_name(json, "name"), json_get_boolean(json, "loop"),
                                      read_place(json_object_get(json, "place")), read_frames(json)};
    }
}

void record_read_arrays(json_t *answer, struct arrays *out)
{
    const json_t *list = json_object_get(answer, "lines");

    out->bytes = read_bytes(answer, "bytes");
    out->count = read_count(answer, "arrays");
    out->line_count = MIN(json_array_size(list), RECORD_LINES);
    for (size_t i = 0; i < out->line_count; i++) {
        json_t *json = json_array_get(list, i);

        out->lines[i] = (struct array_line){read_name(json, "function"), read_source(json),
                                            read_bytes(json, "bytes"), read_count(json, "arrays")};
    }
}

static void read_long_steps(json_t *json, struct long_steps *steps)
{
    *steps = (struct long_steps){MAX(read_count(json, "count"), 1), read_count(json, "step"),
                                 read_ms(json, "lost_ms"),          read_ms(json, "usual_ms"),
                                 read_ms(json, "longest_ms"),       json_get_boolean(json, "programs")};
    read_spending(json, &steps->time);
}

static struct compilation read_compilation(json_t *json)
{
    return (struct compilation){.function = read_name(json, "function"),
                                .source = read_source(json),
                                .changed = record_read_sentence(json, "changed"),
                                .count = MAX(read_count(json, "count"), 1),
                                .step = read_count(json, "step"),
                                .nth = read_count(json, "nth"),
                                .ms = read_ms(json, "ms"),
                                .eager = json_get_boolean(json, "eager")};
}

static struct exception read_exception(json_t *json)
{
    const char *name = read_name(json, "name");
    const bool fatal = json_get_boolean(json, "fatal");

    return (struct exception){*name ? name : "an exception",
                              record_read_sentence(json, "message"),
                              fatal,
                              {read_name(json, "thread"), fatal, read_place(json), read_frames(json)}};
}

static void read_event(json_t *json, struct event *event)
{
    static const char *const types[EVENT_TYPE_COUNT] = {"",       "long_step", "compile",
                                                        "stacks", "exception", "exit"};

    event->id = read_count(json, "id");
    event->ago_ms = (int64_t)read_ms(json, "ago_ms");
    event->type = text_index(json_get_text(json, "type"), types, EVENT_TYPE_COUNT);
    if (event->type == EVENT_LONG_STEPS)
        read_long_steps(json, &event->long_steps);
    else if (event->type == EVENT_COMPILATION)
        event->compilation = read_compilation(json);
    else if (event->type == EVENT_STACKS)
        record_read_threads(json, &event->stacks);
    else if (event->type == EVENT_EXCEPTION)
        event->exception = read_exception(json);
}

struct record *record_read(json_t *json)
{
    json_t *step = json_object_get(json, "step"), *memory = json_object_get(json, "memory");
    const json_t *off = json_object_get(json, "off"), *events = json_object_get(json, "events");
    struct record *record = NEW(struct record);

    record->serial = read_count(json, "serial");
    record->step = (struct last_step){read_name(step, "source"), read_count(step, "count"),
                                      (int64_t)read_ms(step, "ago_ms")};
    record->now = read_place(json_object_get(json, "now"));
    record->compiled_ago_ms = read_optional_ms(json, "compiled_ago_ms");
    record->program_ago_ms = read_optional_ms(json, "program_ago_ms");
    record->stall_after_ms = read_optional_ms(json, "stall_after_ms");
    record->traced = json_get_boolean(json, "traced");
    read_spending(json_object_get(json, "time"), &record->time);
    record->memory =
        (struct memory_use){read_bytes(memory, "host_bytes"), read_bytes(memory, "host_limit_bytes"),
                            read_bytes(memory, "device_bytes"), read_bytes(memory, "device_limit_bytes")};
    record->off_count = MIN(json_array_size(off), RECORD_OFF_PARTS);
    for (size_t i = 0; i < record->off_count; i++)
        record->off[i] = (struct off_part){read_name(json_array_get(off, i), "part"),
                                           record_read_sentence(json_array_get(off, i), "reason")};
    record->event_count = MIN(json_array_size(events), RECORD_EVENTS);
    record->events = record->event_count ? memory_new(record->event_count, sizeof *record->events) : NULL;
    for (size_t i = 0; i < record->event_count; i++)
        read_event(json_array_get(events, i), &record->events[i]);
    return record;
}

void record_free(struct record *record)
{
    if (!record)
        return;
    for (size_t i = 0; i < record->event_count; i++)
        if (record->events[i].type == EVENT_STACKS)
            free(record->events[i].stacks.all);
    free(record->events);
    free(record);
}
