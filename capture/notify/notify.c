#include "capture/notify/notify.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <zlib.h>

#include "core/base/clock.h"
#include "core/base/fetch.h"
#include "core/base/log.h"

enum {
    GAP_MS = 1000, /* Slack and Google Chat each take a message a second */
    LONGEST_BACKOFF_MS = 300000,
    LONGEST_RETRY_AFTER_S = 3600,
    POST_MS = 15000,
    LAST_CALL_MS = 3000,
    MOST_REFUSALS = 3,
};

/* While a post is under way, it belongs to a worker. */
struct post {
    char id[TRACE_ID_SIZE];
    char *body;
    int64_t begins_ms, retry_after_s;
    int status;
    struct error error;
};

struct webhook {
    struct notifier *notifier;
    const char *url;
    size_t number; /* what the log calls it */
    char key[9];   /* what the database calls it: too short a hash to find the URL by */
    bool is_busy;  /* posting, or waiting to try again */
    bool is_failing, has_overflowed;
    int refusals;
    int64_t backoff_ms, posted_ms;
    struct post post;
    struct timer retry;
};

struct notifier {
    struct engine *engine;
    json_t *uncommitted; /* messages, to write again if their commit fails */
    bool is_waiting;     /* for a commit, or to write again */
    struct timer rewrite;
    atomic_int failing;
    _Atomic int64_t closes_ms;
    size_t count;
    struct webhook *webhooks;
};

static void await_commit(void *context);

static bool is_too_late(void *context, bool sent)
{
    const struct webhook *webhook = context;

    (void)sent;
    return clock_now_ms() > MIN(webhook->post.begins_ms + POST_MS, webhook->notifier->closes_ms);
}

/* On a worker. The gap is slept here, so that a shutdown waits for the next message too. */
static void send_post(void *context)
{
    struct webhook *webhook = context;
    struct post *post = &webhook->post;
    AUTO_FETCHER struct fetcher *fetcher = fetcher_new();
    AUTO_BUFFER struct buffer reply = {0};
    const struct fetch fetch = {webhook->url, post->body, .is_secret = true, .abandon = is_too_late,
                                .context = webhook};

    clock_sleep_ms(MAX(post->begins_ms - clock_now_ms(), 0));
    post->status = fetcher_run(fetcher, &fetch, &reply, &post->error);
    post->retry_after_s = MIN(fetcher_retry_after_seconds(fetcher), LONGEST_RETRY_AFTER_S);
}

static void log_failed_post(const struct webhook *webhook)
{
    const struct post *post = &webhook->post;
    const char *advice = post->status == 408 || post->status == 429 || post->status >= 500 ? ""
                         : post->status >= 400                                             ? " Check its URL."
                                               : " No redirect is followed, so give --notify the final URL.";

    if (post->status < 0)
        log_warning(
            "webhook %zu cannot be reached, and will be tried again: %s. Check its URL and the network.",
            webhook->number, post->error.code == ERROR_TIMEOUT ? "no answer in time" : post->error.message);
    else
        log_warning("webhook %zu answered %d, and will be tried again.%s", webhook->number, post->status,
                    advice);
}

static void note_outcome(struct webhook *webhook, bool failed)
{
    if (failed && !webhook->is_failing)
        log_failed_post(webhook);
    if (!failed && webhook->is_failing)
        log_info("webhook %zu works again", webhook->number);
    webhook->notifier->failing += failed - webhook->is_failing;
    webhook->is_failing = failed;
    webhook->has_overflowed &= failed;
}

static void go_on(void *context)
{
    struct webhook *webhook = context;

    webhook->is_busy = false;
    await_commit(webhook->notifier);
}

/* A message that is refused for what it is would keep all later ones waiting. */
static bool is_hopeless(struct webhook *webhook)
{
    const int status = webhook->post.status;

    if ((status != 400 && status != 413 && status != 422) || ++webhook->refusals < MOST_REFUSALS)
        return false;
    log_warning("webhook %zu refused a message %d times with %d, so it is dropped", webhook->number,
                MOST_REFUSALS, status);
    return true;
}

static void finish_post(void *context)
{
    struct webhook *webhook = context;
    struct engine *engine = webhook->notifier->engine;
    struct post *post = &webhook->post;

    free(TAKE(post->body));
    webhook->posted_ms = clock_now_ms();
    note_outcome(webhook, post->status < 200 || post->status > 299);
    if (webhook->is_failing && !is_hopeless(webhook)) {
        webhook->backoff_ms = MIN(MAX(2 * webhook->backoff_ms, GAP_MS), LONGEST_BACKOFF_MS);
        loop_set_timer(engine_loop(engine), &webhook->retry,
                       webhook->posted_ms + MAX(webhook->backoff_ms, post->retry_after_s * SECOND_MS), go_on,
                       webhook);
        return;
    }
    webhook->backoff_ms = webhook->refusals = 0;
    store_notification_delete(engine_store(engine), post->id, NULL);
    engine_mirror_soon(engine); /* or a service that starts from the mirror would post it again */
    go_on(webhook);
}

