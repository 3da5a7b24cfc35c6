#include "tests/support/xspace_builder.h"

#include <stdlib.h>
#include <string.h>

#include "core/base/json.h"

void put_varint(struct buffer *out, uint64_t value)
{
    do {
        const uint8_t byte = (value & 0x7F) | (value > 0x7F ? 0x80 : 0);

        buffer_add(out, &byte, 1);
    } while ((value >>= 7) > 0);
}

void put_number_field(struct buffer *out, unsigned number, uint64_t value)
{
    put_varint(out, number << 3);
    put_varint(out, value);
}

void put_bytes_field(struct buffer *out, unsigned number, const void *bytes, size_t size)
{
    put_varint(out, number << 3 | 2);
    put_varint(out, size);
    buffer_add(out, bytes, size);
}

static void put_text_field(struct buffer *out, unsigned number, const char *text)
{
    put_bytes_field(out, number, text, strlen(text));
}

/* Moves a message, if one is open, into a field of its parent. */
static void close_message(struct buffer *parent, unsigned number, struct buffer *message)
{
    if (message->size > 0)
        put_bytes_field(parent, number, message->data, message->size);
    buffer_clear(message);
}

static void move(struct buffer *to, struct buffer *from)
{
    buffer_add(to, from->data, from->size);
    buffer_clear(from);
}

static struct buffer *current_host(struct builder *builder)
{
    return &builder->hosts[builder->files.count - 1];
}

static void close_line(struct builder *builder)
{
    close_message(&builder->line, 4, &builder->event);
    close_message(&builder->plane, 3, &builder->line);
}

static void close_plane(struct builder *builder)
{
    if (builder->plane.size == 0)
        return;
    close_line(builder);
    move(&builder->plane, &builder->metadata);
    move(&builder->plane, &builder->plane_stats);
    close_message(current_host(builder), 1, &builder->plane);
    json_decref(TAKE(builder->event_ids));
    json_decref(TAKE(builder->stat_ids));
}

/* The id of a name. A new one gets an entry, with these further fields, in the map of that number. */
static uint64_t id_of(struct builder *builder, json_t *ids, unsigned map, const char *name,
                      struct buffer *further)
{
    struct buffer value = {0}, entry = {0};
    uint64_t id = (uint64_t)json_get_integer(ids, name);

    if (id > 0)
        return id;
    id = json_object_size(ids) + 1;
    json_object_set_new_nocheck(ids, name, json_integer((json_int_t)id));
    put_number_field(&value, 1, id);
    put_text_field(&value, 2, name);
    if (further)
        move(&value, further);
    put_number_field(&entry, 1, id);
    close_message(&entry, 2, &value);
    close_message(&builder->metadata, map, &entry);
    return id;
}

static uint64_t stat_id(struct builder *builder, const char *name)
{
    return id_of(builder, builder->stat_ids, 5, name, NULL);
}

void build_host(struct builder *builder, const char *name)
{
    close_plane(builder);
    builder->names[builder->files.count++] = text_format("%s" XPLANE_SUFFIX, name);
}

void build_plane(struct builder *builder, const char *name)
{
    close_plane(builder);
    put_text_field(&builder->plane, 2, name);
    builder->event_ids = json_object();
    builder->stat_ids = json_object();
}

void build_line(struct builder *builder, const char *name, int64_t timestamp_ns)
{
    close_line(builder);
    put_text_field(&builder->line, 2, name);
    put_number_field(&builder->line, 3, (uint64_t)timestamp_ns);
}

void build_event(struct builder *builder, const char *name, int64_t offset_ps, int64_t duration_ps)
{
    close_message(&builder->line, 4, &builder->event);
    put_number_field(&builder->event, 1, id_of(builder, builder->event_ids, 4, name, NULL));
    put_number_field(&builder->event, 2, (uint64_t)offset_ps);
    put_number_field(&builder->event, 3, (uint64_t)duration_ps);
}

static struct buffer start_stat(struct builder *builder, const char *name)
{
    struct buffer stat = {0};

    put_number_field(&stat, 1, stat_id(builder, name));
    return stat;
}

