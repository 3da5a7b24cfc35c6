/* Where traces may go, and be read from. Once built it is only read, so any thread may use it. */
#pragma once

#include "core/base/json.h"

/* The real form of a location, which may be a relative path and need not exist yet. */
int location_resolve(const char *location, char **out, struct error *error);

struct allow_list;

struct allow_list *allow_list_new(void);
void allow_list_free(struct allow_list *list);

/* Adds a prefix that the operator gave, perhaps as a relative path. resolved, which may be NULL, gets
 * its real form. Any bucket passes until one is added with limits_buckets. */
int allow_list_add(struct allow_list *list, const char *prefix, bool limits_buckets, char **resolved,
                   struct error *error);

/* Until then, if this clean location is in a bucket, no other bucket may be written to. */
void allow_list_keep_to_bucket(struct allow_list *list, const char *location);

/* The prefix under which a clean location lies as it is written, or NULL. It looks at no disk, so it knows
 * nothing of links. */
const char *allow_list_prefix_of(const struct allow_list *list, const char *location);

enum use {
    TO_READ,
    TO_WRITE
};

/* Gives the real form of a location that is allowed, with every link resolved. */
int allow_list_check(const struct allow_list *list, enum use use, const char *location, char **resolved,
                     struct error *error);

/* As local_make_folder(), for a trace. A prefix that has to be made is private; one that exists is as
 * shared as the operator has made it. */
int allow_list_make_folder(const struct allow_list *list, const char *folder, bool must_be_new,
                           struct error *error);