static void post_next(struct webhook *webhook)
{
    struct engine *engine = webhook->notifier->engine;
    const int64_t begins_ms = MAX(clock_now_ms(), webhook->posted_ms + GAP_MS);
    json_auto_t *message = NULL;
    struct error ignored; /* damage is logged where it is found */

    if (webhook->is_busy || begins_ms >= webhook->notifier->closes_ms ||
        store_notification_next(engine_store(engine), webhook->key, webhook->post.id, &message, &ignored) <=
            0)
        return;
    webhook->is_busy = true;
    webhook->post.begins_ms = begins_ms;
    webhook->post.body = message_body(message, webhook->url, engine_config(engine)->own_url);
    engine_work(engine, send_post, finish_post, webhook);
}

static void write_message(struct notifier *notifier, const json_t *message)
{
    for (struct webhook *webhook = notifier->webhooks; webhook < notifier->webhooks + notifier->count;
         webhook++) {
        const int dropped =
            store_notification_add(engine_store(notifier->engine), webhook->key, message, NULL);

        if (dropped > 0 && !webhook->has_overflowed)
            log_warning("webhook %zu has %d messages waiting, so the oldest are dropped", webhook->number,
                        MOST_NOTIFICATIONS);
        webhook->has_overflowed |= dropped > 0;
    }
}

static void write_again(void *context)
{
    struct notifier *notifier = context;

    FOREACH_ITEM(message, notifier->uncommitted) {
        write_message(notifier, message);
    }
    notifier->is_waiting = false;
    await_commit(notifier);
}

static void follow_commit(void *context)
{
    struct notifier *notifier = context;

    if (engine_commit_failure(notifier->engine)) {
        engine_set_timer(notifier->engine, &notifier->rewrite, GAP_MS, write_again, notifier);
        return;
    }
    notifier->is_waiting = false;
    json_array_clear(notifier->uncommitted);
    for (size_t i = 0; i < notifier->count; i++)
        post_next(&notifier->webhooks[i]);
}

static void await_commit(void *context)
{
    struct notifier *notifier = context;

    if (!notifier->is_waiting)
        engine_after_commit(notifier->engine, follow_commit, notifier);
    notifier->is_waiting = true;
}

void notify_incident(struct notifier *notifier, const char *event, const json_t *incident)
{
    if (!notifier)
        return;

    json_t *message = message_new(event, incident);

    if (json_array_size(notifier->uncommitted) >= MOST_NOTIFICATIONS)
        json_array_remove(notifier->uncommitted, 0);
    json_array_append_new(notifier->uncommitted, message);
    if (!notifier->rewrite.position) /* else it would pass those that wait to be written again */
        write_message(notifier, message);
    await_commit(notifier);
}

static void add_webhook(struct notifier *notifier, const char *url, size_t number)
{
    struct webhook webhook = {notifier, url, number, .posted_ms = -GAP_MS};

    TEXT_PRINT(webhook.key, "%08lx", crc32_z(0, (const Bytef *)url, strlen(url)));
    for (size_t i = 0; i < notifier->count; i++)
        if (text_equal(notifier->webhooks[i].key, webhook.key))
            return;
    notifier->webhooks[notifier->count++] = webhook;
}

struct notifier *notifier_new(struct engine *engine)
{
    const json_t *urls = engine_config(engine)->webhooks;

    if (json_array_size(urls) == 0)
        return NULL;

    struct notifier *notifier = NEW(struct notifier);

    notifier->engine = engine;
    notifier->uncommitted = json_array();
    notifier->closes_ms = INT64_MAX;
    notifier->webhooks = memory_new(json_array_size(urls), sizeof *notifier->webhooks);
    for (size_t i = 0; i < json_array_size(urls); i++)
        add_webhook(notifier, json_string_value(json_array_get(urls, i)), i + 1);
    engine_post(engine, await_commit, notifier);
    return notifier;
}

void notifier_free(struct notifier *notifier)
{
    if (!notifier)
        return;
    engine_clear_timer(notifier->engine, &notifier->rewrite);
    for (size_t i = 0; i < notifier->count; i++)
        engine_clear_timer(notifier->engine, &notifier->webhooks[i].retry);
    json_decref(notifier->uncommitted);
    free(notifier->webhooks);
    free(notifier);
}

int notifier_failing(const struct notifier *notifier)
{
    return notifier ? notifier->failing : 0;
}

void notifier_wind_down(struct notifier *notifier)
{
    if (notifier)
        notifier->closes_ms = clock_now_ms() + LAST_CALL_MS;
}
