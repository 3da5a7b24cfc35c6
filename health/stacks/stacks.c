/* Groups the hosts' stacks. odd_host.c says what the groups mean. */
#include <stdlib.h>
#include <sys/param.h>

#include "core/base/json.h"
#include "core/base/text.h"
#include "health/stacks/stack_groups.h"

enum {
    /* Beyond either, a stack that no host has shown yet is dropped, or if it is a loop's cut to one frame. */
    MOST_GROUPS = 1024,
    MOST_GROUP_BYTES = 1 << 20,

    BRIEF_GROUPS = 16,
    BRIEF_HOSTS = 64,
};

struct stacks *stacks_new(bool stuck, bool pathways)
{
    struct stacks *stacks = NEW(struct stacks);

    *stacks = (struct stacks){stuck, pathways};
    return stacks;
}

static void members_add(struct members *members, struct member member)
{
    if (members->count == 0 || members->all[members->count - 1].name != member.name)
        APPEND(members->all, members->count) = (struct member){json_incref(member.name), member.index};
}

static void members_clear(struct members *members)
{
    for (size_t i = 0; i < members->count; i++)
        json_decref(members->all[i].name);
    free(members->all);
}

void stacks_free(struct stacks *stacks)
{
    if (!stacks)
        return;
    while (stacks->groups) {
        struct stack_group *group = stacks->groups;

        HASH_DEL(stacks->groups, group);
        free(group->key);
        json_decref(group->thread);
        json_decref(group->frames);
        members_clear(&group->hosts);
        free(group);
    }
    while (stacks->positions) {
        struct position *position = stacks->positions;

        HASH_DEL(stacks->positions, position);
        members_clear(&position->hosts);
        free(position);
    }
    members_clear(&stacks->silent);
    members_clear(&stacks->unable);
    paths_clear(&stacks->texts);
    free(stacks);
}

/* Names are left out, because those of threads have numbers that differ from host to host. */
static char *make_key(const struct thread *thread)
{
    struct buffer key = {0};

    buffer_add(&key, thread->role == THREAD_LOOP ? "L" : thread->role == THREAD_OTHER ? "T" : "C", 1);
    buffer_add(&key, thread->frames, strlen(thread->frames));
    return key.data;
}

static json_t *frames_to_json(const char *frames)
{
    AUTO_FREE char *copy = text_copy(frames);
    json_t *list = json_array();

    for (char *rest = copy; rest && json_array_size(list) < MOST_FRAMES;) {
        const char *owner = strsep(&rest, "\t\n"), *function = strsep(&rest, "\t\n"),
                   *source = strsep(&rest, "\t\n");

        if (source)
            json_array_append_new(list, json_pack("{ss ss sb}", "function", function, "source", source,
                                                  "user", text_equal(owner, "u")));
    }
    return list;
}

static struct stack_group *group_new(struct stacks *stacks, const struct thread *thread)
{
    struct stack_group *group = NEW(struct stack_group);

    *group = (struct stack_group){make_key(thread), json_text(thread->name), frames_to_json(thread->frames),
                                  thread->role == THREAD_LOOP, *thread->place.source != '\0'};
    stacks->group_bytes += strlen(group->key);
    HASH_ADD_KEYPTR(hh, stacks->groups, group->key, strlen(group->key), group);
    return group;
}

static struct stack_group *find_group(const struct stacks *stacks, const struct thread *thread)
{
    AUTO_FREE char *key = make_key(thread);
    struct stack_group *group;

    HASH_FIND_STR(stacks->groups, key, group);
    return group;
}

static void add_thread(struct stacks *stacks, struct member host, struct thread thread)
{
    const bool is_full = HASH_COUNT(stacks->groups) >= MOST_GROUPS || stacks->group_bytes >= MOST_GROUP_BYTES;
    struct stack_group *group = find_group(stacks, &thread);
    AUTO_FREE char *innermost = NULL;

    if (!group && is_full && thread.role != THREAD_LOOP) {
        stacks->left_out++;
        return;
    }
    if (!group && is_full) {
        thread.frames = innermost = text_format("u\t%s\t%s", thread.place.function, thread.place.source);
        group = find_group(stacks, &thread);
    }
    members_add(&(group ? group : group_new(stacks, &thread))->hosts, host);
}

/* A thread that is busy comes before one that waits as well, as the other half of a deadlock does. A child
 * that was forked too late comes before all. */
static int suspicion_of(const struct thread *thread)
{
    if (thread->role == THREAD_LATE_FORK && thread->place.activity != ACTIVITY_WAIT)
        return 4 + (*thread->place.source != '\0');
    if (thread->role == THREAD_LOOP || (thread->role == THREAD_OTHER && !*thread->place.source))
        return 0;
    return thread->place.activity == ACTIVITY_WAIT ? 1 : *thread->place.source ? 3 : 2;
}

