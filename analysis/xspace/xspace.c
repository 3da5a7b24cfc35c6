#include "analysis/xspace/xspace.h"

#include <stdlib.h>
#include <sys/param.h>

/* Field numbers, from tensorflow.profiler.XSpace and the messages in it. */
/* clang-format off */
enum { SPACE_PLANE = 1, SPACE_ERROR, SPACE_WARNING, SPACE_HOSTNAME };
enum { PLANE_ID = 1, PLANE_NAME, PLANE_LINE, PLANE_EVENT_METADATA, PLANE_STAT_METADATA, PLANE_STAT };
enum { LINE_ID = 1, LINE_NAME, LINE_TIMESTAMP, LINE_EVENT, LINE_DISPLAY_NAME = 11 };
enum { EVENT_NAME_ID = 1, EVENT_OFFSET, EVENT_DURATION, EVENT_STAT };
enum { STAT_NAME_ID = 1, STAT_DOUBLE, STAT_UNSIGNED, STAT_SIGNED, STAT_TEXT, STAT_BYTES, STAT_REFERENCE };
enum { ENTRY_KEY = 1, ENTRY_VALUE };
enum { METADATA_ID = 1, METADATA_NAME, METADATA_DISPLAY_NAME = 4, METADATA_STAT };
/* clang-format on */

static const struct wire_shape space_shape = {
    .bytes = FIELD(SPACE_PLANE) | FIELD(SPACE_ERROR) | FIELD(SPACE_WARNING) | FIELD(SPACE_HOSTNAME),
};
static const struct wire_shape plane_shape = {
    .varints = FIELD(PLANE_ID),
    .bytes = FIELD(PLANE_NAME) | FIELD(PLANE_LINE) | FIELD(PLANE_EVENT_METADATA) |
             FIELD(PLANE_STAT_METADATA) | FIELD(PLANE_STAT),
};
static const struct wire_shape line_shape = {
    .varints = FIELD(LINE_ID) | FIELD(LINE_TIMESTAMP),
    .bytes = FIELD(LINE_NAME) | FIELD(LINE_EVENT) | FIELD(LINE_DISPLAY_NAME),
};
static const struct wire_shape event_shape = {
    .varints = FIELD(EVENT_NAME_ID) | FIELD(EVENT_OFFSET) | FIELD(EVENT_DURATION),
    .bytes = FIELD(EVENT_STAT),
};
static const struct wire_shape stat_shape = {
    .varints = FIELD(STAT_NAME_ID) | FIELD(STAT_UNSIGNED) | FIELD(STAT_SIGNED) | FIELD(STAT_REFERENCE),
    .fixed64s = FIELD(STAT_DOUBLE),
    .bytes = FIELD(STAT_TEXT) | FIELD(STAT_BYTES),
};
static const struct wire_shape entry_shape = {.varints = FIELD(ENTRY_KEY), .bytes = FIELD(ENTRY_VALUE)};
static const struct wire_shape metadata_shape = {
    .varints = FIELD(METADATA_ID),
    .bytes = FIELD(METADATA_NAME) | FIELD(METADATA_DISPLAY_NAME) | FIELD(METADATA_STAT),
};

/* Larger stats of a plane or of a name hold whole programs, which we have no use for. */
#define SMALL_FIELD_SIZE 4096

struct known_name {
    const char *text;
    enum role role;
};

static const struct known_name known_events[] = {
    {"backend_compile", ROLE_COMPILE},
    {"backend_compile_and_load", ROLE_COMPILE},
    {"tpu::System::Execute", ROLE_LAUNCH},
    {"cuLaunchKernel", ROLE_LAUNCH},
    {"hipExtModuleLaunchKernel", ROLE_LAUNCH},
    {"Trace Buffers Dropped", ROLE_DROPPED},
    {NULL, ROLE_NONE},
};

static const struct known_name known_stats[] = {
    {"hlo_op", ROLE_HLO_OP},
    {"step_num", ROLE_STEP_NUM},
    {"dropped_traces", ROLE_DROPPED},
    {"profile_start_time", ROLE_START_TIME},
    {"_a", ROLE_INTERNAL},
    {"_c", ROLE_INTERNAL},
    {"_ct", ROLE_INTERNAL},
    {"_p", ROLE_INTERNAL},
    {"_pt", ROLE_INTERNAL},
    {"_r", ROLE_INTERNAL},
    {"_src", ROLE_INTERNAL},
    {NULL, ROLE_NONE},
};

void xplane_host_name(const char *file_name, char out[NAME_SIZE])
{
    const char *slash = strrchr(file_name, '/'), *name = slash ? slash + 1 : file_name;
    const size_t length = strlen(name) - (text_ends(name, XPLANE_SUFFIX) ? strlen(XPLANE_SUFFIX) : 0);

    text_print(out, NAME_SIZE, "%.*s", (int)length, name);
}

