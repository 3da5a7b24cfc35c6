#include "core/base/fetch.h"

#include <curl/curl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

enum {
    POLL_MS = 100
};

struct fetcher {
    CURLM *multi; /* holds the connection, and lets us look up from the transfer */
    const struct fetch *fetch;
    CURL *easy;
    struct buffer *reply;
    uint64_t received, uploaded;
    curl_off_t retry_after_seconds;
};

static const char *authorities; /* the file of CA certificates, or NULL to leave that to libcurl */

/* The wheel's libcurl was built for another system, and its own file is not on this one. */
static const char *find_authorities(void)
{
    static const char *const files[] = {
        "/etc/ssl/certs/ca-certificates.crt", /* Debian, Ubuntu, Arch */
        "/etc/pki/tls/certs/ca-bundle.crt",   /* RHEL, Amazon Linux */
        "/etc/ssl/ca-bundle.pem",             /* SUSE */
        "/etc/ssl/cert.pem",
    };
    const char *own = curl_version_info(CURLVERSION_NOW)->cainfo;

    if (!own || access(own, R_OK) == 0)
        return NULL;
    for (size_t i = 0; i < COUNT(files); i++)
        if (access(files[i], R_OK) == 0)
            return files[i];
    return files[0]; /* for the error to name */
}

static void initialise(void)
{
    curl_global_init(CURL_GLOBAL_DEFAULT);
    authorities = find_authorities();
}

struct fetcher *fetcher_new(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct fetcher *fetcher = NEW(struct fetcher);

    pthread_once(&once, initialise);
    fetcher->multi = curl_multi_init();
    return fetcher;
}

void fetcher_release(struct fetcher **fetcher)
{
    if (*fetcher)
        curl_multi_cleanup((*fetcher)->multi);
    free(*fetcher);
}

static size_t receive(char *data, size_t size, size_t count, void *context)
{
    struct fetcher *fetcher = context;
    const struct fetch *fetch = fetcher->fetch;
    const size_t bytes = size * count;
    long status = 0;

    if (fetch->is_secret)
        return bytes;
    curl_easy_getinfo(fetcher->easy, CURLINFO_RESPONSE_CODE, &status);
    if (fetch->take && status == 200)
        fetch->take(fetch->context, fetcher->received, data, bytes);
    else if (fetcher->received + bytes <= fetch->most_bytes)
        buffer_add(fetcher->reply, data, bytes);
    else
        return 0;
    fetcher->received += bytes;
    return bytes;
}

static size_t give(char *out, size_t size, size_t count, void *context)
{
    struct fetcher *fetcher = context;
    struct input *upload = fetcher->fetch->upload;
    const size_t bytes = MIN(size * count, upload->size - fetcher->uploaded);
    struct error ignored;

    if (bytes > 0 && upload->read(upload, fetcher->uploaded, out, bytes, &ignored) < 0)
        return CURL_READFUNC_ABORT;
    fetcher->uploaded += bytes;
    return bytes;
}

static struct curl_slist *make_headers(const struct fetch *fetch)
{
    AUTO_FREE char *bearer = fetch->token ? text_format("Authorization: Bearer %s", fetch->token) : NULL;
    const char *const lines[] = {bearer, fetch->header,
                                 fetch->json_body ? "Content-Type: application/json" : NULL};
    struct curl_slist *headers = NULL;

    for (size_t i = 0; i < COUNT(lines); i++)
        if (lines[i])
            headers = curl_slist_append(headers, lines[i]);
    return headers;
}

static void configure(CURL *easy, struct fetcher *fetcher, struct curl_slist *headers)
{
    const struct fetch *fetch = fetcher->fetch;

    curl_easy_setopt(easy, CURLOPT_URL, fetch->url);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "pathprof/" PATHPROF_VERSION);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS, (long)fetch->connect_ms);
    curl_easy_setopt(easy, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(easy, CURLOPT_LOW_SPEED_TIME, (long)fetch->stall_seconds);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, receive);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, fetcher);
    if (authorities) {
        curl_easy_setopt(easy, CURLOPT_CAINFO, authorities);
        curl_easy_setopt(easy, CURLOPT_PROXY_CAINFO, authorities);
    }
    if (fetch->json_body)
        curl_easy_setopt(easy, CURLOPT_POSTFIELDS, fetch->json_body);
    if (fetch->upload) {
        curl_easy_setopt(easy, CURLOPT_POST, 1L);
        curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)fetch->upload->size);
        curl_easy_setopt(easy, CURLOPT_READFUNCTION, give);
        curl_easy_setopt(easy, CURLOPT_READDATA, fetcher);
    }
    if (fetch->method)
        curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, fetch->method);
    if (fetch->direct)
        curl_easy_setopt(easy, CURLOPT_PROXY, "");
}

static CURLcode transfer(struct fetcher *fetcher, CURL *easy)
{
    const struct fetch *fetch = fetcher->fetch;
    int running = 1, left;
    long sent = 0;

    if (curl_multi_add_handle(fetcher->multi, easy) != CURLM_OK)
        return CURLE_OUT_OF_MEMORY;
    while (curl_multi_perform(fetcher->multi, &running) == CURLM_OK && running) {
        curl_easy_getinfo(easy, CURLINFO_REQUEST_SIZE, &sent);
        if (fetch->abandon && fetch->abandon(fetch->context, sent > 0))
            break;
        curl_multi_poll(fetcher->multi, NULL, 0, POLL_MS, NULL);
    }

    const CURLMsg *done = curl_multi_info_read(fetcher->multi, &left);
    const CURLcode result = done ? done->data.result : CURLE_ABORTED_BY_CALLBACK;

    curl_multi_remove_handle(fetcher->multi, easy);
    return result;
}

static enum error_code classify(CURLcode result)
{
    switch (result) {
    case CURLE_ABORTED_BY_CALLBACK:
        return ERROR_TIMEOUT;
    case CURLE_UNSUPPORTED_PROTOCOL:
    case CURLE_WEIRD_SERVER_REPLY:
    case CURLE_WRITE_ERROR:
        return ERROR_TARGET_ERROR;
    default:
        return ERROR_TARGET_UNREACHABLE;
    }
}

int fetcher_run(struct fetcher *fetcher, const struct fetch *fetch, struct buffer *reply, struct error *error)
{
    struct curl_slist *headers = make_headers(fetch);
    CURL *easy = curl_easy_init();
    char detail[CURL_ERROR_SIZE] = "";
    long status = 0;

    fetcher->fetch = fetch;
    fetcher->easy = easy;
    fetcher->reply = reply;
    fetcher->received = fetcher->uploaded = 0;
    reply->size = 0;
    buffer_add(reply, "", 0);
    configure(easy, fetcher, headers);
    if (!fetch->is_secret)
        curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, detail);

    const CURLcode result = transfer(fetcher, easy);

    curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_getinfo(easy, CURLINFO_RETRY_AFTER, &fetcher->retry_after_seconds);
    curl_easy_cleanup(easy);
    curl_slist_free_all(headers);
    if (result == CURLE_WRITE_ERROR)
        return FAIL(error, classify(result), "the reply is longer than the %zu bytes expected",
                    fetch->most_bytes);
    if (result != CURLE_OK)
        return FAIL(error, classify(result), "%s", *detail ? detail : curl_easy_strerror(result));
    return (int)status;
}

int64_t fetcher_retry_after_seconds(const struct fetcher *fetcher)
{
    return MAX(fetcher->retry_after_seconds, 0);
}
