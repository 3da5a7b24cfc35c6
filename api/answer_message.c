#include "api/answer_message.h"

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
    FRAMES_BYTES = MOST_FRAMES * (NAME_BYTES + SOURCE_BYTES + 4),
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
    return read_text(object, key, NAME_BYTES, "");
}

static const char *read_source(json_t *object)
{
    return read_text(object, "source", SOURCE_BYTES, "");
}

const char *answer_read_sentence(json_t *object, const char *key)
{
    return read_text(object, key, SENTENCE_BYTES, "");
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

void answer_read_threads(json_t *answer, struct threads *out)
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

void answer_read_arrays(json_t *answer, struct arrays *out)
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
