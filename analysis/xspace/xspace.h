/* Streams an XSpace, the content of an .xplane.pb file: its planes, their lines, their events. Memory is
 * bounded whatever the file holds.
 *
 * Each xspace_next_ function returns 1 and fills a member of the reader, 0 at the end, or -1. What the
 * caller does not ask for is skipped unread. */
#pragma once

#include "analysis/xspace/files.h"
#include "analysis/xspace/names.h"
#include "analysis/xspace/window.h"

/* Stats of one event beyond this many are left out. */
#define XSPACE_MAX_STATS 128

/* Times are clamped to this, 13 days, so that adding a few cannot overflow. */
#define XSPACE_MAX_PS ((int64_t)1 << 60)

/* A line's timestamp counts from the start of its trace, or in old files from 1970. This is 1973. */
#define XSPACE_WALL_CLOCK_NS ((int64_t)100000000000000000)

/* The planes that hold the programs, and the trace's start and stop. */
#define XSPACE_METADATA_PLANE "/host:metadata"
#define XSPACE_CLOCK_PLANE "Task Environment"

enum xstat_type {
    XSTAT_NONE,
    XSTAT_DOUBLE,
    XSTAT_UNSIGNED,
    XSTAT_SIGNED,
    XSTAT_TEXT,
    XSTAT_BYTES,
    XSTAT_REFERENCE,
};

struct xstat {
    const struct name *name;
    enum xstat_type type;
    uint64_t bits;     /* of a number; for XSTAT_REFERENCE see xspace_referent() */
    struct wire bytes; /* of XSTAT_TEXT or XSTAT_BYTES, unchecked */
};

struct xevent {
    struct name *name; /* the display name, if it has one */
    int64_t offset_ps; /* from the line's timestamp */
    int64_t duration_ps;
    size_t stat_count;
    uint64_t roles;             /* bit N is set if a stat has role N */
    uint8_t places[ROLE_COUNT]; /* of those stats */
    struct xstat stats[XSPACE_MAX_STATS];
};

struct xline {
    char name[NAME_SIZE];
    char display_name[NAME_SIZE]; /* follows the events in the file, so it is known only after them */
    int64_t timestamp_ns;
};

/* All but the name and the extent is known after xspace_enter_plane(). */
struct xplane {
    char name[NAME_SIZE];
    struct extent extent;
    int64_t start_time_ns, stop_time_ns;   /* of the trace, on the one plane that tells; else 0 */
    double peak_teraflops, peak_gigabytes; /* a second, on a TPU's plane; else 0 */
    bool dropped_events;
    bool host_tracer_off; /* on the plane that tells the options */
    struct names event_names, stat_names;
};

struct xspace {
    struct xplane plane;
    struct xline line;
    struct xevent event; /* lasts until the reader is next used */

    /* About the file so far. */
    uint64_t size, event_count;
    char first_error[NAME_SIZE], first_warning[NAME_SIZE]; /* from the profiler that wrote it */

    /* Set this to have xspace_describe() add the long_name too. */
    bool keep_long_names;

    /* The reader's own. */
    struct input *opened;
    struct window window;
    struct extent planes, lines, events;
    bool unfamiliar;
};

#define AUTO_XSPACE AUTO(xspace_release)

/* Fails with ERROR_EMPTY_TRACE for a file of 0 bytes. No error here names the file: the caller does. */
int xspace_new(struct input *input, struct xspace **out, struct error *error);
int xspace_open(const struct xplane_files *files, size_t index, struct xspace **out, struct error *error);
void xspace_free(struct xspace *space);
void xspace_release(struct xspace **space);

/* Goes back to where xspace_position() was, between two planes. The start of the file is 0. */
void xspace_seek(struct xspace *space, uint64_t position);
uint64_t xspace_position(const struct xspace *space);

int xspace_next_plane(struct xspace *space, struct error *error);

/* Loads the plane's names, which follow its lines in the file. Events need them. */
int xspace_enter_plane(struct xspace *space, struct error *error);
int xspace_next_line(struct xspace *space, struct error *error);
int xspace_next_event(struct xspace *space, struct error *error);

/* After the last event of the last plane: fails if the file parsed, but as some other message would. */
int xspace_check_end(const struct xspace *space, struct error *error);

/* Adds to the event the stats that all events of its name share. */
void xspace_describe(struct xspace *space);

/* The text that an XSTAT_REFERENCE stands for. */
static inline struct name *xspace_referent(struct xspace *space, const struct xstat *stat)
{
    return names_find(&space->plane.stat_names, stat->bits);
}

/* The event's stat with this role, or NULL. */
static inline const struct xstat *xevent_stat(const struct xevent *event, enum role role)
{
    return event->roles >> role & 1 ? &event->stats[event->places[role]] : NULL;
}

/* The value of the event's stat with this role: empty or 0 if it has none, or one of another type. */
struct wire xspace_bytes(struct xspace *space, enum role role);
const char *xspace_text(struct xspace *space, enum role role, char out[NAME_SIZE]);
double xevent_number(const struct xevent *event, enum role role);

/* The host that a file is of: its name, less folders and suffix. */
void xplane_host_name(const char *file_name, char out[NAME_SIZE]);
