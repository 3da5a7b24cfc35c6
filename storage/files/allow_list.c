#include "storage/files/allow_list.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/text.h"
#include "core/model/location.h"
#include "storage/files/local.h"

struct allow_list {
    json_t *prefixes;
    bool limits_buckets;
    char *own_bucket; /* as gs://NAME, or NULL */
};

struct allow_list *allow_list_new(void)
{
    struct allow_list *list = NEW(struct allow_list);

    list->prefixes = json_array();
    return list;
}

void allow_list_free(struct allow_list *list)
{
    if (!list)
        return;
    json_decref(list->prefixes);
    free(list->own_bucket);
    free(list);
}

/* realpath() for a path whose end need not exist yet. NULL with errno if it cannot be resolved. */
static char *resolve(const char *path)
{
    char *real = realpath(*path ? path : "/", NULL);

    if (real || errno != ENOENT || local_exists(path)) /* a link to nowhere exists, and could lead anywhere */
        return real;

    const char *slash = strrchr(path, '/');
    AUTO_FREE char *parent = slash ? text_copy_n(path, (size_t)(slash - path)) : text_copy(".");
    AUTO_FREE char *real_parent = text_equal(parent, path) ? NULL : resolve(parent);

    return real_parent ? text_format("%s/%s", real_parent, slash ? slash + 1 : path) : NULL;
}

int location_resolve(const char *location, char **out, struct error *error)
{
    if (strstr(location, ":/") && location[0] != '/')
        return location_clean(location, out, error);

    AUTO_FREE char *real = resolve(location);

    if (!real)
        return FAIL(error, ERROR_LOG_DIR_NOT_ALLOWED, "%s cannot be resolved to a folder: %s", location,
                    strerror(errno));
    if (!text_mend(real))
        return FAIL(error, ERROR_LOG_DIR_NOT_ALLOWED, "the path %s is not valid UTF-8", real);
    return location_clean(real, out, error);
}

int allow_list_add(struct allow_list *list, const char *prefix, bool limits_buckets, char **resolved,
                   struct error *error)
{
    AUTO_FREE char *real = NULL;

    if (location_resolve(prefix, &real, error) < 0)
        return -1;
    list->limits_buckets |= limits_buckets && location_in_bucket(real);
    json_array_append_new(list->prefixes, json_text(real));
    if (resolved)
        *resolved = TAKE(real);
    return 0;
}

void allow_list_keep_to_bucket(struct allow_list *list, const char *location)
{
    if (location_in_bucket(location))
        list->own_bucket =
            text_copy_n(location, (size_t)(strchrnul(location + strlen(BUCKET_SCHEME), '/') - location));
}

const char *allow_list_prefix_of(const struct allow_list *list, const char *location)
{
    FOREACH_ITEM(prefix, list->prefixes) {
        if (location_within(location, json_string_value(prefix)))
            return json_string_value(prefix);
    }
    return NULL;
}

static bool allows(const struct allow_list *list, enum use use, const char *location)
{
    if (allow_list_prefix_of(list, location))
        return true;
    return location_in_bucket(location) && !list->limits_buckets &&
           (use == TO_READ || !list->own_bucket || location_within(location, list->own_bucket));
}

int allow_list_check(const struct allow_list *list, enum use use, const char *location, char **resolved,
                     struct error *error)
{
    AUTO_FREE char *clean = NULL;
    AUTO_FREE char *real = NULL;

    if (location_clean(location, &clean, error) < 0 || location_resolve(clean, &real, error) < 0)
        return -1;
    if (!allows(list, use, real)) {
        AUTO_FREE char *allowed = json_print(list->prefixes);

        return FAIL_HINT(
            error, ERROR_LOG_DIR_NOT_ALLOWED, "Choose one of those, or have it added with --allow-log-dir.",
            "%s %s outside the allowed locations, %s", clean,
            text_equal(clean, real) ? "is" : "leads through a symbolic link to a place", allowed);
    }
    if (resolved)
        *resolved = TAKE(real);
    return 0;
}

int allow_list_make_folder(const struct allow_list *list, const char *folder, bool must_be_new,
                           struct error *error)
{
    const char *prefix = allow_list_prefix_of(list, folder);

    if (prefix && local_make_private_folder(prefix, error) < 0)
        return -1;
    return local_make_folder(folder, must_be_new, error);
}
