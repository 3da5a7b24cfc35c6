#include "storage/mirror/copies.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <zlib.h>

#include "core/base/clock.h"
#include "storage/database/data_dir.h"
#include "storage/files/archive.h"
#include "storage/files/local.h"
#include "storage/files/room.h"

#define SUFFIX ".db.gz"
#define MARKS "mirror"
#define MARK_MS (3650 * DAY_MS)
#define OWN_COPY "own.db"

enum {
    LIFE_LENGTH = TRACE_ID_SIZE - 1,
    NUMBER_DIGITS = 10,
    BLOCK_BYTES = 64 << 10,
    MOST_ROUNDS = 5,
    AGAIN = 1, /* what was listed has turned out wrong */
};

char *copy_name(const char *life, int64_t number)
{
    return text_format("%s-%0*" PRId64 SUFFIX, life, NUMBER_DIGITS, number);
}

/* The number, or 0 for a file that is not a copy. */
static int64_t parse_name(const char *name, char life[TRACE_ID_SIZE])
{
    text_print(life, TRACE_ID_SIZE, "%s", name);

    const int64_t number =
        trace_is_id(life) && name[LIFE_LENGTH] ? strtoll(name + LIFE_LENGTH + 1, NULL, 10) : 0;
    AUTO_FREE char *proper = copy_name(life, number);

    return text_equal(name, proper) ? MAX(number, 0) : 0;
}

int holdings_read(struct store *store, json_t **out, struct error *error)
{
    return store_marks(store, MARKS, out, error);
}

int holdings_put(struct store *store, const char *life, int64_t number, struct error *error)
{
    AUTO_FREE char *name = text_format(MARKS "/%s", life);

    return store_mark_put(store, name, number, MARK_MS, error);
}

static char *in_scratch(const struct copies *copies, const char *name)
{
    return text_format("%s/%s", copies->scratch, name);
}

static int clear_scratch(const struct copies *copies, struct error *error)
{
    archive_remove(copies->scratch);
    return local_make_private_folder(copies->scratch, error);
}

static int compress_file(struct input *input, const char *path, struct error *error)
{
    const struct stream plain = stream_of_input(&(struct input_cursor){input});
    AUTO_FREE char *block = memory_new(1, BLOCK_BYTES);
    gzFile file = gzopen(path, "wbe1");
    ssize_t size = 1;

    while (file && (size = plain.read(plain.context, block, BLOCK_BYTES, error)) > 0 &&
           gzwrite(file, block, (unsigned)size) == size)
        continue;
    if (gzclose(file) != Z_OK || size != 0)
        return FAIL_HINT(error, ERROR_STORAGE, "Free some space on its disk.", "cannot write %s", path);
    return 0;
}

static int add(const struct copies *copies, const char *name, int64_t *bytes, struct error *error)
{
    AUTO_FREE char *plain_path = in_scratch(copies, OWN_COPY);
    AUTO_FREE char *packed_path = in_scratch(copies, name);
    AUTO_INPUT struct input *plain = NULL;
    AUTO_INPUT struct input *packed = NULL;

    if (room_check(copies->scratch, error) < 0 || backup_make(copies->data_dir, plain_path, error) < 0 ||
        local_open(copies->scratch, OWN_COPY, &plain, error) < 0 ||
        compress_file(plain, packed_path, error) < 0 || local_open(copies->scratch, name, &packed, error) < 0)
        return -1;
    *bytes = (int64_t)packed->size;
    return files_put(copies->files, copies->location, name, packed, error);
}

int copies_add(const struct copies *copies, const char *name, int64_t *bytes, struct error *error)
{
    const int result = clear_scratch(copies, error) < 0 ? -1 : add(copies, name, bytes, error);

    archive_remove(copies->scratch);
    return result;
}

/* One try at gathering. */
struct round {
    const struct copies *copies;
    struct gathering *gathering;
    json_t *holdings; /* of all the sources together */
    json_t *sources;  /* the names of the files to merge, in the scratch folder, oldest first */
};

static int download(const struct copies *copies, const char *name, struct error *error)
{
    AUTO_INPUT struct input *input = NULL;

    if (files_open(copies->files, copies->location, name, &input, error) < 0)
        return -1;

    struct input_cursor cursor = {input};
    AUTO_GUNZIP struct gunzip *gunzip = gunzip_new(stream_of_input(&cursor));

    return local_put_private(copies->scratch, name, gunzip_stream(gunzip), error);
}