static struct place keep_place(struct stacks *stacks, const struct place *place)
{
    return (struct place){paths_text(&stacks->texts, place->function),
                          paths_text(&stacks->texts, place->source),
                          place_awaits_devices(place) ? ACTIVITY_DEVICE : place->activity};
}

static struct thread find_other(struct stacks *stacks, const struct threads *threads)
{
    const struct thread *found = threads->all;

    for (const struct thread *thread = threads->all; thread < threads->all + threads->count; thread++)
        found = suspicion_of(thread) > suspicion_of(found) ? thread : found;
    if (suspicion_of(found) == 0)
        return (struct thread){0};
    return (struct thread){paths_text(&stacks->texts, found->name), found->role,
                           keep_place(stacks, &found->place)};
}

static void add_position(struct stacks *stacks, struct member host, const struct thread *loop,
                         const struct threads *threads)
{
    const struct place place = keep_place(stacks, &loop->place);
    const struct position_key key = {place.function, place.source, place.activity};
    struct position *position;

    TABLE_FIND(stacks->positions, &key, position);
    if (!position) {
        position = NEW(struct position);
        *position = (struct position){key, place, find_other(stacks, threads)};
        TABLE_ADD(stacks->positions, position);
    }
    members_add(&position->hosts, host);
}

void stacks_add(struct stacks *stacks, const char *host, int64_t index, const struct threads *threads)
{
    json_auto_t *name = json_text(host);
    const struct member member = {name, index};
    bool has_loop = false;

    stacks->answered++;
    stacks->left_out += threads->left_out;
    for (size_t i = 0; i < threads->count; i++) {
        struct thread thread = threads->all[i];

        thread.role = has_loop && thread.role == THREAD_LOOP ? THREAD_OTHER : thread.role;
        has_loop |= thread.role == THREAD_LOOP;
        add_thread(stacks, member, thread);
        if (thread.role == THREAD_LOOP)
            add_position(stacks, member, &thread, threads);
    }
}

static void add_name(struct members *members, const char *host)
{
    json_auto_t *name = json_text(host);

    members_add(members, (struct member){name});
}

void stacks_add_silent(struct stacks *stacks, const char *host)
{
    add_name(&stacks->silent, host);
}

void stacks_add_unable(struct stacks *stacks, const char *host)
{
    add_name(&stacks->unable, host);
}

static json_t *add_names(json_t *names, struct members *members, size_t most)
{
    members_sort(members);
    for (size_t i = 0; i < MIN(members->count, most); i++)
        json_array_append(names, members->all[i].name);
    return names;
}

static int rarest_first(const struct stack_group *a, const struct stack_group *b)
{
    if (a->hosts.count != b->hosts.count)
        return a->hosts.count < b->hosts.count ? -1 : 1;
    return a->loop != b->loop ? b->loop - a->loop : b->in_users_code - a->in_users_code;
}

/* Other threads must not crowd the loops out of a brief document. */
static json_t *groups_to_json(struct stacks *stacks, bool brief, int64_t *left_out)
{
    json_t *groups = json_array();
    size_t counts[2] = {0};

    HASH_SORT(stacks->groups, rarest_first);
    MAP_FOREACH(group, stacks->groups) {
        if (brief && counts[group->loop]++ >= BRIEF_GROUPS / 2) {
            *left_out += (int64_t)group->hosts.count;
            continue;
        }
        json_array_append_new(
            groups, json_pack("{so sI sO sb sO}", "hosts",
                              add_names(json_array(), &group->hosts, brief ? BRIEF_HOSTS : SIZE_MAX),
                              "host_count", (json_int_t)group->hosts.count, "thread", group->thread, "loop",
                              group->loop, "frames", group->frames));
    }
    return groups;
}

json_t *stacks_to_json(struct stacks *stacks, bool brief)
{
    const size_t most = brief ? BRIEF_HOSTS : SIZE_MAX;
    json_t *silent = add_names(add_names(json_array(), &stacks->silent, most), &stacks->unable, most);
    struct standstill standstill;

    stacks_judge(stacks, &standstill);

    AUTO_FREE char *verdict =
        text_format("%s%s%s%s", standstill.finding, *standstill.advice ? " " : "", standstill.advice,
                    stacks->pathways ? " On Pathways the stacks cover only the head, not the workers." : "");

    int64_t left_out = stacks->left_out;
    json_t *groups = groups_to_json(stacks, brief, &left_out);

    return json_pack("{ss sI so so sI}", "verdict", verdict, "host_count", (json_int_t)stacks->answered,
                     "groups", groups, "silent_hosts", silent, "threads_left_out", (json_int_t)left_out);
}

json_t *stacks_of_host(const char *host, const struct threads *threads, bool pathways)
{
    struct stacks *stacks = stacks_new(true, pathways);

    stacks_add(stacks, host, 0, threads);

    json_t *document = stacks_to_json(stacks, true);

    stacks_free(stacks);
    return document;
}