int xspace_new(struct input *input, struct xspace **out, struct error *error)
{
    if (input->size == 0)
        return FAIL_HINT(error, ERROR_EMPTY_TRACE,
                         "The profiler writes 0 bytes when a trace is over 2 GB. Trace less: shorten "
                         "duration_ms, or lower host_tracer_level and python_tracer_level.",
                         "the file has 0 bytes");

    struct xspace *space = NEW(struct xspace);

    space->size = space->planes.end = input->size;
    space->window.input = input;
    *out = space;
    return 0;
}

int xspace_open(const struct xplane_files *files, size_t index, struct xspace **out, struct error *error)
{
    AUTO_INPUT struct input *input = NULL;

    if (files->open(files->context, index, &input, error) < 0 || xspace_new(input, out, error) < 0)
        return -1;
    (*out)->opened = TAKE(input);
    return 0;
}

void xspace_free(struct xspace *space)
{
    if (!space)
        return;
    names_clear(&space->plane.event_names);
    names_clear(&space->plane.stat_names);
    input_free(space->opened);
    window_clear(&space->window);
    free(space);
}

void xspace_release(struct xspace **space)
{
    xspace_free(*space);
}

void xspace_rewind(struct xspace *space)
{
    space->planes.at = 0;
}

static int read_text(struct xspace *space, struct extent text, char out[NAME_SIZE], struct error *error)
{
    struct wire bytes;

    if (window_view(&space->window, text, NAME_SIZE, &bytes, error) < 0)
        return -1;
    name_copy(out, NAME_SIZE, bytes);
    return 0;
}

WIRE_INLINE enum xstat_type stat_type(uint64_t field_number)
{
    return (enum xstat_type)(field_number - STAT_DOUBLE + XSTAT_DOUBLE);
}

/* Most of a file is stats of one form: a name id of one byte, and an integer or a reference. */
WIRE_INLINE bool decode_usual_stat(struct xspace *space, struct wire in, struct xstat *stat)
{
    if (wire_size(in) < 4 || in.at[0] != STAT_NAME_ID << 3 || in.at[1] >= 0x80)
        return false;

    const unsigned name_id = in.at[1], tag = in.at[2];

    if (tag != STAT_SIGNED << 3 && tag != STAT_UNSIGNED << 3 && tag != STAT_REFERENCE << 3)
        return false;
    in.at += 3;
    stat->name = names_find(&space->plane.stat_names, name_id);
    stat->type = stat_type(tag >> 3);
    return wire_varint(&in, &stat->bits) && in.at == in.end;
}

WIRE_INLINE bool decode_stat(struct xspace *space, struct wire in, struct xstat *stat)
{
    struct wire_field field;
    struct wire content;
    uint64_t name_id = 0;

    if (decode_usual_stat(space, in, stat))
        return true;
    stat->type = XSTAT_NONE;
    stat->bits = 0;
    while (in.at < in.end) {
        if (!wire_next(&in, stat_shape, &field, &content))
            return false;
        if (field.number == STAT_NAME_ID) {
            name_id = field.value;
        } else if (field.number <= STAT_REFERENCE) {
            stat->type = stat_type(field.number);
            stat->bits = field.value;
            stat->bytes = content;
        }
    }
    stat->name = names_find(&space->plane.stat_names, name_id);
    return true;
}

/* Planes */

static int start_plane(struct xspace *space, struct extent plane, struct error *error)
{
    struct wire_field field;
    struct extent content;
    int more;

    names_clear(&space->plane.event_names);
    names_clear(&space->plane.stat_names);
    space->plane = (struct xplane){0};
    space->lines = plane;
    space->events = (struct extent){0};
    while ((more = window_next(&space->window, &plane, plane_shape, &field, &content, error)) > 0) {
        if (field.number == PLANE_NAME)
            return read_text(space, content, space->plane.name, error) < 0 ? -1 : 1;
    }
    space->unfamiliar = true;
    return more < 0 ? -1 : 1;
}

int xspace_next_plane(struct xspace *space, struct error *error)
{
    struct wire_field field;
    struct extent content;
    int more;

    while ((more = window_next(&space->window, &space->planes, space_shape, &field, &content, error)) > 0) {
        char *text = field.number == SPACE_ERROR     ? space->first_error
                     : field.number == SPACE_WARNING ? space->first_warning
                                                     : NULL;

        if (field.number == SPACE_PLANE)
            return start_plane(space, content, error);
        if (text && !*text && read_text(space, content, text, error) < 0)
            return -1;
        space->unfamiliar |= !wire_is_known(space_shape, field.number);
    }
    return more;
}

int xspace_check_end(const struct xspace *space, struct error *error)
{
    if (space->unfamiliar && space->event_count == 0)
        return FAIL(error, ERROR_CORRUPT_TRACE, "not an XSpace: it holds some other protobuf message");
    return 0;
}

