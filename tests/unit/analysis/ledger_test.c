/* The findings share out one stretch of wall time, to which the ends of a trace belong when time is lost in
 * them. */
#include "tests/unit/analysis/analysis_checks.h"

static double percent_of_finding(const json_t *summary, const char *code)
{
    return json_get_number(finding_of(summary, code), "percent");
}

static void assert_share(const json_t *summary, const char *code, double percent, double tolerance)
{
    if (fabs(percent_of_finding(summary, code) - percent) > tolerance)
        fail_msg("%s is %.2f%%, not %.2f%%: %s", code, percent_of_finding(summary, code), percent,
                 json_get_text(summary, "verdict"));
}

/* A job whose hosts keep in step. In each step the main thread loads, then dispatches, then may wait. */
struct job {
    int hosts, steps, pause_every, compile_every;
    double compute_ms, collective_ms, copy_ms, load_ms, pause_ms, compile_ms;
    double lag_ms;           /* the last host loads for so much longer, and alone pauses */
    double head_ms, tail_ms; /* it compiles for so long at the trace's ends */
    bool waits;
};

static double pause_in(const struct job *job, int step)
{
    return step % job->pause_every == job->pause_every - 1 ? job->pause_ms : 0;
}

static double compile_in(const struct job *job, int step)
{
    return step % job->compile_every == job->compile_every - 1 ? job->compile_ms : 0;
}

enum line {
    LINE_MODULES,
    LINE_OPS,
    LINE_THREAD,
    LINE_COUNT
};

/* Returns the time at which the last step ends. */
static double build_steps(struct builder *builder, const struct job *job, bool is_last_host, enum line line)
{
    double now = job->head_ms;

    for (int i = 0; i < job->steps; i++) {
        const double held_up_ms = i > 0 ? job->lag_ms + pause_in(job, i) : 0;
        const double before[] = {i > 0 ? job->load_ms + is_last_host * job->lag_ms : 0,
                                 is_last_host * pause_in(job, i), compile_in(job, i)};
        const double ops[] = {job->compute_ms, job->collective_ms + !is_last_host * held_up_ms, job->copy_ms};
        const char *const tasks[] = {"load", "save", "backend_compile"};
        const char *const names[] = {"fusion.1", "all-reduce.2", "copy.3"};

        for (size_t j = 0; j < COUNT(before); now += before[j++])
            if (line == LINE_THREAD && before[j] > 0)
                build_event(builder, tasks[j], MS(now), MS(before[j]));
        if (line == LINE_MODULES)
            build_event(builder, "jit_train(1)", MS(now), MS(ops[0] + ops[1] + ops[2]));
        if (line == LINE_THREAD)
            build_event(builder, "PjitFunction(train)", MS(now), 1);
        if (line == LINE_THREAD && job->waits)
            build_event(builder, "PjRtBuffer::Await", MS(now) + 2, MS(ops[0] + ops[1] + ops[2]) - 2);
        for (size_t j = 0; j < COUNT(ops); now += ops[j++])
            if (line == LINE_OPS && ops[j] > 0)
                build_event(builder, names[j], MS(now), MS(ops[j]));
    }
    return now;
}

static void build_job(struct builder *builder, const struct job *job)
{
    static const char *const lines[LINE_COUNT] = {"XLA Modules", "XLA Ops", "python"};

    for (int host = 0; host < job->hosts; host++) {
        AUTO_FREE char *name = text_format("w%d", host);
        double end_ms = 0;

        build_host(builder, name);
        for (enum line line = 0; line < LINE_COUNT; line++) {
            if (line != LINE_OPS)
                build_plane(builder, line == LINE_THREAD ? "/host:CPU" : "/device:TPU:0");
            build_line(builder, lines[line], 0);
            end_ms = build_steps(builder, job, host == job->hosts - 1, line);
        }
        build_line(builder, "compiler", 0);
        if (job->head_ms > 0)
            build_event(builder, "XLA::TPU run hlo passes", MS(job->head_ms / 2), MS(job->head_ms / 2));
        if (job->tail_ms > 0)
            build_event(builder, "algsimp (jit_train)", MS(end_ms), MS(job->tail_ms));
        build_clock(builder, end_ms + job->tail_ms);
    }
}

static double sometimes(uint64_t *seed, unsigned least, unsigned most)
{
    return random_below(seed, 2) ? (double)(least + random_below(seed, most - least)) : 0;
}

static struct job random_job(uint64_t *seed)
{
    struct job job = {1 + (int)random_below(seed, 4), 12 + (int)random_below(seed, 40)};

