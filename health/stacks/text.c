/* Grouped stacks for a terminal. No text of the job's has a control character, so none needs escaping. */
#include <sys/param.h>

#include "core/base/buffer.h"
#include "core/base/json.h"
#include "core/base/words.h"
#include "health/stacks/stacks.h"

enum {
    MOST_NAMES = 8
};

static void print_hosts(struct buffer *out, const json_t *hosts)
{
    const size_t count = json_array_size(hosts);

    for (size_t i = 0; i < MIN(count, MOST_NAMES); i++)
        buffer_print(out, "%s%s", i ? ", " : "", json_string_value(json_array_get(hosts, i)));
    if (count > MOST_NAMES)
        buffer_print(out, " and %zu more", count - MOST_NAMES);
    buffer_print(out, "\n");
}

static void print_group(struct buffer *out, const json_t *group)
{
    const json_t *hosts = json_object_get(group, "hosts");

    buffer_print(out, "\n%s%s on %zu host%s: ", json_get_text(group, "thread"),
                 json_get_boolean(group, "loop") ? " (the loop)" : "", json_array_size(hosts),
                 PLURAL(json_array_size(hosts)));
    print_hosts(out, hosts);
    FOREACH_ITEM(frame, json_object_get(group, "frames")) {
        buffer_print(out, "  %c %s  %s\n", json_get_boolean(frame, "user") ? '>' : ' ',
                     json_get_text(frame, "function"), json_get_text(frame, "source"));
    }
}

char *stacks_to_text(const json_t *document)
{
    const json_t *silent = json_object_get(document, "silent_hosts");
    struct buffer out = {0};

    buffer_print(&out, "%s\n", json_get_text(document, "verdict"));
    if (json_array_size(silent) > 0) {
        buffer_print(&out, "\nSilent: ");
        print_hosts(&out, silent);
    }
    FOREACH_ITEM(group, json_object_get(document, "groups")) {
        print_group(&out, group);
    }
    if (json_get_integer(document, "threads_left_out") > 0)
        buffer_print(&out, "\nThreads that are left out: %lld\n",
                     (long long)json_get_integer(document, "threads_left_out"));
    return out.data;
}