static enum role role_of(const struct known_name *known, const char *text)
{
    while (known->text && (known->text[0] != text[0] || strcmp(known->text, text) != 0))
        known++;
    return known->role;
}

/* Keeps a field of a name's metadata as it is on the wire, for xspace_describe(). */
static int keep_field(struct xspace *space, struct extent field, struct buffer *kept, struct error *error)
{
    struct wire bytes;

    if (!space->keep_descriptions || field.end - field.at > SMALL_FIELD_SIZE || kept->size > UINT16_MAX)
        return 0;
    if (window_view(&space->window, field, SMALL_FIELD_SIZE, &bytes, error) < 0)
        return -1;
    buffer_add(kept, bytes.at, wire_size(bytes));
    return 0;
}

/* Reads an XEventMetadata, or an XStatMetadata, whose id and name have the same numbers. */
static int read_metadata(struct xspace *space, struct extent metadata, char text[NAME_SIZE],
                         struct buffer *kept, struct error *error)
{
    struct extent content, name = {0}, display_name = {0}, name_field = {0};
    struct wire_field field;
    int more;

    for (uint64_t start = metadata.at;
         (more = window_next(&space->window, &metadata, metadata_shape, &field, &content, error)) > 0;
         start = metadata.at) {
        const struct extent whole = {start, content.end};

        if (field.number == METADATA_NAME) {
            name = content;
            name_field = whole;
        } else if (field.number == METADATA_DISPLAY_NAME) {
            display_name = content;
        } else if (field.number == METADATA_STAT && keep_field(space, whole, kept, error) < 0) {
            return -1;
        }
    }
    if (more < 0)
        return -1;
    if (display_name.at == display_name.end)
        return name.at == name.end ? 0 : read_text(space, name, text, error);
    if (name.at < name.end && keep_field(space, name_field, kept, error) < 0)
        return -1;
    return read_text(space, display_name, text, error);
}

static int read_name(struct xspace *space, struct extent entry, struct names *names,
                     const struct known_name *known, struct error *error)
{
    AUTO_BUFFER struct buffer kept = {0};
    struct wire_field field;
    struct extent content;
    char text[NAME_SIZE] = "";
    uint64_t id = 0;
    int more;

    while ((more = window_next(&space->window, &entry, entry_shape, &field, &content, error)) > 0) {
        if (field.number == ENTRY_KEY)
            id = field.value;
        else if (field.number == ENTRY_VALUE && read_metadata(space, content, text, &kept, error) < 0)
            return -1;
    }
    if (more == 0)
        names_add(names, id, text, role_of(known, text), &kept);
    return more;
}

static int read_plane_stats(struct xspace *space, struct extent stats, struct error *error)
{
    struct wire_field field;
    struct extent content;
    struct wire bytes;
    struct xstat stat;
    int more;

    while ((more = window_next(&space->window, &stats, plane_shape, &field, &content, error)) > 0) {
        if (field.number != PLANE_STAT || field.value > SMALL_FIELD_SIZE)
            continue;
        if (window_view(&space->window, content, SMALL_FIELD_SIZE, &bytes, error) < 0)
            return -1;
        if (!decode_stat(space, bytes, &stat))
            return window_fail_mangled(content.at, error), -1;
        if (stat.name->role == ROLE_START_TIME && (stat.type == XSTAT_SIGNED || stat.type == XSTAT_UNSIGNED))
            space->plane.start_time_ns = MAX((int64_t)stat.bits, 0);
        space->plane.dropped_events |= xstat_tells_of_loss(&stat);
    }
    return more;
}

int xspace_enter_plane(struct xspace *space, struct error *error)
{
    struct xplane *plane = &space->plane;
    struct extent rest = space->lines, content, stats = {0}, lines = {0};
    struct wire_field field;
    int more;

    for (uint64_t start = rest.at;
         (more = window_next(&space->window, &rest, plane_shape, &field, &content, error)) > 0;
         start = rest.at) {
        if (field.number == PLANE_LINE)
            lines = (struct extent){lines.end ? lines.at : start, rest.at};
        else if (field.number == PLANE_STAT)
            stats = (struct extent){stats.end ? stats.at : start, rest.at};
        else if (field.number == PLANE_EVENT_METADATA)
            more = read_name(space, content, &plane->event_names, known_events, error);
        else if (field.number == PLANE_STAT_METADATA)
            more = read_name(space, content, &plane->stat_names, known_stats, error);
        if (more < 0)
            return -1;
        space->unfamiliar |= !wire_is_known(plane_shape, field.number);
    }
    if (more < 0)
        return -1;
    names_seal(&plane->event_names);
    names_seal(&plane->stat_names);
    space->lines = lines;
    return read_plane_stats(space, stats, error);
}