    job.pause_every = 5 + (int)random_below(seed, 6);
    job.compile_every = 5 + (int)random_below(seed, 6);
    job.compute_ms = 1 + (double)random_below(seed, 60);
    job.collective_ms = sometimes(seed, 1, 40);
    job.copy_ms = sometimes(seed, 1, 40);
    job.load_ms = sometimes(seed, 1, 40);
    job.pause_ms = sometimes(seed, 200, 900);
    job.compile_ms = sometimes(seed, 100, 900);
    job.lag_ms = job.hosts > 1 ? sometimes(seed, 1, 60) : 0;
    job.head_ms = sometimes(seed, 60, 3000);
    job.tail_ms = sometimes(seed, 60, 3000);
    job.waits = random_below(seed, 2);
    return job;
}

TEST(no_second_is_counted_twice_and_little_is_left_out)
{
    for (uint64_t round = 1; round <= 400; round++) {
        AUTO_BUILDER struct builder builder = {0};
        uint64_t seed = round;
        const struct job job = random_job(&seed);

        build_job(&builder, &job);

        json_auto_t *summary = summary_of(&builder);
        const json_t *breakdown = json_object_get(summary, "breakdown"), *finding;
        const double total_ms = json_get_number(breakdown, "total_ms");
        const double lost = 100 - 100 * json_get_number(breakdown, "compute_ms") / total_ms;
        double found = 0;
        size_t index;

        json_array_foreach(json_object_get(summary, "findings"), index, finding)
            found += json_get_number(finding, "percent");

        /* A straggler's steps begin a little apart from the others'. Each of six kinds of loss may be just
         * too small for a finding. */
        if (found > fmin(lost + 1, 100) || found < lost - 6 * 5)
            fail_msg("seed %d: the findings take %.2f%%, and %.2f%% is lost", (int)round, found, lost);
        assert_true(percent_of_finding(summary, "copy_bound") <=
                    100 * json_get_number(breakdown, "copy_ms") / total_ms + 1);
        assert_true(lost < 30 || !strstr(json_get_text(summary, "verdict"), "healthy"));
    }
}

TEST(each_share_is_what_was_planted_and_the_largest_leads)
{
    for (int compiles = 0; compiles < 2; compiles++) {
        AUTO_BUILDER struct builder builder = {0};
        struct job job = {1, 41, 10, 10, .compute_ms = 5, .load_ms = 20};

        *(compiles ? &job.compile_ms : &job.pause_ms) = 250;
        build_job(&builder, &job);

        json_auto_t *summary = summary_of(&builder);

        assert_leads(summary, compiles ? "compiled_in_window" : "step_spike",
                     "A step takes 50.0 ms on average");
        assert_share(summary, compiles ? "compiled_in_window" : "step_spike", 50, 0.01);
        assert_share(summary, "host_bound", 40, 0.01);
    }
}

TEST(a_compilation_counts_though_an_end_of_the_trace_cuts_it)
{
    for (int ends = 1; ends <= 3; ends++) {
        AUTO_BUILDER struct builder builder = {0};
        const struct job job = {
            2, 20, 99, 99, 20, .head_ms = ends & 1 ? 1600 : 0, .tail_ms = ends & 2 ? 1600 : 0};
        const int count = ends == 3 ? 2 : 1;

        build_job(&builder, &job);

        json_auto_t *summary = summary_of(&builder);

        assert_leads(summary, "compiled_in_window", "for train");
        assert_share(summary, "compiled_in_window", 100.0 * 1600 * count / (400 + 1600 * count), 0.01);
        assert_figure(json_object_get(summary, "compilations"), "count", 2 * count);
        assert_figure(json_object_get(summary, "breakdown"), "total_ms", 400 + 1600 * count);
        assert_null(finding_of(summary, "stalled"));
    }
}

TEST(a_trace_that_lies_within_a_compilation_says_so)
{
    AUTO_BUILDER struct builder builder = {0};

    build_host(&builder, "worker");
    build_plane(&builder, "/host:CPU");
    build_line(&builder, "python", 0);
    for (int i = 0; i < 100; i++)
        build_sample(&builder, 10 * i, 10, "main", "/job/train.py:12", "compile");

    json_auto_t *summary = summary_of(&builder);

    assert_leads(summary, "compiled_in_window", "(train.py:12), and was not done at its end");
    assert_share(summary, "compiled_in_window", 100, 0.01);
}

