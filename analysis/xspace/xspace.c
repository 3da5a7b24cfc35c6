#include "analysis/xspace/xspace.h"

#include <math.h>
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
enum { OPTIONS_HOST_TRACER_LEVEL = 2, OPTIONS_VERSION = 5 };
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

/* Larger stats of a plane or of a name hold whole programs, which programs.c reads. */
#define SMALL_FIELD_SIZE 4096
#define SHORT_FIELD_SIZE 128

/* A short event, and the slack that decoding it without checks needs. */
#define USUAL_EVENT_ROOM (2 * (128 + WIRE_TOO_LONG))

_Static_assert(ROLE_COUNT <= 64, "an event's roles are the bits of one word");

void xplane_host_name(const char *file_name, char out[NAME_SIZE])
{
    const char *name = basename(file_name);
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

void xspace_seek(struct xspace *space, uint64_t position)
{
    space->planes.at = position;
}

uint64_t xspace_position(const struct xspace *space)
{
    return space->planes.at;
}

static int read_text(struct xspace *space, struct extent text, char out[NAME_SIZE], struct error *error)
{
    return name_read(&space->window, text, out, NAME_SIZE, error);
}

static double stat_number(const struct xstat *stat)
{
    double number;

    if (stat->type == XSTAT_SIGNED)
        return (double)(int64_t)stat->bits;
    if (stat->type != XSTAT_DOUBLE)
        return stat->type == XSTAT_UNSIGNED ? (double)stat->bits : 0;
    memcpy(&number, &stat->bits, sizeof number);
    return fabs(number) < 1e30 ? number : 0;
}

WIRE_INLINE enum xstat_type stat_type(uint64_t field_number)
{
    return (enum xstat_type)(field_number - STAT_DOUBLE + XSTAT_DOUBLE);
}

static bool decode_stat(struct xspace *space, struct wire in, struct xstat *stat)
{
    struct wire_field field;
    struct wire content;
    uint64_t name_id = 0;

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
    space->plane = (struct xplane){.extent = plane};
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

int64_t xplane_start_ms(struct input *input)
{
    AUTO_XSPACE struct xspace *space = NULL;
    struct error ignored;

    if (xspace_new(input, &space, &ignored) < 0)
        return 0;
    while (xspace_next_plane(space, &ignored) > 0)
        if (text_equal(space->plane.name, XSPACE_CLOCK_PLANE) && xspace_enter_plane(space, &ignored) == 0)
            return space->plane.start_time_ns / 1000000;
    return 0;
}

int xspace_check_end(const struct xspace *space, struct error *error)
{
    if (space->unfamiliar && space->event_count == 0)
        return FAIL(error, ERROR_CORRUPT_TRACE, "not an XSpace: it holds some other protobuf message");
    return 0;
}

/* An entry of a plane's map of event names or of stat names, while it is read. */
struct entry {
    struct name name;
    char text[NAME_SIZE];
    struct buffer kept; /* fields of its metadata as they are on the wire, for xspace_describe() */
};

static int keep_field(struct xspace *space, struct extent field, struct buffer *kept, struct error *error)
{
    const size_t most = names_have_room(&space->plane.event_names) ? SMALL_FIELD_SIZE : SHORT_FIELD_SIZE;
    struct wire bytes;

    if (field.end - field.at > most || kept->size > UINT16_MAX)
        return 0;
    if (window_view(&space->window, field, SMALL_FIELD_SIZE, &bytes, error) < 0)
        return -1;
    buffer_add(kept, bytes.at, wire_size(bytes));
    return 0;
}

/* Reads an XEventMetadata, or an XStatMetadata, whose id and name have the same numbers. */
static int read_metadata(struct xspace *space, struct extent metadata, struct entry *entry,
                         struct error *error)
{
    struct extent content, name_field = {0};
    struct wire_field field;
    bool has_display_name = false;
    struct wire bytes;
    int more;

    for (uint64_t start = metadata.at;
         (more = window_next(&space->window, &metadata, metadata_shape, &field, &content, error)) > 0;
         start = metadata.at) {
        const struct extent whole = {start, content.end};

        if (field.number == METADATA_STAT && keep_field(space, whole, &entry->kept, error) < 0)
            return -1;
        if ((field.number != METADATA_NAME && field.number != METADATA_DISPLAY_NAME) || field.value == 0)
            continue;
        if (window_view(&space->window, content, WINDOW_SIZE, &bytes, error) < 0)
            return -1;
        if (field.number == METADATA_NAME)
            name_field = whole;
        if (field.number == METADATA_DISPLAY_NAME || !has_display_name)
            entry->name.hash += name_shorten(entry->text, bytes);
        has_display_name |= field.number == METADATA_DISPLAY_NAME;
    }
    if (more == 0 && has_display_name && name_field.end > 0 && space->keep_long_names)
        return keep_field(space, name_field, &entry->kept, error);
    return more;
}

static int read_name(struct xspace *space, struct extent pair, struct names *names,
                     enum role (*role_of)(const char *), struct error *error)
{
    struct entry entry = {.name.text = entry.text};
    struct wire_field field;
    struct extent content;
    int more;

    while ((more = window_next(&space->window, &pair, entry_shape, &field, &content, error)) > 0) {
        if (field.number == ENTRY_KEY)
            entry.name.id = field.value;
        else if (field.number == ENTRY_VALUE && (more = read_metadata(space, content, &entry, error)) < 0)
            break;
    }
    entry.name.role = role_of(entry.text);
    if (more == 0)
        names_add(names, entry.name, &entry.kept);
    buffer_clear(&entry.kept);
    return more;
}

/* A level of 0 is not written. Options without a version stand for the defaults. */
static bool turns_host_tracer_off(struct wire options)
{
    uint64_t values[OPTIONS_VERSION + 1] = {0};

    wire_numbers(options, (struct wire_shape){0}, values, COUNT(values));
    return values[OPTIONS_VERSION] > 0 && values[OPTIONS_HOST_TRACER_LEVEL] == 0;
}

static void note_plane_stat(struct xplane *plane, const struct xstat *stat)
{
    const bool is_integer = stat->type == XSTAT_SIGNED || stat->type == XSTAT_UNSIGNED;

    if (stat->name->role == ROLE_START_TIME && is_integer)
        plane->start_time_ns = MAX((int64_t)stat->bits, 0);
    else if (stat->name->role == ROLE_STOP_TIME && is_integer)
        plane->stop_time_ns = MAX((int64_t)stat->bits, 0);
    else if (stat->name->role == ROLE_PEAK_TERAFLOPS)
        plane->peak_teraflops = stat_number(stat);
    else if (stat->name->role == ROLE_PEAK_GIGABYTES)
        plane->peak_gigabytes = stat_number(stat);
    else if (stat->name->role == ROLE_OPTIONS && stat->type == XSTAT_BYTES)
        plane->host_tracer_off = turns_host_tracer_off(stat->bytes);
    else if (stat->name->role == ROLE_DROPPED)
        plane->dropped_events |= stat->bits != 0;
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
        note_plane_stat(&space->plane, &stat);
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
            more = read_name(space, content, &plane->event_names, role_of_event, error);
        else if (field.number == PLANE_STAT_METADATA)
            more = read_name(space, content, &plane->stat_names, role_of_stat, error);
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

WIRE_INLINE uint64_t place_stat(struct xevent *event, size_t place)
{
    const unsigned role = event->stats[place].name->role;

    event->places[role] = (uint8_t)place;
    return (uint64_t)1 << role;
}

WIRE_INLINE void set_event(struct xspace *space, uint64_t name_id, int64_t offset, int64_t duration)
{
    space->event.name = names_find(&space->plane.event_names, name_id);
    space->event.offset_ps = MAX(MIN(offset, XSPACE_MAX_PS), -XSPACE_MAX_PS);
    space->event.duration_ps = MAX(MIN(duration, XSPACE_MAX_PS), 0);
    space->event_count++;
}

/* Most stats have one form: a name id of one byte, and then an integer or a reference. */
WIRE_INLINE bool decode_usual_stat(struct xspace *space, struct wire in, struct xstat *stat)
{
    const unsigned name_id = in.at[1], tag = in.at[2];

    if (in.at[0] != STAT_NAME_ID << 3 || name_id >= 0x80 ||
        (tag != STAT_SIGNED << 3 && tag != STAT_UNSIGNED << 3 && tag != STAT_REFERENCE << 3))
        return false;
    stat->name = names_find(&space->plane.stat_names, name_id);
    stat->type = stat_type(tag >> 3);
    stat->bits = in.at[3];
    return (stat->bits < 0x80 ? in.at + 4 : wire_varint_unchecked(in.at + 3, &stat->bits)) == in.end;
}

/* Nearly every event has under 128 bytes and its fields in order, and lies well inside the window. Most of a
 * summary's time goes here. Any other event, sound or not, is left to decode_event(). */
WIRE_INLINE bool decode_usual_event(struct xspace *space)
{
    const struct extent held = space->window.held, rest = space->events;

    if (rest.at < held.at || rest.at + USUAL_EVENT_ROOM > held.end)
        return false;

    const uint8_t *at = space->window.data + (rest.at - held.at), *end = at + 2 + (at[1] & 0x7F);
    uint64_t name_id, offset = 0, duration = 0, roles = 0;
    const uint64_t next = rest.at + 2 + at[1];
    size_t count = 0;

    if (at[0] != (LINE_EVENT << 3 | WIRE_BYTES) || at[1] >= 0x80 || next > rest.end ||
        at[2] != EVENT_NAME_ID << 3)
        return false;
    at = wire_varint_unchecked(at + 3, &name_id);
    if (at < end && *at == EVENT_OFFSET << 3)
        at = wire_varint_unchecked(at + 1, &offset);
    if (at < end && *at == EVENT_DURATION << 3)
        at = wire_varint_unchecked(at + 1, &duration);
    for (; at < end; at += 2 + at[1]) {
        const struct wire stat = {at + 2, at + 2 + (at[1] & 0x7F)};
        struct xstat *out = &space->event.stats[count];

        if (at[0] != (EVENT_STAT << 3 | WIRE_BYTES) || at[1] >= 0x80 || stat.end > end ||
            !(decode_usual_stat(space, stat, out) || decode_stat(space, stat, out)))
            return false;
        roles |= place_stat(&space->event, count++);
    }
    if (at != end)
        return false;
    space->event.stat_count = count;
    space->event.roles = roles;
    space->events.at = next;
    set_event(space, name_id, (int64_t)offset, (int64_t)duration);
    return true;
}

static bool decode_event(struct xspace *space, struct wire in)
{
    struct xevent *event = &space->event;
    struct wire_field field;
    struct wire content;
    uint64_t name_id = 0, roles = 0;
    int64_t offset = 0, duration = 0;
    size_t stat_count = 0;

    while (in.at < in.end) {
        if (!wire_next(&in, event_shape, &field, &content))
            return false;
        if (field.number == EVENT_STAT) {
            if (stat_count == XSPACE_MAX_STATS)
                continue;
            if (!decode_stat(space, content, &event->stats[stat_count]))
                return false;
            roles |= place_stat(event, stat_count++);
        } else if (field.number == EVENT_NAME_ID) {
            name_id = field.value;
        } else if (field.number == EVENT_OFFSET) {
            offset = (int64_t)field.value;
        } else if (field.number == EVENT_DURATION) {
            duration = (int64_t)field.value;
        }
    }
    set_event(space, name_id, offset, duration);
    event->stat_count = stat_count;
    event->roles = roles;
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
    return 1;
}

static __attribute__((noinline)) int read_any_event(struct xspace *space, struct error *error)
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

int xspace_next_event(struct xspace *space, struct error *error)
{
    return decode_usual_event(space) ? 1 : read_any_event(space, error);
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
            event->roles |= place_stat(event, event->stat_count++);
    }
}

struct wire xspace_bytes(struct xspace *space, enum role role)
{
    const struct xstat *stat = xevent_stat(&space->event, role);

    if (stat && stat->type == XSTAT_REFERENCE) {
        const struct name *name = xspace_referent(space, stat);

        return (struct wire){(const uint8_t *)name->text, (const uint8_t *)name->text + name->length};
    }
    return stat && (stat->type == XSTAT_TEXT || stat->type == XSTAT_BYTES) ? stat->bytes : (struct wire){0};
}

const char *xspace_text(struct xspace *space, enum role role, char out[NAME_SIZE])
{
    name_copy(out, NAME_SIZE, xspace_bytes(space, role));
    return out;
}

double xevent_number(const struct xevent *event, enum role role)
{
    const struct xstat *stat = xevent_stat(event, role);

    return stat ? stat_number(stat) : 0;
}