/* Lines */

static int read_line_field(struct xspace *space, const struct wire_field *field, struct extent content,
                           struct error *error)
{
    if (field->number == LINE_NAME)
        return read_text(space, content, space->line.name, error);
    if (field->number == LINE_DISPLAY_NAME)
        return read_text(space, content, space->line.display_name, error);
    if (field->number == LINE_TIMESTAMP)
        space->line.timestamp_ns = (int64_t)field->value;
    return 0;
}

/* Reads up to the first event. */
static int start_line(struct xspace *space, struct extent line, struct error *error)
{
    struct wire_field field;
    struct extent content;
    int more;

    space->line.name[0] = space->line.display_name[0] = '\0';
    space->line.timestamp_ns = 0;
    space->events = line;
    while ((more = window_next(&space->window, &line, line_shape, &field, &content, error)) > 0 &&
           field.number != LINE_EVENT) {
        if (read_line_field(space, &field, content, error) < 0)
            return -1;
        space->events = line;
    }
    return more < 0 ? -1 : 1;
}

int xspace_next_line(struct xspace *space, struct error *error)
{
    struct wire_field field;
    struct extent content;
    int more;

    while ((more = window_next(&space->window, &space->lines, plane_shape, &field, &content, error)) > 0) {
        if (field.number == PLANE_LINE)
            return start_line(space, content, error);
    }
    return more;
}

/* Events */

static bool decode_event(struct xspace *space, struct wire in)
{
    struct xevent *event = &space->event;
    struct wire_field field;
    struct wire content;
    uint64_t name_id = 0;
    int64_t offset = 0, duration = 0;
    size_t stat_count = 0;

    while (in.at < in.end) {
        if (!wire_next(&in, event_shape, &field, &content))
            return false;
        if (field.number == EVENT_STAT) {
            if (stat_count == XSPACE_MAX_STATS)
                continue;
            if (!decode_stat(space, content, &event->stats[stat_count++]))
                return false;
        } else if (field.number == EVENT_NAME_ID) {
            name_id = field.value;
        } else if (field.number == EVENT_OFFSET) {
            offset = (int64_t)field.value;
        } else if (field.number == EVENT_DURATION) {
            duration = (int64_t)field.value;
        }
    }
    event->name = names_find(&space->plane.event_names, name_id);
    event->offset_ps = MAX(MIN(offset, XSPACE_MAX_PS), -XSPACE_MAX_PS);
    event->duration_ps = MAX(MIN(duration, XSPACE_MAX_PS), 0);
    event->stat_count = stat_count;
    return true;
}

/* Shortens an event that is larger than the window to the fields that fit in it. */
static int trim_event(struct xspace *space, struct extent *event, struct error *error)
{
    struct extent rest = *event, content;
    struct wire_field field;
    int more;

    event->end = event->at;
    while ((more = window_next(&space->window, &rest, event_shape, &field, &content, error)) > 0) {
        if (rest.at - event->at <= WINDOW_SIZE)
            event->end = rest.at;
    }
    return more;
}

static int read_event(struct xspace *space, struct extent event, struct error *error)
{
    struct wire bytes;

    if (event.end - event.at > WINDOW_SIZE && trim_event(space, &event, error) < 0)
        return -1;
    if (window_view(&space->window, event, WINDOW_SIZE, &bytes, error) < 0)
        return -1;
    if (!decode_event(space, bytes))
        return window_fail_mangled(event.at, error), -1;
    space->event_count++;
    return 1;
}

int xspace_next_event(struct xspace *space, struct error *error)
{
    struct wire_field field;
    struct extent content;
    int more;

    while ((more = window_next(&space->window, &space->events, line_shape, &field, &content, error)) > 0) {
        if (field.number == LINE_EVENT)
            return read_event(space, content, error);
        /* Protobuf libraries write fields in order. Going on would misplace the events already given. */
        if (field.number == LINE_NAME || field.number == LINE_TIMESTAMP)
            return FAIL(error, ERROR_CORRUPT_TRACE, "damaged: a line's name or time comes after its events");
        if (read_line_field(space, &field, content, error) < 0)
            return -1;
    }
    return more;
}

void xspace_describe(struct xspace *space)
{
    static const struct name long_name = {.text = "long_name", .length = sizeof "long_name" - 1};
    struct xevent *event = &space->event;
    struct wire kept = name_more(event->name), content;
    struct wire_field field;

    while (event->stat_count < XSPACE_MAX_STATS && wire_next(&kept, metadata_shape, &field, &content)) {
        if (field.number == METADATA_NAME)
            event->stats[event->stat_count++] = (struct xstat){&long_name, XSTAT_TEXT, 0, content};
        else if (decode_stat(space, content, &event->stats[event->stat_count]))
            event->stat_count++;
    }
}