TEST(the_workers_of_pathways_wait_for_a_client_that_compiles)
{
    AUTO_BUILDER struct builder builder = {0};

    build_tpu_job(&builder, "server-0", 20, (struct tpu_step){50}, NULL);
    build_clock(&builder, 6000);
    build_host(&builder, "client");
    build_plane(&builder, "/host:CPU");
    build_line(&builder, "python", 0);
    for (int i = 0; i < 50; i++)
        build_sample(&builder, 100 * i, 100, "main", "/job/train.py:12", i < 10 ? "device" : "compile");

    json_auto_t *summary = summary_of(&builder);

    assert_leads(summary, "compiled_in_window", "take 80% of the time");
    assert_null(finding_of(summary, "stalled"));
}

TEST(a_thread_pool_that_is_heard_while_the_profiler_stops_shows_no_stall)
{
    for (int is_pool = 0; is_pool < 2; is_pool++) {
        AUTO_BUILDER struct builder builder = {0};

        build_tpu_job(&builder, "worker", 20, (struct tpu_step){50}, NULL);
        build_line(&builder, "recorder", 0);
        for (int i = 0; i < 10; i++)
            build_sample(&builder, 100 * i, 100, "main", "/job/train.py:12", "device");
        build_event(&builder, is_pool ? "ThreadpoolListener::Record" : "MemoryAllocation", MS(5000), 0);
        build_clock(&builder, 6000);

        json_auto_t *summary = summary_of(&builder);

        assert_int_equal(finding_of(summary, "stalled") == NULL, is_pool);
    }
}

struct even_ops {
    int count;
    double from_ms, every_ms, ms;
};

/* Leaves the host's plane open, for the lines of its threads. */
static void build_worker(struct builder *builder, struct even_ops ops)
{
    build_host(builder, "worker");
    build_plane(builder, "/device:TPU:0");
    build_line(builder, "XLA Ops", 0);
    for (int i = 0; i < ops.count; i++)
        build_event(builder, "fusion.1", MS(ops.from_ms + ops.every_ms * i), MS(ops.ms));
    build_plane(builder, "/host:CPU");
}

/* A program of 4 ms begins each step of 10. Python holds the GIL from before its end to the next launch. */
TEST(a_sample_is_checked_at_the_moment_that_it_was_due)
{
    AUTO_BUILDER struct builder builder = {0};

    build_worker(&builder, (struct even_ops){.count = 101, .every_ms = 10, .ms = 4});
    build_line(&builder, "recorder", 0);
    for (int i = 0; i < 100; i++) {
        build_sample(&builder, 10 * i, 9.9, "main", "/job/train.py:12", "dispatch");
        build_text(&builder, "devices", "idle");
        build_integer(&builder, "gil_us", 400 + 1000 * (i % 10));
    }

    json_auto_t *digest = digest_of(builder_files(&builder), false);
    const json_t *samples = json_object_get(digest, "samples");

    assert_figure(samples, "count", 100);
    assert_figure(samples, "sampled_busy_percent", 0);
    assert_figure(samples, "busy_percent", 40);
}

/* There are too many for the analysis to keep each, and every stretch that it keeps has a part of one. */
TEST(a_long_trace_of_short_programs_does_not_contradict_true_samples)
{
    AUTO_BUILDER struct builder builder = {0};

    build_worker(&builder, (struct even_ops){.count = 20001, .every_ms = 3, .ms = 0.6});
    build_line(&builder, "recorder", 0);
    for (int i = 0; i < 100; i++) {
        build_sample(&builder, 300 * i, 30.3 + 0.6 * (i % 5), "main", "/job/train.py:12", "host");
        build_text(&builder, "devices", i % 5 ? "idle" : "busy");
    }

    json_auto_t *digest = digest_of(builder_files(&builder), false);

    assert_figure(json_object_get(digest, "samples"), "sampled_busy_percent", 20);
    assert_true(fabs(json_get_number(json_object_get(digest, "samples"), "busy_percent") - 20) < 5);
}

/* Steps of 400 ms in all begin after 2 s, in which the main thread has this event. */
static json_t *summary_after(const char *event)
{
    AUTO_BUILDER struct builder builder = {0};

    build_worker(&builder, (struct even_ops){.count = 20, .from_ms = 2000, .every_ms = 20, .ms = 20});
    build_line(&builder, "python", 0);
    build_event(&builder, event, 0, MS(2000));
    for (int i = 0; i < 20; i++)
        build_marker(&builder, "train", i, 2000 + 20 * i, 20);
    build_clock(&builder, 2400);
    return summary_of(&builder);
}

