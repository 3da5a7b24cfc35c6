#include "storage/files/gcs.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "core/base/clock.h"
#include "core/base/fetch.h"
#include "core/model/location.h"
#include "storage/files/spool.h"

enum {
    ATTEMPTS = 6,
    FIRST_BACKOFF_MS = 200,
    PATIENCE_MS = 20000, /* no attempt begins later than this */
    MOST_PAGES = 1000,
    WINDOW_BYTES = 4 << 20,
};

struct gcs {
    char *endpoint;
    char *billing; /* ends every URL's query: "&userProject=NAME", or "" */
    bool emulated;
    struct gcs_token *token;
};

/* An object, read a window at a time, since each request is costly. */
struct object {
    struct input input;
    struct gcs *gcs;
    struct fetcher *fetcher;
    char *url;
    struct buffer window;
    uint64_t window_offset;
};

int gcs_new(const struct gcs_access *access, struct gcs **out, struct error *error)
{
    const char *emulator = getenv("STORAGE_EMULATOR_HOST");
    struct gcs_token *token;

    if (gcs_token_new(access->mode, &token, error) < 0)
        return -1;

    struct gcs *gcs = NEW(struct gcs);
    AUTO_FREE char *project = text_url_escape(access->user_project ? access->user_project : "");

    gcs->billing = text_format("%s%s", *project ? "&userProject=" : "", project);
    gcs->token = token;
    gcs->emulated = emulator && *emulator;
    if (gcs->emulated)
        gcs->endpoint = text_format("%s%.*s", strstr(emulator, "://") ? "" : "http://",
                                    (int)strlen(emulator) - text_ends(emulator, "/"), emulator);
    else
        gcs->endpoint = text_copy("https://storage.googleapis.com");
    *out = gcs;
    return 0;
}

void gcs_free(struct gcs *gcs)
{
    if (!gcs)
        return;
    gcs_token_free(gcs->token);
    free(gcs->endpoint);
    free(gcs->billing);
    free(gcs);
}

/* *token is the one that was just refused, or NULL, and becomes the one that this attempt used. */
static int attempt(struct gcs *gcs, struct fetcher *fetcher, struct fetch fetch, char **token,
                   struct buffer *reply, struct error *error)
{
    AUTO_FREE char *refused = TAKE(*token);

    if (gcs_token_get(gcs->token, refused, token, error) < 0)
        return -1;
    fetch.token = *token;
    return fetcher_run(fetcher, &fetch, reply, error);
}

static int refuse(const struct fetch *fetch, int status, const struct buffer *reply, struct error *error)
{
    if (status < 0) {
        if (error->code != ERROR_UNAUTHORIZED)
            error_hint(error, "Check the network and the --gcs mode.");
        error->code = ERROR_STORAGE;
        return FAIL_IN(error, "cannot reach Cloud Storage");
    }

    json_auto_t *body = json_loads(reply->data, 0, NULL);
    const char *message = json_get_text(json_object_get(body, "error"), "message");

    error_set(error, status == 404 ? ERROR_NOT_FOUND : ERROR_STORAGE, "Cloud Storage answered %d: %s", status,
              message);
    if (status == 400 && strcasestr(message, "requester pays"))
        error_hint(error, "Name the project that pays, with --gcs-user-project.");
    else if (status == 403 && strstr(message, "serviceusage"))
        error_hint(error, "pathprof's own identity needs roles/serviceusage.serviceUsageConsumer on the "
                          "project of --gcs-user-project.");
    else if (status == 401 || status == 403)
        error_hint(error, "pathprof's own identity needs roles/storage.%s on the bucket.",
                   fetch->upload || fetch->method ? "objectUser" : "objectViewer");
    return -1;
}

/* Google asks for exponential backoff with jitter after 408, 429, 5xx and broken connections. */
static bool may_pass(int status, const struct error *error)
{
    return status < 0 ? error->code != ERROR_UNAUTHORIZED : status == 408 || status == 429 || status >= 500;
}

/* Completes the request, whose URL must have a query. */
static int request(struct gcs *gcs, struct fetcher *fetcher, struct fetch fetch, struct buffer *reply,
                   struct error *error)
{
    AUTO_FREE char *billed_url = text_format("%s%s", fetch.url, gcs->billing);
    AUTO_FREE char *token = NULL;
    const int64_t give_up_ms = clock_now_ms() + PATIENCE_MS;
    int status = 0;

