/* Walks the files of a trace a little at a time, and compresses what chrome.c makes of them. */
#include "analysis/export/perfetto.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/param.h>

#include "analysis/export/chrome.h"
#include "analysis/export/gzip.h"

#define TEXT_PIECE_SIZE (1 << 20)

/* What the walk looks for next. */
enum level {
    NEXT_FILE,
    NEXT_PLANE,
    NEXT_LINE,
    NEXT_EVENT,
    FINISHED,
};

struct perfetto {
    const struct xplane_files *files;
    int64_t *starts_ns; /* of each file, on the wall clock; 0 if unknown */
    int64_t origin_ns;  /* the earliest of them, which is 0 in the export */

    enum level level;
    size_t index;
    struct xspace *space;
    struct programs programs; /* of the file */
    int64_t line_ns;

    struct chrome chrome;
    struct gzip *gzip;
    struct error failure; /* kept, so that a broken export can never end as a whole one does */
};

/* The clock */

static int find_stated_start(struct xspace *space, int64_t *start_ns, struct error *error)
{
    int more;

    while ((more = xspace_next_plane(space, error)) > 0) {
        if (!text_equal(space->plane.name, XSPACE_CLOCK_PLANE))
            continue;
        if (xspace_enter_plane(space, error) < 0)
            return -1;
        *start_ns = space->plane.start_time_ns;
    }
    return more;
}

static int find_earliest_line(struct xspace *space, int64_t *start_ns, struct error *error)
{
    int more;

    while ((more = xspace_next_plane(space, error)) > 0) {
        while ((more = xspace_next_line(space, error)) > 0) {
            const int64_t line_ns = space->line.timestamp_ns;

            if (line_ns >= XSPACE_WALL_CLOCK_NS && (*start_ns == 0 || line_ns < *start_ns))
                *start_ns = line_ns;
        }
        if (more < 0)
            return -1;
    }
    return more;
}

/* This also finds a file that is cut short, before anything is sent. */
static int find_start(const struct xplane_files *files, size_t index, int64_t *start_ns, struct error *error)
{
    AUTO_XSPACE struct xspace *space = NULL;

    if (xspace_open(files, index, &space, error) < 0 || find_stated_start(space, start_ns, error) < 0)
        return -1;
    if (*start_ns > 0)
        return 0;
    xspace_seek(space, 0);
    return find_earliest_line(space, start_ns, error);
}

static int64_t line_start_ns(const struct perfetto *perfetto)
{
    const int64_t limit = INT64_MAX / 2,
                  line_ns = MAX(perfetto->space->line.timestamp_ns, -XSPACE_WALL_CLOCK_NS);
    const int64_t start_ns = perfetto->starts_ns[perfetto->index];

    if (line_ns >= XSPACE_WALL_CLOCK_NS)
        return MAX(MIN(line_ns - perfetto->origin_ns, limit), -limit);
    return line_ns + (start_ns > 0 ? MIN(start_ns - perfetto->origin_ns, limit) : 0);
}

/* The walk */

/* A TPU's planes come before the one that holds its programs. */
static int list_programs(struct perfetto *perfetto, struct error *error)
{
    struct xspace *space = perfetto->space;
    int more;

    while ((more = xspace_next_plane(space, error)) > 0 &&
           !text_equal(space->plane.name, XSPACE_METADATA_PLANE))
        continue;
    if (more < 0 || (more > 0 && programs_list(&perfetto->programs, space, error) < 0))
        return -1;
    xspace_seek(space, 0);
    return 0;
}

static int next_file(struct perfetto *perfetto, struct error *error)
{
    if (perfetto->index == perfetto->files->count) {
        chrome_end(&perfetto->chrome);
        perfetto->level = FINISHED;
        return 0;
    }
    if (xspace_open(perfetto->files, perfetto->index, &perfetto->space, error) < 0)
        return -1;
    perfetto->space->keep_long_names = true;
    perfetto->level = NEXT_PLANE;
    return list_programs(perfetto, error);
}

static int next_plane(struct perfetto *perfetto, struct error *error)
{
    const int more = xspace_next_plane(perfetto->space, error);

    if (more > 0) {
        perfetto->level = NEXT_LINE;
        return xspace_enter_plane(perfetto->space, error);
    }
    if (more < 0 || xspace_check_end(perfetto->space, error) < 0)
        return -1;
    if (perfetto->programs.failure.code) {
        *error = perfetto->programs.failure;
        return -1;
    }
    programs_clear(&perfetto->programs);
    xspace_free(TAKE(perfetto->space));
    perfetto->index++;
    perfetto->level = NEXT_FILE;
    return 0;
}