TEST(a_trace_that_is_mostly_unexplained_is_never_healthy)
{
    json_auto_t *silent = summary_after("MemoryAllocation"), *named = summary_after("save");
    json_auto_t *starting = summary_after("$profiler.py:101 start_trace");

    assert_leads(silent, "mostly_unexplained", "The steps cover only 17% of the trace");
    assert_leads(named, "step_spike", "pauses for 2.00 s, which costs 83% of the time");
    assert_mentions(json_get_text(named, "verdict"), "most of it in save");
    assert_healthy(starting);
}

TEST(compiling_has_one_time)
{
    AUTO_BUILDER struct builder builder = {0};

    build_tpu_job(&builder, "worker", 9, (struct tpu_step){100}, &(struct tpu_step){100, .gap_ms = 1000});
    build_event(&builder, "PjitFunction(train)", MS(500), MS(1000));
    build_event(&builder, "backend_compile", MS(600), MS(300));
    build_event(&builder, "ExecuteReplicated.__call__", MS(900), MS(600));

    json_auto_t *summary = summary_of(&builder);
    const json_t *idle = json_object_get(summary, "idle");

    assert_figure(json_object_get(summary, "compilations"), "total_ms", 300);
    assert_figure(json_find(idle, "name", "compiling train"), "ms", 300);
    assert_figure(json_find(idle, "name", "tracing train"), "ms", 100);
    assert_share(summary, "compiled_in_window", 100.0 * 400 / 1900, 0.01);
}

/* Host w1's device goes round a loop until the trace ends, and w0's has nothing to run. */
static json_t *summary_of_hang(int steps, unsigned looping_program, int hosts)
{
    AUTO_BUILDER struct builder builder = {0};

    for (int host = 2 - hosts; host < 2; host++) {
        struct hlo_builder hlo = {0};

        build_host(&builder, host ? "w1" : "w0");
        build_plane(&builder, "/host:CPU");
        build_line(&builder, "device", 0);
        for (int i = 0; i < steps + 100 * host; i++) {
            build_op(&builder, "multiply.1", i < steps ? 1 : looping_program, 10 * i, 10);
            build_integer(&builder, "run_id", i < steps ? i : steps);
        }
        build_plane(&builder, "/host:metadata");
        for (unsigned id = 1; id <= 2; id++) {
            build_instruction(&hlo,
                              (struct instruction){"multiply.1", "multiply",
                                                   .frame = build_frame(&hlo, 0, "/job/a.py", "body", 5)});
            build_computation(&hlo, 1, false);
            build_instruction(&hlo,
                              (struct instruction){"while.2", "while", .calls = 1,
                                                   .frame = build_frame(&hlo, 0, "/job/a.py", "solve", 13)});
            build_program(&builder, &hlo, id == 1 ? "jit_train" : "jit_other", id);
        }
        build_clock(&builder, 10 * steps + 1000);
    }
    return summary_of(&builder);
}

TEST(a_device_that_never_leaves_a_loop_is_the_one_that_hangs)
{
    json_auto_t *begins = summary_of_hang(20, 1, 2), *has_begun = summary_of_hang(0, 1, 2);
    json_auto_t *evaluates = summary_of_hang(20, 2, 1), *long_program = summary_of_hang(0, 1, 1);

    assert_leads(begins, "stalled", "the device of w1 never leaves a loop (a.py:13)");
    assert_leads(has_begun, "stalled", "the device of w1 never leaves a loop (a.py:13)");
    assert_string_equal(json_get_text(finding_of(begins, "stalled"), "host"), "w1");
    assert_null(finding_of(evaluates, "stalled"));
    assert_null(finding_of(long_program, "stalled"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_second_is_counted_twice_and_little_is_left_out),
        cmocka_unit_test(each_share_is_what_was_planted_and_the_largest_leads),
        cmocka_unit_test(a_compilation_counts_though_an_end_of_the_trace_cuts_it),
        cmocka_unit_test(a_trace_that_lies_within_a_compilation_says_so),
        cmocka_unit_test(the_workers_of_pathways_wait_for_a_client_that_compiles),
        cmocka_unit_test(a_thread_pool_that_is_heard_while_the_profiler_stops_shows_no_stall),
        cmocka_unit_test(a_sample_is_checked_at_the_moment_that_it_was_due),
        cmocka_unit_test(a_long_trace_of_short_programs_does_not_contradict_true_samples),
        cmocka_unit_test(a_trace_that_is_mostly_unexplained_is_never_healthy),
        cmocka_unit_test(compiling_has_one_time),
        cmocka_unit_test(a_device_that_never_leaves_a_loop_is_the_one_that_hangs),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
