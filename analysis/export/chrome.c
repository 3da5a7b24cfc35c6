#include "analysis/export/chrome.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
    VALUE_SIZE = 4096, /* a longer text in a stat is cut */
    /* The most that one piece can take: a name and a value, escaped, with the punctuation around them. */
    PIECE_SIZE = 6 * (NAME_SIZE + VALUE_SIZE) + 256,
    /* An op's description is thirty times the size of its event, and the same every time. */
    DESCRIBED_EVENTS = 100,
};

/* The put_ functions write at a position that has room, and return the next. */
#define PUT(at, literal) ((char *)mempcpy(at, literal, sizeof(literal) - 1))

static char *start_piece(struct chrome *chrome)
{
    struct buffer *text = &chrome->text;

    if (text->capacity - text->size < PIECE_SIZE) {
        text->capacity = 2 * (text->size + PIECE_SIZE);
        text->data = memory_resize(text->data, text->capacity, 1);
    }
    return text->data + text->size;
}

static void end_piece(struct chrome *chrome, const char *at)
{
    chrome->text.size = (size_t)(at - chrome->text.data);
}

static char *put_unsigned(char *at, uint64_t number)
{
    char digits[40], *const end = digits + 20, *first = end;

    do
        *--first = (char)('0' + number % 10);
    while ((number /= 10) > 0);
    memcpy(at, first, 20); /* a fixed size is quicker, and the excess is overwritten */
    return at + (end - first);
}

static char *put_microseconds(char *at, int64_t ns)
{
    const uint64_t size = ns < 0 ? -(uint64_t)ns : (uint64_t)ns;
    const unsigned fraction = (unsigned)(size % 1000);

    if (ns < 0)
        *at++ = '-';
    at = put_unsigned(at, size / 1000);
    *at++ = '.';
    *at++ = (char)('0' + fraction / 100);
    *at++ = (char)('0' + fraction / 10 % 10);
    *at++ = (char)('0' + fraction % 10);
    return at;
}

/* Quoted if JavaScript would round it. */
static char *put_integer(char *at, uint64_t bits, bool is_signed)
{
    const bool negative = is_signed && (int64_t)bits < 0;
    const uint64_t size = negative ? -bits : bits;
    const bool quoted = size >> 53 != 0;

    if (quoted)
        *at++ = '"';
    if (negative)
        *at++ = '-';
    at = put_unsigned(at, size);
    if (quoted)
        *at++ = '"';
    return at;
}

static char *put_double(char *at, uint64_t bits)
{
    double number;

    memcpy(&number, &bits, sizeof number);
    return at + sprintf(at, isfinite(number) ? "%.15g" : "\"%g\"", number);
}

/* The text is valid UTF-8. */
static char *put_string(char *at, const char *text)
{
    *at++ = '"';
    for (unsigned char byte; (byte = (unsigned char)*text) != '\0'; text++) {
        if (byte >= ' ' && byte != '"' && byte != '\\')
            *at++ = (char)byte;
        else
            at += sprintf(at, byte < ' ' ? "\\u%04x" : "\\%c", byte);
    }
    *at++ = '"';
    return at;
}

static char *put_name(char *at, const struct name *name)
{
    if (!name->is_plain)
        return put_string(at, name->text);
    return PUT(mempcpy(PUT(at, "\""), name->text, name->length), "\"");
}

static char *put_value(char *at, struct xspace *space, const struct xstat *stat)
{
    char text[VALUE_SIZE];

    switch (stat->type) {
    case XSTAT_SIGNED:
    case XSTAT_UNSIGNED:
        return put_integer(at, stat->bits, stat->type == XSTAT_SIGNED);
    case XSTAT_DOUBLE:
        return put_double(at, stat->bits);
    case XSTAT_REFERENCE:
        return put_name(at, xspace_referent(space, stat));
    case XSTAT_TEXT:
        name_copy(text, sizeof text, stat->bytes);
        return put_string(at, text);
    case XSTAT_BYTES:
        return PUT(put_unsigned(PUT(at, "\"("), wire_size(stat->bytes)), " bytes)\"");
    default:
        return PUT(at, "null");
    }
}

/* The op that the event is a run of, or NULL. It is looked up once for each name and program. */
static const struct labelled_op *op_of_event(struct chrome *chrome, struct xspace *space,
                                             struct programs *programs)
{
    const struct xstat *id = xevent_stat(&space->event, ROLE_PROGRAM_ID);
    const uint64_t program_id = id ? id->bits : 0;
    const size_t own_stats = space->event.stat_count;
    char room[NAME_SIZE];
    struct name spare, *name = event_op_name(space, &spare, room);

    if (name == space->event.name && !id && name->more_size == 0)
        return NULL;
    if (name->label > 0 && chrome->ops[name->label - 1].program_id == program_id)
        return &chrome->ops[name->label - 1];
    xspace_describe(space);

    const struct origin origin =
        programs_origin(programs, programs_of_event(programs, space), space, name->text);

    space->event.stat_count = own_stats;
    if (name != &spare && name->label == 0) {
        APPEND(chrome->ops, chrome->op_count) = (struct labelled_op){0};
        name->label = (uint32_t)chrome->op_count;
    }

    struct labelled_op *op = name == &spare ? &chrome->spare_op : &chrome->ops[name->label - 1];

    *op = (struct labelled_op){program_id, origin.scope, origin.source};
    return op;
}

static bool add_text_arg(struct chrome *chrome, bool any, const char *key, const char *text)
{
    if (!text)
        return any;

    char *at = start_piece(chrome);

    at = any ? PUT(at, ",") : PUT(at, ",\"args\":{");
    end_piece(chrome, put_string(stpcpy(at, key), text));
    return true;
}