    fetch.url = billed_url;
    fetch.direct = gcs->emulated;
    fetch.most_bytes = 2 * (size_t)WINDOW_BYTES;
    fetch.connect_ms = 5000;
    fetch.stall_seconds = 15;
    for (int64_t tries = 1, backoff_ms = FIRST_BACKOFF_MS;; tries++, backoff_ms *= 2) {
        const bool was_refused = status == 401;

        if (!was_refused)
            free(TAKE(token));
        status = attempt(gcs, fetcher, fetch, &token, reply, error);
        if (status == 200 || status == 204 || status == 206)
            return status;
        if (status == 401 && !was_refused)
            continue;
        if (tries >= ATTEMPTS || clock_now_ms() > give_up_ms || !may_pass(status, error))
            return refuse(&fetch, status, reply, error);
        clock_sleep_ms(backoff_ms / 2 + clock_now_us() % (backoff_ms / 2));
    }
}

static int get_json(struct gcs *gcs, struct fetcher *fetcher, const char *url, json_t **out,
                    struct error *error)
{
    AUTO_BUFFER struct buffer reply = {0};

    if (request(gcs, fetcher, (struct fetch){url}, &reply, error) < 0)
        return -1;
    if (!(*out = json_loads(reply.data, 0, NULL)))
        return FAIL(error, ERROR_STORAGE, "Cloud Storage's answer is not JSON");
    return 0;
}

/* The URL of the bucket's objects, with what follows the bucket in a location in *prefix, ending in '/'. */
static char *objects_url(const struct gcs *gcs, const char *folder, char **prefix)
{
    const char *bucket = folder + strlen(BUCKET_SCHEME), *path = strchrnul(bucket, '/');

    *prefix = *path ? text_format("%s/", path + 1) : text_copy("");
    return text_format("%s/storage/v1/b/%.*s/o", gcs->endpoint, (int)(path - bucket), bucket);
}

static char *object_url(const struct gcs *gcs, const char *folder, const char *name)
{
    AUTO_FREE char *prefix = NULL;
    AUTO_FREE char *objects = objects_url(gcs, folder, &prefix);
    AUTO_FREE char *path = text_format("%s%s", prefix, name);
    AUTO_FREE char *escaped = text_url_escape(path);

    return text_format("%s/%s", objects, escaped);
}

static int64_t object_size(const json_t *object)
{
    int64_t size = 0;

    return text_to_integer(json_get_text(object, "size"), &size) ? MAX(size, 0) : 0;
}

static void add_page(const json_t *page, const char *prefix, struct listing *listing)
{
    const size_t skip = strlen(prefix);

    FOREACH_ITEM(item, json_object_get(page, "items")) {
        const char *name = json_get_text(item, "name");

        /* An object named like the folder only stands for it. */
        if (text_starts(name, prefix) && name[skip] && !strchr(name + skip, '/'))
            file_list_put(&listing->files, name + skip, object_size(item));
    }
    FOREACH_ITEM(item, json_object_get(page, "prefixes")) {
        const char *name = json_string_value(item);

        if (!text_starts(name, prefix) || strlen(name) <= skip + 1)
            continue;

        AUTO_FREE char *folder = text_copy_n(name + skip, strlen(name) - skip - 1);

        file_list_put(&listing->folders, folder, 0);
    }
}

int gcs_list(struct gcs *gcs, const char *folder, struct listing *listing, struct error *error)
{
    AUTO_FETCHER struct fetcher *fetcher = fetcher_new();
    AUTO_FREE char *prefix = NULL;
    AUTO_FREE char *objects = objects_url(gcs, folder, &prefix);
    AUTO_FREE char *escaped = text_url_escape(prefix);
    AUTO_FREE char *next = text_copy("");

    for (int pages = 0; pages < MOST_PAGES; pages++) {
        AUTO_FREE char *url = text_format("%s?prefix=%s&delimiter=%%2F%s%s", objects, escaped,
                                          *next ? "&pageToken=" : "", next);
        json_auto_t *page = NULL;

        if (get_json(gcs, fetcher, url, &page, error) < 0)
            return -1;
        add_page(page, prefix, listing);
        free(next);
        next = text_url_escape(json_get_text(page, "nextPageToken"));
        if (!*next)
            return 0;
    }
    return FAIL(error, ERROR_STORAGE, "the listing of %s runs to over %d pages", folder, MOST_PAGES);
}