static int take_source(struct round *round, const char *name, struct error *error)
{
    AUTO_FREE char *path = in_scratch(round->copies, name);
    AUTO_STORE struct store *store = NULL;
    json_auto_t *holdings = NULL;
    char own_life[TRACE_ID_SIZE];
    const int64_t own_number = parse_name(name, own_life);

    if (download(round->copies, name, error) < 0 || store_open_copy(path, &store, error) < 0 ||
        holdings_read(store, &holdings, error) < 0)
        return -1;
    json_object_set_new(holdings, own_life, json_integer(own_number));
    FOREACH_MEMBER(life, number, holdings) {
        if (json_integer_value(number) > json_get_integer(round->holdings, life))
            json_object_set(round->holdings, life, number);
    }
    json_array_insert_new(round->sources, 0, json_string(name));
    return 0;
}

static void pass_over(struct gathering *gathering, const char *name, const struct error *error)
{
    json_object_set_new(gathering->unread, name, json_text(error->message));
}

static int newest_first(const struct file *a, const struct file *b)
{
    return strcmp(b->name, a->name);
}

/* The newest copy usually holds all the others, which then need not be read. */
static int choose_sources(struct round *round, struct error *error)
{
    struct gathering *gathering = round->gathering;
    AUTO_LISTING struct listing listing = {0};

    if (files_list(round->copies->files, round->copies->location, &listing, error) < 0)
        return -1;
    HASH_SORT(listing.files.first, newest_first);
    FOREACH_FILE(file, &listing.files) {
        char life[TRACE_ID_SIZE];
        const int64_t number = parse_name(file->name, life);

        if (gathering->is_given_up)
            return FAIL(error, ERROR_TIMEOUT, "it took too long");
        if (!number || json_object_get(gathering->unread, file->name))
            continue;
        if (number <= json_get_integer(round->holdings, life) || take_source(round, file->name, error) == 0)
            json_array_insert_new(gathering->held, 0, json_string(file->name));
        else if (error->code == ERROR_NOT_FOUND) /* a service that is just ending has written its next */
            return AGAIN;
        else
            pass_over(gathering, file->name, error);
    }
    return 0;
}

/* It is as old as its latest life. One that has never been mirrored counts as the newest. */
static int add_own_database(struct round *round, struct error *error)
{
    AUTO_FREE char *path = in_scratch(round->copies, OWN_COPY);
    const char *latest = NULL;
    size_t place = json_array_size(round->sources);

    FOREACH_MEMBER(life, number, round->gathering->own) {
        latest = !latest || strcmp(life, latest) > 0 ? life : latest;
    }
    while (latest && place > 0 &&
           strcmp(json_string_value(json_array_get(round->sources, place - 1)), latest) > 0)
        place--;
    json_array_insert_new(round->sources, place, json_string(OWN_COPY));
    return backup_make(round->copies->data_dir, path, error);
}

static int merge_sources(struct round *round, struct error *error)
{
    AUTO_FREE char *gathered = in_scratch(round->copies, GATHERED_FILE);
    AUTO_STORE struct store *store = NULL;

    if ((round->gathering->own && add_own_database(round, error) < 0) ||
        store_open(gathered, STORE_WRITER, &store, error) < 0)
        return -1;
    FOREACH_ITEM(source, round->sources) {
        const char *name = json_string_value(source);
        AUTO_FREE char *path = in_scratch(round->copies, name);

        if (store_merge(store, path, error) == 0)
            continue;
        if (text_equal(name, OWN_COPY))
            return -1;
        pass_over(round->gathering, name, error);
        return AGAIN;
    }
    FOREACH_MEMBER(life, number, round->holdings) {
        holdings_put(store, life, json_integer_value(number), error);
    }
    return store_commit(store, error);
}

static int try_gathering(const struct copies *copies, struct gathering *gathering, struct error *error)
{
    json_auto_t *holdings = gathering->own ? json_deep_copy(gathering->own) : json_object();
    json_auto_t *sources = json_array();
    struct round round = {copies, gathering, holdings, sources};

    json_array_clear(gathering->held);

    const int result = clear_scratch(copies, error) < 0 ? -1 : choose_sources(&round, error);

    gathering->merged = json_array_size(sources);
    return result == 0 && gathering->merged > 0 ? merge_sources(&round, error) : result;
}

int copies_gather(const struct copies *copies, struct gathering *gathering, struct error *error)
{
    int result = AGAIN;

    for (int rounds = 0; result == AGAIN && rounds < MOST_ROUNDS; rounds++)
        result = try_gathering(copies, gathering, error);
    return result == 0 ? 0 : -1;
}
