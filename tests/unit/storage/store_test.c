#include "storage/database/store.h"
#include "tests/support/scratch.h"
#include "tests/unit/checks.h"

enum {
    TRACES = 300
};

static const char *const targets[] = {"a", "b", "c"};

static struct store *open_store(const char *folder, enum store_role role)
{
    AUTO_FREE char *path = text_format("%s/pathprof.db", folder);
    struct store *store = NULL;
    struct error error;

    assert_done(store_open(path, role, &store, &error));
    return store;
}

/* Any trace that the lifecycle can lead to. */
static struct trace *random_trace(uint64_t *seed)
{
    struct trace *trace =
        trace_new(SOURCE_API + random_below(seed, 4), targets[random_below(seed, COUNT(targets))]);

    trace->labels = json_pack("{ss}", "k", random_below(seed, 10) ? "common" : "rare");
    trace->request = json_object();
    trace->options = json_object();
    trace->location = text_format("/%s", trace->id);
    trace->owns_files = random_below(seed, 2);
    file_list_put(&trace->files, "file", 10);
    for (size_t events = random_below(seed, 6); events > 0; events--) {
        const enum trace_state before = trace->state;

        assert_true(trace_move(trace, random_below(seed, TRACE_EVENT_COUNT))
                        ? !trace_state_ended(before) && trace->state > before
                        : trace->state == before);
    }
    return trace;
}

static bool passes(const struct trace *trace, const struct history_filter *filter)
{
    return (!filter->state || text_equal(filter->state, trace_state_name(trace->state))) &&
           (!filter->target || text_equal(filter->target, trace->target)) &&
           (!filter->source || text_equal(filter->source, trace_source_name(trace->source))) &&
           (!filter->label || text_equal(filter->label + strlen("k:"), json_get_text(trace->labels, "k")));
}

static void check_pages(struct store *store, struct trace *const *traces, struct history_filter filter)
{
    json_auto_t *paged = json_array(), *expected = json_array();
    struct error error;

    do {
        json_auto_t *page = NULL;

        assert_done(store_history(store, &filter, &page, &filter.cursor, &error));
        assert_true(!filter.cursor || json_array_size(page) == filter.limit);
        json_array_extend(paged, page);
    } while (filter.cursor);
    for (size_t i = TRACES; i-- > 0;)
        if (passes(traces[i], &filter))
            json_array_append_new(expected, trace_to_json(traces[i]));
    assert_true(json_equal(paged, expected));
}

TEST(pages_hold_what_a_plain_search_finds)
{
    struct store *store = open_store(*state, STORE_WRITER);
    struct trace *traces[TRACES];
    struct error error;
    uint64_t seed = 5;

    for (size_t i = 0; i < TRACES; i++)
        assert_done(store_trace_insert(store, traces[i] = random_trace(&seed), NULL, &error));
    for (size_t round = 0; round < 160; round++)
        check_pages(store, traces,
                    (struct history_filter){
                        .state = round & 1 ? trace_state_name(TRACE_QUEUED + random_below(&seed, 6)) : NULL,
                        .target = round & 2 ? targets[random_below(&seed, COUNT(targets))] : NULL,
                        .source = round & 4 ? trace_source_name(SOURCE_API + random_below(&seed, 4)) : NULL,
                        .label = round & 8 ? (random_below(&seed, 2) ? "k:rare" : "k:common") : NULL,
                        .limit = 1 + random_below(&seed, 20),
                    });
    for (size_t i = 0; i < TRACES; i++)
        trace_free(traces[i]);
    store_free(store);
}

TEST(a_trace_comes_back_whole_and_the_totals_follow)
{
    struct store *store = open_store(*state, STORE_WRITER);
    struct store_totals expected = {0}, totals;
    struct error error;
    uint64_t seed = 6;

    for (int round = 0; round < TRACES; round++) {
        AUTO_TRACE struct trace *trace = random_trace(&seed);
        AUTO_TRACE struct trace *read = NULL;

        assert_done(store_trace_insert(store, trace, NULL, &error));
        trace->pruned_ms = (int64_t)random_below(&seed, 2);
        assert_done(store_trace_update(store, trace, &error));
        assert_done(store_trace_get(store, trace->id, &read, &error));

        json_auto_t *before = trace_to_json(trace), *after = trace_to_json(read);

        assert_true(json_equal(before, after) && read->owns_files == trace->owns_files);
        if (random_below(&seed, 2)) {
            assert_done(store_trace_delete(store, trace->id, &error));
            continue;
        }
        expected.traces++;
        expected.stored_bytes +=
            trace->owns_files && !trace->pruned_ms && trace_state_ended(trace->state) ? 10 : 0;
    }
    assert_done(store_totals(store, &totals, &error));
    assert_memory_equal(&totals, &expected, sizeof totals);
    store_free(store);
}

TEST(one_failed_write_undoes_its_whole_transaction)
{
    struct store *writer = open_store(*state, STORE_WRITER), *reader = open_store(*state, STORE_READER);
    uint64_t seed = 7;
    AUTO_TRACE struct trace *trace = random_trace(&seed);
    AUTO_TRACE struct trace *read = NULL;
    struct error error;

    assert_done(store_trace_insert(writer, trace, NULL, &error));
    assert_refused(store_trace_insert(writer, trace, NULL, &error), ERROR_STORAGE, "UNIQUE");
    assert_refused(store_commit(writer, &error), ERROR_STORAGE, "UNIQUE");
    assert_int_equal(store_trace_insert(writer, trace, NULL, NULL), 0);
    assert_int_equal(store_trace_insert(writer, trace, NULL, NULL), -1);
    assert_int_equal(store_mark_put(writer, "after", 1, 60000, NULL), -1);
    assert_refused(store_commit(writer, &error), ERROR_STORAGE, "UNIQUE");
    assert_done(store_trace_insert(writer, trace, NULL, &error));
    assert_refused(store_trace_get(reader, trace->id, &read, &error), ERROR_NOT_FOUND, trace->id);
    assert_done(store_commit(writer, &error));
    assert_done(store_trace_get(reader, trace->id, &read, &error));
    store_free(reader);
    store_free(writer);
}

TEST(marks_are_found_within_their_group_until_they_expire)
{
    struct store *store = open_store(*state, STORE_WRITER);
    struct error error;
    json_auto_t *marks = NULL;
    int64_t value;

    assert_done(store_mark_put(store, "spent/a/1", 1, 60000, &error));
    assert_done(store_mark_put(store, "spent/a/2", 2, 60000, &error));
    assert_done(store_mark_put(store, "spent/a/3", 4, -1, &error));
    assert_done(store_mark_put(store, "spent/a-b/1", 8, 60000, &error));
    assert_done(store_mark_put(store, "spent/a0/1", 16, 60000, &error));
    assert_done(store_marks(store, "spent/a", &marks, &error));
    assert_json(marks, "{'1': 1, '2': 2}");
    assert_int_equal(store_mark_get(store, "spent/a/3", &value, &error), 0);
    store_free(store);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(pages_hold_what_a_plain_search_finds),
        SCRATCH_TEST(a_trace_comes_back_whole_and_the_totals_follow),
        SCRATCH_TEST(one_failed_write_undoes_its_whole_transaction),
        SCRATCH_TEST(marks_are_found_within_their_group_until_they_expire),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