static int move_window(struct object *object, uint64_t offset, struct error *error)
{
    const uint64_t size = MIN(object->input.size - offset, WINDOW_BYTES);
    AUTO_FREE char *range = text_format("Range: bytes=%" PRIu64 "-%" PRIu64, offset, offset + size - 1);
    const int status = request(object->gcs, object->fetcher, (struct fetch){object->url, .header = range},
                               &object->window, error);

    object->window_offset = status == 200 ? 0 : offset;
    if (status >= 0 && object->window.size == (status == 200 ? object->input.size : size))
        return 0;
    object->window.size = 0;
    if (status >= 0)
        error_set(error, ERROR_STORAGE, "the object changed while it was being read");
    error->code = ERROR_STORAGE;
    return -1;
}

static int object_read(struct input *input, uint64_t offset, void *out, size_t size, struct error *error)
{
    struct object *object = CONTAINER_OF(input, struct object, input);

    for (size_t done = 0; done < size;) {
        const uint64_t at = offset + done;

        if ((at < object->window_offset || at >= object->window_offset + object->window.size) &&
            move_window(object, at, error) < 0)
            return -1;

        const size_t start = at - object->window_offset,
                     length = MIN(size - done, object->window.size - start);

        memcpy((char *)out + done, object->window.data + start, length);
        done += length;
    }
    return 0;
}

static void object_free(struct input *input)
{
    struct object *object = CONTAINER_OF(input, struct object, input);

    fetcher_release(&object->fetcher);
    buffer_clear(&object->window);
    free(object->url);
    free(object);
}

static void spool_piece(void *spool, uint64_t offset, const void *data, size_t size)
{
    spool_write(spool, offset, data, size);
}

/* For an object with Content-Encoding: gzip, Cloud Storage ignores ranges and does not know the plain size.
 * It is asked for as it is stored, so that its checksum comes along. */
static int open_gzipped(struct gcs *gcs, struct fetcher *fetcher, const char *url, struct input **out,
                        struct error *error)
{
    AUTO_SPOOL struct spool *spool = spool_new();
    AUTO_BUFFER struct buffer refusal = {0};
    const struct fetch fetch = {url, .header = "Accept-Encoding: gzip", .take = spool_piece,
                                .context = spool};

    return request(gcs, fetcher, fetch, &refusal, error) < 0 ? -1 : spool_finish(spool, out, error);
}

int gcs_open(struct gcs *gcs, const char *folder, const char *name, struct input **out, struct error *error)
{
    AUTO_FETCHER struct fetcher *fetcher = fetcher_new();
    AUTO_FREE char *url = object_url(gcs, folder, name);
    AUTO_FREE char *metadata_url = text_format("%s?alt=json", url);
    json_auto_t *metadata = NULL;

    if (get_json(gcs, fetcher, metadata_url, &metadata, error) < 0)
        return -1;

    /* Naming the generation keeps all windows to one version of the object. */
    AUTO_FREE char *generation = text_url_escape(json_get_text(metadata, "generation"));
    AUTO_FREE char *media_url =
        text_format("%s?alt=media%s%s", url, *generation ? "&generation=" : "", generation);

    if (strcasecmp(json_get_text(metadata, "contentEncoding"), "gzip") == 0)
        return open_gzipped(gcs, fetcher, media_url, out, error);

    struct object *object = NEW(struct object);

    object->input = (struct input){(uint64_t)object_size(metadata), object_read, object_free};
    object->gcs = gcs;
    object->fetcher = TAKE(fetcher);
    object->url = TAKE(media_url);
    *out = &object->input;
    return 0;
}

int gcs_put(struct gcs *gcs, const char *folder, const char *name, struct input *content, struct error *error)
{
    AUTO_FETCHER struct fetcher *fetcher = fetcher_new();
    AUTO_BUFFER struct buffer reply = {0};
    AUTO_FREE char *object = object_url(gcs, folder, name);
    const char *path = object + strlen(gcs->endpoint), *slash = strrchr(path, '/');
    AUTO_FREE char *url = text_format("%s/upload%.*s?uploadType=media&name=%s", gcs->endpoint,
                                      (int)(slash - path), path, slash + 1);
    const struct fetch fetch = {url, .upload = content, .header = "Content-Type: application/octet-stream"};

    return request(gcs, fetcher, fetch, &reply, error) < 0 ? -1 : 0;
}

int gcs_remove(struct gcs *gcs, const char *folder, const char *name, struct error *error)
{
    AUTO_FETCHER struct fetcher *fetcher = fetcher_new();
    AUTO_BUFFER struct buffer reply = {0};
    AUTO_FREE char *object = object_url(gcs, folder, name);
    AUTO_FREE char *url = text_format("%s?alt=json", object);
    const int status = request(gcs, fetcher, (struct fetch){url, .method = "DELETE"}, &reply, error);

    return status < 0 && error->code != ERROR_NOT_FOUND ? -1 : 0;
}
