#include <unistd.h>

#include "storage/files/allow_list.h"
#include "storage/files/local.h"
#include "tests/support/scratch.h"
#include "tests/unit/checks.h"

static void write_file(const char *folder, const char *name, bool finish)
{
    AUTO_WRITER struct writer *writer = NULL;
    struct error error;

    assert_done(writer_new(folder, name, &writer, &error));
    assert_done(writer_add(writer, "data", 4, &error));
    if (finish)
        assert_done(writer_finish(writer, &error));
}

static void assert_holds(const char *folder, const char *files)
{
    AUTO_LISTING struct listing listing = {0};
    struct error error;

    assert_done(local_list(folder, &listing, &error));

    json_auto_t *found = file_list_to_json(&listing.files);

    assert_json(found, files);
}

TEST(a_file_appears_whole_or_not_at_all)
{
    write_file(*state, "whole", true);
    write_file(*state, "half", false);
    assert_holds(*state, "[{'name': 'whole', 'bytes': 4}]");
}

static struct trace *trace_owning(const char *folder, const char *files)
{
    struct trace *trace = trace_new(SOURCE_API, "default");
    json_auto_t *list = json_of(files);

    trace->location = text_copy(folder);
    trace->owns_files = true;
    file_list_put_json(&trace->files, list);
    return trace;
}

TEST(removing_spares_what_is_not_on_record)
{
    AUTO_FREE char *folder = text_format("%s/a/b", (char *)*state);
    AUTO_TRACE struct trace *ours = trace_owning(folder, "[{'name': 'ours'}, {'name': '../b/theirs'}]");
    AUTO_TRACE struct trace *theirs = trace_owning(folder, "[{'name': 'theirs'}]");
    struct error error;

    assert_done(local_make_folder(folder, true, &error));
    assert_refused(local_make_folder(folder, true, &error), ERROR_STORAGE, "exists");
    write_file(folder, "ours", true);
    write_file(folder, "theirs", true);
    assert_done(local_remove_trace(ours, &error));
    assert_holds(folder, "[{'name': 'theirs', 'bytes': 4}]");
    assert_done(local_remove_trace(theirs, &error));
    assert_false(local_exists(folder));
}

TEST(no_link_is_followed)
{
    AUTO_FREE char *link = text_format("%s/link", (char *)*state);
    AUTO_FREE char *inside = text_format("%s/new", link);
    AUTO_TRACE struct trace *trace = trace_owning(link, "[{'name': 'file'}]");
    struct input *input;
    struct writer *writer;
    struct error error;

    write_file(*state, "file", true);
    assert_int_equal(symlink(*state, link), 0);
    assert_refused(local_open(link, "file", &input, &error), ERROR_NOT_FOUND, "file");
    assert_refused(local_make_folder(inside, true, &error), ERROR_STORAGE, "new");
    assert_refused(writer_new(link, "other", &writer, &error), ERROR_STORAGE, "other");
    assert_done(local_remove_trace(trace, &error));
    assert_done(local_remove_file(link, "file", &error));
    assert_holds(*state, "[{'name': 'file', 'bytes': 4}]");
}

TEST(only_whole_segments_of_real_paths_are_allowed)
{
    struct allow_list *list = allow_list_new();
    AUTO_FREE char *team = text_format("%s/team", (char *)*state);
    AUTO_FREE char *other = text_format("%s-other", team);
    AUTO_FREE char *inside = text_format("%s/not/yet", team);
    AUTO_FREE char *link = text_format("%s/link", team);
    AUTO_FREE char *beyond = text_format("%s/new", link);
    struct error error;

    assert_done(local_make_folder(team, true, &error));
    assert_done(allow_list_add(list, team, true, NULL, &error));
    assert_int_equal(symlink(other, link), 0);
    assert_done(allow_list_check(list, TO_WRITE, inside, NULL, &error));
    assert_refused(allow_list_check(list, TO_WRITE, other, NULL, &error), ERROR_LOG_DIR_NOT_ALLOWED,
                   "outside");
    assert_refused(allow_list_check(list, TO_WRITE, beyond, NULL, &error), ERROR_LOG_DIR_NOT_ALLOWED,
                   "resolved");
    assert_done(local_make_folder(other, true, &error));
    assert_refused(allow_list_check(list, TO_WRITE, beyond, NULL, &error), ERROR_LOG_DIR_NOT_ALLOWED,
                   "symbolic link");
    assert_done(allow_list_check(list, TO_WRITE, "gs://any", NULL, &error));
    assert_done(allow_list_add(list, "gs://team/", true, NULL, &error));
    assert_done(allow_list_check(list, TO_WRITE, "gs://team/a", NULL, &error));
    assert_refused(allow_list_check(list, TO_WRITE, "gs://team-other", NULL, &error),
                   ERROR_LOG_DIR_NOT_ALLOWED, "outside");
    allow_list_free(list);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_file_appears_whole_or_not_at_all),
        SCRATCH_TEST(removing_spares_what_is_not_on_record),
        SCRATCH_TEST(no_link_is_followed),
        SCRATCH_TEST(only_whole_segments_of_real_paths_are_allowed),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