static void end_stat(struct builder *builder, struct buffer *stat)
{
    if (builder->event.size > 0)
        close_message(&builder->event, 4, stat);
    else
        close_message(&builder->plane_stats, 6, stat);
}

void build_description(struct builder *builder, const char *name, const char *display_name,
                       const char *category)
{
    AUTO_BUFFER struct buffer further = {0};
    struct buffer stat = start_stat(builder, "hlo_category");

    put_text_field(&further, 4, display_name);
    put_text_field(&stat, 5, category);
    close_message(&further, 5, &stat);
    id_of(builder, builder->event_ids, 4, name, &further);
}

void build_attachment(struct builder *builder, const char *name, const char *stat_name, const void *bytes,
                      size_t size)
{
    AUTO_BUFFER struct buffer further = {0};
    struct buffer stat = start_stat(builder, stat_name);

    put_bytes_field(&stat, 6, bytes, size);
    close_message(&further, 5, &stat);
    id_of(builder, builder->event_ids, 4, name, &further);
}

void build_integer(struct builder *builder, const char *name, int64_t value)
{
    struct buffer stat = start_stat(builder, name);

    put_number_field(&stat, 4, (uint64_t)value);
    end_stat(builder, &stat);
}

void build_double(struct builder *builder, const char *name, double value)
{
    struct buffer stat = start_stat(builder, name);

    put_varint(&stat, 2 << 3 | 1);
    buffer_add(&stat, &value, sizeof value);
    end_stat(builder, &stat);
}

void build_text(struct builder *builder, const char *name, const char *value)
{
    struct buffer stat = start_stat(builder, name);

    put_text_field(&stat, 5, value);
    end_stat(builder, &stat);
}

void build_reference(struct builder *builder, const char *name, const char *value)
{
    struct buffer stat = start_stat(builder, name);

    put_number_field(&stat, 7, stat_id(builder, value));
    end_stat(builder, &stat);
}

void build_error(struct builder *builder, const char *text)
{
    close_plane(builder);
    put_text_field(current_host(builder), 2, text);
}

void build_warning(struct builder *builder, const char *text)
{
    close_plane(builder);
    put_text_field(current_host(builder), 3, text);
}

void build_bytes(struct builder *builder, const void *bytes, size_t size)
{
    close_plane(builder);
    buffer_add(current_host(builder), bytes, size);
}

struct memory_input {
    struct input input;
    const char *data;
};

static int memory_read(struct input *input, uint64_t offset, void *out, size_t size, struct error *error)
{
    (void)error;
    memcpy(out, ((struct memory_input *)input)->data + offset, size);
    return 0;
}

static void memory_free(struct input *input)
{
    free(input);
}

struct input *input_from_memory(const void *data, size_t size)
{
    struct memory_input *memory = NEW(struct memory_input);

    *memory = (struct memory_input){{size, memory_read, memory_free}, data};
    return &memory->input;
}

static int open_host(void *context, size_t index, struct input **out, struct error *error)
{
    const struct builder *builder = context;

    (void)error;
    *out = input_from_memory(builder->hosts[index].data, builder->hosts[index].size);
    return 0;
}

const struct xplane_files *builder_files(struct builder *builder)
{
    close_plane(builder);
    builder->files.names = (const char *const *)builder->names;
    builder->files.open = open_host;
    builder->files.context = builder;
    return &builder->files;
}

void builder_clear(struct builder *builder)
{
    close_plane(builder);
    for (size_t i = 0; i < builder->files.count; i++) {
        free(builder->names[i]);
        buffer_clear(&builder->hosts[i]);
    }
    builder->files.count = 0;
}

int digest_files(const struct xplane_files *files, bool expect_devices, json_t **out, struct error *error)
{
    AUTO_SURVEY struct survey *survey = NULL;

    for (size_t i = 0; i < files->count; i++) {
        AUTO_INPUT struct input *input = NULL;
        struct survey *one;

        if (files->open(files->context, i, &input, error) < 0)
            return FAIL_IN(error, "%s", files->names[i]);
        if (survey_read(files->names[i], input, &one, error) < 0)
            return -1;
        if (survey)
            survey_merge(survey, one);
        else
            survey = one;
    }
    return digest_make(survey, expect_devices, out, error);
}
