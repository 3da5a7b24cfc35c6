#include "core/model/hosts.h"

#include <ctype.h>
#include <stdlib.h>

#include "core/base/text.h"
#include "core/model/location.h"

enum {
    UNIQUE_NAME_BYTES = TEXT_NAME_SIZE - 16, /* leaves room for a suffix */
    FILE_STEM_BYTES = 220,
};

struct host *hosts_find(const struct hosts *hosts, const char *name)
{
    struct host *host;

    HASH_FIND_STR(hosts->first, name, host);
    return host;
}

struct host *hosts_put(struct hosts *hosts, const char *name)
{
    struct host *host = hosts_find(hosts, name);

    if (host)
        return host;
    host = NEW(struct host);
    *host = (struct host){text_copy(name), TRACE_QUEUED, .index = -1};
    HASH_ADD_STR(hosts->first, name, host);
    hosts->in_state[TRACE_QUEUED]++;
    return host;
}

static char *file_stem(const char *host, int most_bytes)
{
    char *stem = text_format("%.*s", most_bytes, host);

    for (char *c = stem; *c; c++)
        if (!isalnum((unsigned char)*c) && (c == stem || (*c != '.' && *c != '-')))
            *c = '_';
    return stem;
}

char *host_file_name(const char *host)
{
    AUTO_FREE char *stem = file_stem(host, FILE_STEM_BYTES);

    return text_format("%s" XPLANE_SUFFIX, stem);
}

static bool has_suffix(const struct hosts *hosts, const char *stem, size_t suffix)
{
    char name[TEXT_NAME_SIZE];

    TEXT_PRINT(name, "%s-%zu", stem, suffix);
    return hosts_find(hosts, name) != NULL;
}

/* Suffixes are given out in order, so even among thousands of one name a free one is found by halving. */
static size_t free_suffix(const struct hosts *hosts, const char *stem)
{
    size_t taken = 1, unused = 2;

    for (; has_suffix(hosts, stem, unused); unused *= 2)
        taken = unused;
    while (unused - taken > 1) {
        const size_t middle = (taken + unused) / 2;

        *(has_suffix(hosts, stem, middle) ? &taken : &unused) = middle;
    }
    return unused;
}

struct host *hosts_add_unique(struct hosts *hosts, const char *name)
{
    AUTO_FREE char *stem = file_stem(name, UNIQUE_NAME_BYTES);
    AUTO_FREE char *twin =
        hosts_find(hosts, stem) ? text_format("%s-%zu", stem, free_suffix(hosts, stem)) : NULL;

    return hosts_put(hosts, twin ? twin : stem);
}

void hosts_set_state(struct hosts *hosts, struct host *host, enum trace_state state,
                     const struct error *error)
{
    hosts->in_state[host->state]--;
    hosts->in_state[state]++;
    host->state = state;
    free(TAKE(host->error));
    if (state == TRACE_FAILED) {
        host->error = NEW(struct error);
        *host->error = *error;
    }
}

size_t hosts_count(const struct hosts *hosts)
{
    return HASH_COUNT(hosts->first);
}

size_t hosts_count_unended(const struct hosts *hosts)
{
    return hosts->in_state[TRACE_QUEUED] + hosts->in_state[TRACE_RUNNING] + hosts->in_state[TRACE_COLLECTING];
}

void hosts_explain_failure(const struct hosts *hosts, struct error *error)
{
    const struct host *host = hosts->first;

    if (!host || !host->error) {
        error_set(error, ERROR_TARGET_UNREACHABLE, "no host of the job is left");
        return;
    }
    *error = *host->error;
    if (!text_starts(error->message, host->name))
        error_prefix(error, "%s", host->name);
    if (hosts_count(hosts) > 1)
        error_prefix(error, "all %zu hosts failed; the first was", hosts_count(hosts));
}

void hosts_copy(struct hosts *to, const struct hosts *from)
{
    hosts_clear(to);
    FOREACH_HOST(host, from) {
        struct host *copy = hosts_put(to, host->name);

        hosts_set_state(to, copy, host->state, host->error);
        copy->agent = text_copy(host->agent);
        copy->index = host->index;
        copy->alias = text_copy(host->alias);
        copy->file = text_copy(host->file);
        copy->folder = text_copy(host->folder);
    }
}

void hosts_clear(struct hosts *hosts)
{
    struct host *host = hosts->first;

    HASH_CLEAR(hh, hosts->first);
    for (struct host *next; host; host = next) {
        void *const parts[] = {host->name, host->error, host->agent, host->alias, host->file, host->folder};

        next = host->hh.next;
        for (size_t i = 0; i < COUNT(parts); i++)
            free(parts[i]);
        free(host);
    }
    *hosts = (struct hosts){0};
}

json_t *host_to_json(const struct host *host)
{
    return json_pack("{so ss so}", "name", json_text(host->name), "state", trace_state_name(host->state),
                     "error", host->error ? error_to_json(host->error) : json_null());
}

struct host *hosts_put_json(struct hosts *hosts, const json_t *json)
{
    struct host *host = hosts_put(hosts, json_get_text(json, "name"));
    const enum trace_state state = trace_state_named(json_get_text(json, "state"));
    struct error error;

    if (state == TRACE_FAILED)
        error_from_json(&error, json_object_get(json, "error"));
    hosts_set_state(hosts, host, state, &error);
    return host;
}

json_t *host_notes_to_json(const struct host *host)
{
    return json_pack("{ss* so* ss* ss* ss*}", "agent", host->agent, "index",
                     host->index < 0 ? NULL : json_integer(host->index), "alias", host->alias, "file",
                     host->file, "folder", host->folder);
}

void host_notes_from_json(struct host *host, const json_t *json)
{
    text_replace(&host->agent, json_string_value(json_object_get(json, "agent")));
    text_replace(&host->alias, json_string_value(json_object_get(json, "alias")));
    text_replace(&host->file, json_string_value(json_object_get(json, "file")));
    text_replace(&host->folder, json_string_value(json_object_get(json, "folder")));
    host->index = json_object_get(json, "index") ? json_get_integer(json, "index") : -1;
}
