/* Keeps the stored recordings small. Each is packed as it grows and once it has ended, and made coarse after
 * a week. Beyond a total size the oldest are made coarse sooner, and then dropped. Accounts are never
 * touched. One recording is worked on at a time, on another thread. */
#include "capture/targets/chronicle.h"
#include "health/recording/file.h"

#define FINE_MS (7 * DAY_MS)

enum {
    MOST_BYTES = 128 << 20,
    SOON_MS = 2000,
    TIME_DIGITS = 10, /* of an id */
};

struct thinning {
    struct targets *targets;
    char attempt[TRACE_ID_SIZE];
    enum keeping to;
    int64_t last;
    struct buffer *pieces, packed;
    size_t count;
};

static void copy_piece(void *context, const void *piece, size_t size)
{
    struct thinning *thinning = context;

    APPEND(thinning->pieces, thinning->count) = (struct buffer){0};
    buffer_add(&thinning->pieces[thinning->count - 1], piece, size);
}

static void thin(void *context)
{
    struct thinning *thinning = context;
    AUTO_RECORDING struct recording *recording = recording_new();
    AUTO_BUFFER struct buffer lines = {0};

    for (size_t i = 0; i < thinning->count; i++)
        recording_add_piece(recording, thinning->pieces[i].data, thinning->pieces[i].size);
    if (thinning->to == KEPT_COARSE)
        recording_coarsen(recording);
    recording_print(recording, &lines);
    recording_pack(lines.data, lines.size, &thinning->packed);
}

static void thinning_free(struct thinning *thinning)
{
    for (size_t i = 0; i < thinning->count; i++)
        buffer_clear(&thinning->pieces[i]);
    free(thinning->pieces);
    buffer_clear(&thinning->packed);
    free(thinning);
}

static void look(void *context);

static void look_in(struct targets *targets, int64_t ms)
{
    engine_set_timer(targets->engine, &targets->thinning_timer, ms, look, targets);
}

static void keep(void *context)
{
    struct thinning *thinning = context;
    struct targets *targets = thinning->targets;

    if (!targets->is_thinning_spoilt)
        store_facts_replace(engine_store(targets->engine), thinning->attempt, thinning->last,
                            &thinning->packed, thinning->to, NULL);
    targets->is_thinning = false;
    thinning_free(thinning);
    memory_trim();
    look_in(targets, 0);
}

static bool begin(struct targets *targets, const char *attempt, enum keeping to)
{
    struct thinning *thinning = NEW(struct thinning);
    struct error ignored;

    *thinning = (struct thinning){targets, .to = to};
    TEXT_PRINT(thinning->attempt, "%s", attempt);
    if (store_facts_read(engine_store(targets->engine), attempt, copy_piece, thinning, &thinning->last,
                         &ignored) < 0) {
        thinning_free(thinning);
        return false;
    }
    targets->is_thinning = true;
    targets->is_thinning_spoilt = false;
    engine_work(targets->engine, thin, keep, thinning);
    return true;
}

bool thinning_pack(struct targets *targets, const char *attempt)
{
    return !targets->is_thinning && begin(targets, attempt, KEPT_PACKED);
}

static bool is_old(const char *attempt)
{
    char then[TRACE_ID_SIZE];

    trace_make_id(then, clock_wall_ms() - FINE_MS);
    return strncmp(attempt, then, TIME_DIGITS) < 0;
}

static void look(void *context)
{
    struct targets *targets = context;
    struct store *store = engine_store(targets->engine);
    char attempt[TRACE_ID_SIZE];
    int64_t bytes = 0;
    struct error ignored;

    look_in(targets, HOUR_MS);
    if (targets->is_thinning || !engine_is_ready(targets->engine) ||
        store_facts_bytes(store, &bytes, &ignored) < 0)
        return;
    if (store_oldest_attempt(store, KEPT_ENDED, attempt, &ignored) > 0) {
        begin(targets, attempt, KEPT_PACKED);
    } else if (store_oldest_attempt(store, KEPT_PACKED, attempt, &ignored) > 0 &&
               (bytes > MOST_BYTES || is_old(attempt))) {
        begin(targets, attempt, KEPT_COARSE);
    } else if (bytes > MOST_BYTES && store_oldest_attempt(store, KEPT_COARSE, attempt, &ignored) > 0) {
        store_facts_replace(store, attempt, INT64_MAX, &(struct buffer){0}, KEPT_DROPPED, NULL);
        look_in(targets, 0);
    }
}

void thinning_wake(struct targets *targets)
{
    look_in(targets, SOON_MS);
}

void thinning_stop(struct targets *targets)
{
    engine_clear_timer(targets->engine, &targets->thinning_timer);
}