/* Also closes the event. A TPU's own stat source gives way, since it may name a library's line. */
static void add_args(struct chrome *chrome, struct xspace *space, const struct labelled_op *op)
{
    const struct xevent *event = &space->event;
    bool any = op && add_text_arg(chrome, add_text_arg(chrome, false, "\"scope\":", op->scope),
                                  "\"source\":", op->source);
    char *at;

    for (const struct xstat *stat = event->stats; stat < event->stats + event->stat_count; stat++) {
        if (stat->name->role >= ROLE_INTERNAL || (stat->name->role == ROLE_SOURCE && op && op->source))
            continue;
        at = start_piece(chrome);
        at = any ? PUT(at, ",") : PUT(at, ",\"args\":{");
        at = PUT(put_name(at, stat->name), ":");
        end_piece(chrome, put_value(at, space, stat));
        any = true;
    }
    at = start_piece(chrome);
    end_piece(chrome, any ? PUT(at, "}}") : PUT(at, "}"));
}

static bool lane_admits(struct lane *lane, int64_t start_ns, int64_t end_ns)
{
    while (lane->depth > 0 && lane->ends_ns[lane->depth - 1] <= start_ns)
        lane->depth--;
    if (lane->depth > 0 && end_ns > lane->ends_ns[lane->depth - 1])
        return false;
    if (lane->depth < CHROME_MAX_DEPTH)
        lane->ends_ns[lane->depth++] = end_ns;
    return true;
}

static uint64_t thread_for(struct chrome *chrome, int64_t start_ns, int64_t end_ns)
{
    struct lane *lane = chrome->lanes;

    for (;; lane++) {
        if (lane == chrome->lanes + chrome->lane_count) {
            chrome->lane_count++;
            lane->tid = ++chrome->last_id;
            lane->depth = 0;
        }
        if (lane_admits(lane, start_ns, end_ns) || lane == chrome->lanes + CHROME_MAX_LANES - 1)
            return lane->tid;
    }
}

void chrome_add_event(struct chrome *chrome, struct xspace *space, struct programs *programs, int64_t line_ns)
{
    const struct labelled_op *op = op_of_event(chrome, space, programs);
    const struct xevent *event = &space->event;
    /* Both ends are rounded, and not the duration, so that events which nest still do. */
    const int64_t start_ns = line_ns + event->offset_ps / 1000;
    const int64_t end_ns = line_ns + (event->offset_ps + event->duration_ps) / 1000;
    char *at = start_piece(chrome);

    if (chrome->pid == 0)
        chrome->pid = ++chrome->last_id;
    at = put_unsigned(PUT(at, ",\n{\"ph\":\"X\",\"pid\":"), chrome->pid);
    at = put_unsigned(PUT(at, ",\"tid\":"), thread_for(chrome, start_ns, end_ns));
    at = put_microseconds(PUT(at, ",\"ts\":"), start_ns);
    at = put_microseconds(PUT(at, ",\"dur\":"), end_ns - start_ns);
    end_piece(chrome, put_name(PUT(at, ",\"name\":"), event->name));
    if (event->name->more_size > 0 && event->name->note < DESCRIBED_EVENTS) {
        event->name->note++;
        xspace_describe(space);
    }
    add_args(chrome, space, op);
}

static char *put_metadata(char *at, const struct chrome *chrome, uint64_t tid, const char *what)
{
    at = put_unsigned(PUT(at, ",\n{\"ph\":\"M\",\"pid\":"), chrome->pid);
    if (tid > 0)
        at = put_unsigned(PUT(at, ",\"tid\":"), tid);
    return PUT(put_string(PUT(at, ",\"name\":"), what), ",\"args\":{");
}

/* Names a thread, or the process for a tid of 0, and keeps it in the order of the file. */
static void add_name(struct chrome *chrome, uint64_t tid, const char *name)
{
    char *at = put_metadata(start_piece(chrome), chrome, tid, tid > 0 ? "thread_name" : "process_name");

    at = PUT(put_string(PUT(at, "\"name\":"), name), "}}");
    at = put_metadata(at, chrome, tid, tid > 0 ? "thread_sort_index" : "process_sort_index");
    end_piece(chrome, PUT(put_unsigned(PUT(at, "\"sort_index\":"), tid > 0 ? tid : chrome->pid), "}}"));
}

void chrome_end_line(struct chrome *chrome, const struct xline *line)
{
    for (size_t i = 0; i < chrome->lane_count; i++)
        add_name(chrome, chrome->lanes[i].tid, line->display_name[0] ? line->display_name : line->name);
    chrome->lane_count = 0;
}

void chrome_end_plane(struct chrome *chrome, const char *host, const struct xplane *plane)
{
    char name[2 * NAME_SIZE];

    chrome->op_count = 0;
    if (chrome->pid == 0)
        return;
    TEXT_PRINT(name, "%s %s", host, plane->name);
    add_name(chrome, 0, name);
    chrome->pid = 0;
}

/* With a first event of its own, every other one can start with a comma. */
void chrome_begin(struct chrome *chrome)
{
    end_piece(chrome, PUT(start_piece(chrome),
                          "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n"
                          "{\"ph\":\"M\",\"pid\":0,\"name\":\"exporter\",\"args\":{\"name\":\"pathprof\"}}"));
}

void chrome_end(struct chrome *chrome)
{
    end_piece(chrome, PUT(start_piece(chrome), "\n]}\n"));
}

const struct buffer *chrome_take_text(struct chrome *chrome)
{
    const struct buffer spare = {.data = chrome->taken.data, .capacity = chrome->taken.capacity};

    chrome->taken = chrome->text;
    chrome->text = spare;
    return &chrome->taken;
}

void chrome_clear(struct chrome *chrome)
{
    free(chrome->text.data);
    free(chrome->taken.data);
    free(chrome->ops);
}