static int next_line(struct perfetto *perfetto, struct error *error)
{
    const int more = xspace_next_line(perfetto->space, error);
    char host[NAME_SIZE];

    if (more > 0) {
        perfetto->line_ns = line_start_ns(perfetto);
        perfetto->level = NEXT_EVENT;
    } else if (more == 0) {
        xplane_host_name(perfetto->files->names[perfetto->index], host);
        chrome_end_plane(&perfetto->chrome, host, &perfetto->space->plane);
        perfetto->level = NEXT_PLANE;
    }
    return more;
}

static int next_event(struct perfetto *perfetto, struct error *error)
{
    const int more = xspace_next_event(perfetto->space, error);

    if (more > 0) {
        chrome_add_event(&perfetto->chrome, perfetto->space, &perfetto->programs, perfetto->line_ns);
    } else if (more == 0) {
        chrome_end_line(&perfetto->chrome, &perfetto->space->line);
        perfetto->level = NEXT_LINE;
    }
    return more;
}

/* The pieces */

static bool lacks_text(const struct perfetto *perfetto)
{
    return !perfetto->failure.code && perfetto->level != FINISHED &&
           perfetto->chrome.text.size < TEXT_PIECE_SIZE;
}

static void make_text(struct perfetto *perfetto)
{
    static int (*const advance[])(struct perfetto *, struct error *) = {[NEXT_FILE] = next_file,
                                                                        [NEXT_PLANE] = next_plane,
                                                                        [NEXT_LINE] = next_line,
                                                                        [NEXT_EVENT] = next_event};

    while (lacks_text(perfetto))
        if (advance[perfetto->level](perfetto, &perfetto->failure) < 0)
            error_prefix(&perfetto->failure, "%s", perfetto->files->names[perfetto->index]);
}

static void add_piece(struct perfetto *perfetto)
{
    make_text(perfetto);
    if (perfetto->failure.code)
        return;

    const struct buffer *text = chrome_take_text(&perfetto->chrome);

    gzip_add_piece(perfetto->gzip, text->data, text->size, perfetto->level == FINISHED);
}

struct compression {
    struct gzip *gzip;
    void *out;
    size_t size; /* of out, and then of what was put there */
};

static void *compress(void *context)
{
    struct compression *compression = context;

    compression->size = gzip_read(compression->gzip, compression->out, compression->size);
    return NULL;
}

/* Compressing a piece takes about as long as making the next, so the two run side by side. */
static size_t compress_and_make_text(struct perfetto *perfetto, void *out, size_t size)
{
    struct compression compression = {perfetto->gzip, out, size};
    pthread_t thread;

    if (lacks_text(perfetto) && pthread_create(&thread, NULL, compress, &compression) == 0) {
        make_text(perfetto);
        pthread_join(thread, NULL);
    } else {
        compress(&compression);
    }
    return compression.size;
}

static void perfetto_release(struct perfetto **perfetto)
{
    perfetto_free(*perfetto);
}

int perfetto_new(const struct xplane_files *files, struct perfetto **out, struct error *error)
{
    AUTO(perfetto_release) struct perfetto *perfetto = NEW(struct perfetto);

    perfetto->files = files;
    perfetto->starts_ns = memory_new(files->count, sizeof *perfetto->starts_ns);
    for (size_t i = 0; i < files->count; i++) {
        int64_t *start_ns = &perfetto->starts_ns[i];

        if (find_start(files, i, start_ns, error) < 0)
            return FAIL_IN(error, "%s", files->names[i]);
        if (*start_ns > 0 && (perfetto->origin_ns == 0 || *start_ns < perfetto->origin_ns))
            perfetto->origin_ns = *start_ns;
    }
    perfetto->gzip = gzip_new();
    chrome_begin(&perfetto->chrome);
    *out = TAKE(perfetto);
    return 0;
}

ssize_t perfetto_read(struct perfetto *perfetto, void *out, size_t size, struct error *error)
{
    size_t filled = 0;

    do {
        if (gzip_wants_piece(perfetto->gzip))
            add_piece(perfetto);
        if (perfetto->failure.code) {
            *error = perfetto->failure;
            return -1;
        }
        filled += compress_and_make_text(perfetto, (char *)out + filled, size - filled);
    } while (filled < size && gzip_wants_piece(perfetto->gzip));
    return (ssize_t)filled;
}

void perfetto_free(struct perfetto *perfetto)
{
    if (!perfetto)
        return;
    gzip_free(perfetto->gzip);
    chrome_clear(&perfetto->chrome);
    programs_clear(&perfetto->programs);
    xspace_free(perfetto->space);
    free(perfetto->starts_ns);
    free(perfetto);
}
