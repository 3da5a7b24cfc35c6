#include "analysis/xspace/frames.h"

#include "analysis/xspace/origin.h"
#include "core/base/table.h"

enum {
    MAX_ROWS = 1 << 18,
    MAX_DEPTH = 256,
};

/* clang-format off */
enum { INDEX_FILE = 1, INDEX_FUNCTION, INDEX_PLACE, INDEX_FRAME };
/* clang-format on */

static const struct wire_shape index_shape = {
    .bytes = FIELD(INDEX_FILE) | FIELD(INDEX_FUNCTION) | FIELD(INDEX_PLACE) | FIELD(INDEX_FRAME),
};

/* Of a place or a frame. */
static const struct wire_shape row_shape = {.varints = FIELD(1) | FIELD(2) | FIELD(3)};

static void add_row(struct frames *frames, uint64_t table, struct wire bytes, struct texts *texts)
{
    uint64_t fields[4] = {0};
    char text[NAME_SIZE];

    if (table == INDEX_FILE || table == INDEX_FUNCTION)
        name_copy(text, sizeof text, bytes);
    else
        wire_numbers(bytes, row_shape, fields, COUNT(fields));
    if (table == INDEX_FILE && frames->file_count < MAX_ROWS)
        APPEND(frames->files, frames->file_count) =
            (struct frame_file){texts_keep(texts, text), file_is_users(text)};
    else if (table == INDEX_FUNCTION && frames->function_count < MAX_ROWS)
        APPEND(frames->functions, frames->function_count) = texts_keep(texts, text);
    else if (table == INDEX_PLACE && frames->place_count < MAX_ROWS)
        APPEND(frames->places, frames->place_count) = (struct frame_place){fields[1], fields[2], fields[3]};
    else if (table == INDEX_FRAME && frames->count < MAX_ROWS)
        APPEND(frames->all, frames->count) = (struct frame){fields[1], fields[2]};
}

int frames_read(struct frames *frames, struct window *window, struct extent index, struct texts *texts,
                struct error *error)
{
    struct wire_field field;
    struct extent content;
    struct wire bytes;
    int more;

    while ((more = window_next(window, &index, index_shape, &field, &content, error)) > 0) {
        if (window_view(window, content, NAME_SIZE, &bytes, error) < 0)
            return -1;
        add_row(frames, field.number, bytes, texts);
    }
    return more;
}

void frames_clear(struct frames *frames)
{
    free(frames->files);
    free(frames->functions);
    free(frames->places);
    free(frames->all);
    *frames = (struct frames){0};
}

/* Ids count from 1. NULL if the frame or its file is not in the tables. */
static const struct frame_place *place_of(const struct frames *frames, uint32_t id)
{
    if (id - 1 >= frames->count || frames->all[id - 1].place - 1 >= frames->place_count)
        return NULL;

    const struct frame_place *place = &frames->places[frames->all[id - 1].place - 1];

    return place->file - 1 < frames->file_count && frames->files[place->file - 1].path ? place : NULL;
}

static const char *function_at(const struct frames *frames, const struct frame_place *place)
{
    const char *name =
        place->function - 1 < frames->function_count ? frames->functions[place->function - 1] : NULL;
    const char *dot = name ? strrchr(name, '.') : NULL;

    return dot ? dot + 1 : name ? name : "";
}

/* The length of the path up to the end of its package's folder, or 0 if it is in no installed package. */
static size_t package_length(const char *path)
{
    const char *packages = strstr(path, "-packages/");
    const char *end = packages ? strchr(packages + strlen("-packages/"), '/') : NULL;

    return end && !text_starts(packages, "-packages/pathprof/") ? (size_t)(end + 1 - path) : 0;
}

/* A job that is installed and run with python -m has no file outside site-packages. Its own code is the
 * package whose module is running. */
static const struct frame_place *in_main_package(const struct frames *frames,
                                                 const struct frame_place *const *stack, size_t depth)
{
    for (size_t outer = 0; outer < depth; outer++) {
        const char *main = frames->files[stack[outer]->file - 1].path;

        if (strcmp(function_at(frames, stack[outer]), "<module>") != 0 || package_length(main) == 0)
            continue;
        for (size_t i = 0; i <= outer; i++)
            if (strncmp(frames->files[stack[i]->file - 1].path, main, package_length(main)) == 0)
                return stack[i];
    }
    return NULL;
}

const char *frames_source(const struct frames *frames, uint32_t id, struct texts *texts)
{
    const struct frame_place *stack[MAX_DEPTH], *place;
    char source[NAME_SIZE + 16];
    size_t depth = 0;

    while ((place = place_of(frames, id)) && !frames->files[place->file - 1].is_users) {
        if (depth == MAX_DEPTH)
            return NULL;
        stack[depth++] = place;
        id = frames->all[id - 1].parent;
    }
    if (!place && !(place = in_main_package(frames, stack, depth)))
        return NULL;
    TEXT_PRINT(source, "%s:%u", frames->files[place->file - 1].path, place->line);
    return texts_keep(texts, source);
}

/* A frame comes after its parent, so the first frame of the function is its outermost. */
uint32_t frames_of_function(const struct frames *frames, const char *program)
{
    for (uint32_t id = 1; id <= frames->count; id++) {
        const struct frame_place *place = place_of(frames, id);

        if (place && program_is_of(program, function_at(frames, place)))
            return id;
    }
    return 0;
}

uint32_t frames_caller(const struct frames *frames, uint32_t id)
{
    return place_of(frames, id) ? frames->all[id - 1].parent : 0;
}
