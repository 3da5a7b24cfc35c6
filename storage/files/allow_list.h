/* Where traces may go. Once built it is only read, so any thread may use it. */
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

/* Whether a clean location is allowed as it is written. It looks at no disk, so it knows nothing of links. */
bool allow_list_covers(const struct allow_list *list, const char *location);

/* Gives the real form of a location that is allowed, with every link resolved. */
int allow_list_check(const struct allow_list *list, const char *location, char **resolved,
                     struct error *error);
