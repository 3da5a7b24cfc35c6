#include "storage/files/gcs.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "core/base/clock.h"
#include "core/base/fetch.h"
#include "core/base/json.h"
#include "core/base/program.h"

#define FILE_MODE "token-file:"

enum {
    TOKEN_BYTES = 16384,
    RENEW_EARLY_MS = 60000,
    GCLOUD_TIMEOUT_MS = 20000,
    GCLOUD_KEEP_MS = 600000, /* It doesn't say how long its token lasts. One that ends sooner gets a 401. */
    GCLOUD_REST_MS = 1000,   /* after a failure, which those who waited for it then share */
};

struct gcs_token {
    char *file;                                                 /* at most one of these two is set */
    int (*renew)(struct gcs_token *token, struct error *error); /* sets cached and renew_at_ms */
    pthread_mutex_t lock;                                       /* guards all below */
    char *cached;
    int64_t renew_at_ms;
    struct error failure;
    int64_t fail_until_ms;
};

static bool is_token(const char *text)
{
    return *text && !text_has_control(text);
}

static int ask_metadata_server(struct gcs_token *token, struct error *error)
{
    const char *host = getenv("GCE_METADATA_HOST");
    AUTO_FREE char *url = text_format("http://%s/computeMetadata/v1/instance/service-accounts/default/token",
                                      host && *host ? host : "metadata.google.internal");
    const struct fetch fetch = {.url = url,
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

    if (status != 200 || !is_token(text))
        return FAIL(error, ERROR_STORAGE, "no token from the metadata server, which answered %d", status);
    text_replace(&token->cached, text);
    token->renew_at_ms = clock_now_ms() +
                         MIN(MAX(json_get_integer(json, "expires_in"), 0), 86400) * SECOND_MS -
                         RENEW_EARLY_MS;
    return 0;
}

static int run_gcloud(char **out, struct error *error)
{
    static const char *const command[] = {"gcloud", "auth", "print-access-token", NULL};
    AUTO_FREE char *text = NULL;

    if (program_output(command, GCLOUD_TIMEOUT_MS, &text, error) < 0)
        return -1;
    if (!is_token(text) || strchr(text, ' '))
        return FAIL(error, ERROR_STORAGE, "gcloud printed something other than an access token");
    *out = TAKE(text);
    return 0;
}

static int ask_gcloud(struct gcs_token *token, struct error *error)
{
    free(TAKE(token->cached));
    if (clock_now_ms() >= token->fail_until_ms && run_gcloud(&token->cached, &token->failure) < 0)
        token->fail_until_ms = clock_now_ms() + GCLOUD_REST_MS;
    token->renew_at_ms = clock_now_ms() + GCLOUD_KEEP_MS;
    return token->cached ? 0
                         : FAIL_HINT(error, ERROR_UNAUTHORIZED,
                                     "Check that gcloud is on PATH, and run gcloud auth login.", "%s",
                                     token->failure.message);
}

/* The file is read each time, since whatever writes it also renews it. */
static int read_file(const char *path, char **out, struct error *error)
{
    AUTO_FREE char *text = NULL;

    if (text_from_file(path, TOKEN_BYTES, &text, error) < 0)
        return -1;
    if (!is_token(text))
        return FAIL(error, ERROR_STORAGE, "%s must hold an access token on one line", path);
    *out = TAKE(text);
    return 0;
}

int gcs_token_new(const char *mode, struct gcs_token **out, struct error *error)
{
    struct gcs_token token = {.lock = PTHREAD_MUTEX_INITIALIZER};

    if (text_starts(mode, FILE_MODE) && mode[strlen(FILE_MODE)])
        token.file = text_copy(mode + strlen(FILE_MODE));
    else if (text_equal(mode, "metadata"))
        token.renew = ask_metadata_server;
    else if (text_equal(mode, "gcloud"))
        token.renew = ask_gcloud;
    else if (!text_equal(mode, "anonymous"))
        return FAIL(error, ERROR_INVALID_REQUEST,
                    "--gcs must be gcloud, metadata, token-file:FILE, anonymous or off, not \"%s\"", mode);
    *out = NEW(struct gcs_token);
    **out = token;
    return 0;
}

void gcs_token_free(struct gcs_token *token)
{
    if (!token)
        return;
    pthread_mutex_destroy(&token->lock);
    free(token->file);
    free(token->cached);
    free(token);
}

/* Of many readers whose token was refused at once, only the first finds it still cached, and renews it. */
static bool needs_renewing(const struct gcs_token *token, const char *refused)
{
    return !token->cached || clock_now_ms() >= token->renew_at_ms ||
           (refused && text_equal(refused, token->cached));
}

int gcs_token_get(struct gcs_token *token, const char *refused, char **out, struct error *error)
{
    int result = 0;

    if (token->file)
        return read_file(token->file, out, error);
    pthread_mutex_lock(&token->lock);
    if (token->renew && needs_renewing(token, refused))
        result = token->renew(token, error);
    if (result == 0)
        *out = text_copy(token->cached);
    pthread_mutex_unlock(&token->lock);
    return result;
}
