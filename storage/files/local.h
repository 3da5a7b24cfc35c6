/* The local disk. Folders are given by their real paths, and no link is followed on the way to them,
 * so one that is planted after a location was allowed leads nowhere. Any thread may call these. */
#pragma once

#include "storage/files/files.h"

bool local_exists(const char *path);
int local_list(const char *folder, struct listing *listing, struct error *error);
int local_open(const char *folder, const char *name, struct input **out, struct error *error);

/* Makes a folder and those above it. With must_be_new, one that exists already is an error. */
int local_make_folder(const char *folder, bool must_be_new, struct error *error);

/* Removes these files ([{name}]), what writers left half done, and the folder if that empties it. */
int local_remove(const char *folder, const json_t *files, struct error *error);

/* Writes a file that appears whole and durable, or not at all. */
struct writer;

#define AUTO_WRITER AUTO(writer_release)

int writer_new(const char *folder, const char *name, struct writer **out, struct error *error);
int writer_add(struct writer *writer, const void *data, size_t size, struct error *error);
int writer_finish(struct writer *writer, struct error *error);
void writer_release(struct writer **writer);
