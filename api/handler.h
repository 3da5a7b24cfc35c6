/* What handlers have to work with. */
#pragma once

#include "api/exchange.h"
#include "capture/engine/submit.h"
#include "capture/tracing.h"
#include "core/base/fields.h"
#include "core/base/pool.h"
#include "storage/database/store.h"

#define JSON_TYPE "application/json"

enum {
    CACHED_TRACES = 16
};

struct api {
    struct api_config config;
    struct engine_config engine_config;
    struct engine *engine;
    struct tracing *tracing; /* AT_ENGINE, as is the next */
    struct targets *targets;
    struct loop *loop;
    struct pool *workers, *historian;
    struct store *store;   /* for single rows, AT_HTTP */
    struct store *history; /* for the rest, AT_HISTORY */

    /* All below is used AT_HTTP. */
    struct topic *topics; /* that exchanges wait for */
    struct turns *turns;
    size_t waiting_count, body_bytes, upload_bytes, downloads, exports, imports, rereads, questions,
        diagnoses;
    bool closing;
    struct cached_trace {
        char id[TRACE_ID_SIZE];
        uint64_t version;
        enum trace_state state;
        json_t *text; /* a string, so that any number of replies can share it */
    } cache[CACHED_TRACES];
};

/* dispatch.c: from stage to stage */

/* Runs a stage and those that follow it. True if that was all done here; else resume is called later. */
bool exchange_run(struct exchange *exchange, enum stage_place place, stage *first);

/* Has the handler go on with another stage. Return its result. */
int exchange_then(struct exchange *exchange, enum stage_place place, stage *next);

/* The same, once the engine announces the topic, the time is up, the client has gone or the service
 * closes. From AT_HTTP or AT_ENGINE, no announcement after this stage can be missed. */
int exchange_wait(struct exchange *exchange, const char *topic, int64_t until_ms, stage *next);

/* Whether there is any point in waiting until then, and room for it. AT_HTTP. */
bool exchange_may_wait(const struct exchange *exchange, int64_t until_ms);
void exchanges_wake(struct api *api, const char *topic);
void exchanges_wake_all(struct api *api);

/* Goes on with another stage when it is the exchange's turn among those of its group, whose name must last
 * as long as the exchange. AT_HTTP. */
int exchange_take_turn(struct exchange *exchange, const char *group, stage *next);

/* Takes an exchange, and lets the next of its group have the turn, if this one has it. */
callback exchange_end_turn;

/* exchange.c */

/* Zeroed state for the stages to share. clear, which may be NULL, releases what it holds. */
void *exchange_state_new(struct exchange *exchange, size_t size, callback *clear);

/* Keeps a value until the exchange ends, and returns it. */
json_t *exchange_hold(struct exchange *exchange, json_t *value);

/* Counts the exchange among at most so many of its kind until it ends. AT_HTTP. */
int exchange_count(struct exchange *exchange, size_t *counter, size_t most, const char *kind);
void exchange_uncount(struct exchange *exchange);

/* Parses the body, which the exchange then holds, and frees its text. */
int exchange_read_body(struct exchange *exchange, json_t **out);

/* Adds the piece of an upload that is at hand to a file. A writer that fails is released. AT_WORKER. */
struct writer;
int exchange_write_piece(struct exchange *exchange, struct writer **writer);

/* reply.c */

/* These return 0. reply_take_json() releases the value. */
int reply_text(struct exchange *exchange, int status, const char *content_type, const char *text,
               size_t size);
int reply_take_json(struct exchange *exchange, int status, json_t *json);
int reply_shared_json(struct exchange *exchange, int status, json_t *text);
int reply_no_content(struct exchange *exchange);
void reply_header(struct exchange *exchange, const char *name, const char *format, ...) PRINTF(3);

/* Sends the reply that has been made only if the engine's changes get to the disk. AT_ENGINE. */
int reply_after_commit(struct exchange *exchange);

/* Makes the reply a problem document for the exchange's error, with these members added; it takes
 * them. A status of 0 is the usual one for the code. Returns -1. */
int reply_problem(struct exchange *exchange, int status, json_t *members);

/* access.c */

#define SIGN_IN_FILE "sign-in.html"

/* Checks the request against what its route needs; the route is NULL if there is none. */
int access_check(struct exchange *exchange);

/* The trigger token may trace only to the default location. */
int access_check_location(struct exchange *exchange, const json_t *request);

/* The page that asks a person for the token. */
int access_reply_sign_in(struct exchange *exchange, int status);

/* CORS, for an origin that is allowed. */
void access_add_headers(struct exchange *exchange);
stage api_preflight;

/* documents.c */

/* Adds what depends on this process's settings to a trace's document. */
void document_present(const struct api *api, json_t *document);

/* The trace as it is on disk, valid until the next look-up. AT_HTTP. */
int document_look_up(struct api *api, const char *id, const struct cached_trace **out, struct error *error);

/* What the status page calls a trace: its session, or the file or folder that was imported. */
const char *document_name(const struct trace *trace);

/* For a download that is made of a trace, to free(). It may need escaping. */
char *document_file_name(const struct trace *trace, const char *suffix);

/* watch.c */

/* It must begin the exchange's state. */
struct trace_watch {
    struct receipt receipt; /* its id is the trace's own, once that has been looked up */
    const char *id;
    int status;
    int64_t wait_until_ms; /* or 0 */
    stage *answer;         /* once the wait is over */
    const struct cached_trace *seen;
};

/* Makes the state, of this size, for the trace that the path names, if it names one. */
void *watch_new(struct exchange *exchange, size_t size, callback *clear);

/* AT_HTTP. */
int watch_trace(struct exchange *exchange);

/* These two go on once the engine's changes are on disk; the second with the trace of the receipt. */
int watch_after_commit(struct exchange *exchange);
int watch_new_trace(struct exchange *exchange);

/* The request's Idempotency-Key, or NULL. */
int watch_read_key(struct exchange *exchange, const char **key);
