#include "storage/files/gcs_token.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "core/base/clock.h"
#include "core/base/fetch.h"
#include "core/base/json.h"

#define FILE_MODE "token-file:"

enum {
    TOKEN_BYTES = 16384,
    RENEW_EARLY_MS = 60000
};

struct gcs_token {
    char *file, *metadata_url; /* at most one is set */
    pthread_mutex_t lock;      /* guards the two below */
    char *cached;
    int64_t renew_at_ms;
};

int gcs_token_new(const char *mode, struct gcs_token **out, struct error *error)
{
    const bool from_file = text_starts(mode, FILE_MODE) && mode[strlen(FILE_MODE)];
    const char *host = getenv("GCE_METADATA_HOST");

    if (!from_file && !text_equal(mode, "metadata") && !text_equal(mode, "anonymous"))
        return FAIL(error, ERROR_INVALID_REQUEST,
                    "--gcs must be metadata, token-file:FILE, anonymous or off, not \"%s\"", mode);

    struct gcs_token *token = NEW(struct gcs_token);

    pthread_mutex_init(&token->lock, NULL);
    if (from_file)
        token->file = text_copy(mode + strlen(FILE_MODE));
    else if (text_equal(mode, "metadata"))
        token->metadata_url =
            text_format("http://%s/computeMetadata/v1/instance/service-accounts/default/token",
                        host && *host ? host : "metadata.google.internal");
    *out = token;
    return 0;
}

void gcs_token_free(struct gcs_token *token)
{
    if (!token)
        return;
    pthread_mutex_destroy(&token->lock);
    free(token->file);
    free(token->metadata_url);
    free(token->cached);
    free(token);
}

static int ask_metadata_server(struct gcs_token *token, struct error *error)
{
    const struct fetch fetch = {.url = token->metadata_url,
                                .header = "Metadata-Flavor: Google",
                                .direct = true,
                                .most_bytes = TOKEN_BYTES,
                                .connect_ms = 2000,
                                .stall_seconds = 5};
    AUTO_FETCHER struct fetcher *fetcher = fetcher_new();
    AUTO_BUFFER struct buffer reply = {0};
    const int status = fetcher_run(fetcher, &fetch, &reply, error);

    if (status < 0)
        return FAIL_IN(error, "no token from the metadata server");

    json_auto_t *json = json_loads(reply.data, 0, NULL);
    const char *text = json_get_text(json, "access_token");

    if (status != 200 || !*text || text_has_control(text))
        return FAIL(error, ERROR_STORAGE, "no token from the metadata server, which answered %d", status);
    free(token->cached);
    token->cached = text_copy(text);
    token->renew_at_ms = clock_now_ms() +
                         MIN(MAX(json_get_integer(json, "expires_in"), 0), 86400) * SECOND_MS -
                         RENEW_EARLY_MS;
    return 0;
}

/* The file is read each time, since whatever writes it also renews it. */
static int read_file(const char *path, char **out, struct error *error)
{
    AUTO_FREE char *text = NULL;

    if (text_from_file(path, TOKEN_BYTES, &text, error) < 0)
        return -1;
    if (!*text || text_has_control(text))
        return FAIL(error, ERROR_STORAGE, "%s must hold an access token on one line", path);
    *out = TAKE(text);
    return 0;
}

int gcs_token_get(struct gcs_token *token, bool renew, char **out, struct error *error)
{
    int result = 0;

    if (token->file)
        return read_file(token->file, out, error);
    pthread_mutex_lock(&token->lock);
    if (token->metadata_url && (renew || !token->cached || clock_now_ms() >= token->renew_at_ms))
        result = ask_metadata_server(token, error);
    if (result == 0)
        *out = text_copy(token->cached);
    pthread_mutex_unlock(&token->lock);
    return result;
}
