/* The local disk. Folders are given by their real paths, and no link is followed on the way to them,
 * so one that is planted after a location was allowed leads nowhere. Any thread may call these.
 *
 * A new file or folder is as open to other users as the folder that it is made in, and no more. */
#pragma once

#include "core/model/trace.h"
#include "storage/files/files.h"
#include "storage/files/gunzip.h"

/* For a process whose data ends with it: from here on no file, folder or commit is synced. Call it before any
 * thread starts. */
void local_forgo_syncs(void);
bool local_syncs(void);

bool local_exists(const char *path);
bool local_is_file(const char *path); /* or anything else but a folder */
int local_list(const char *folder, struct listing *listing, struct error *error);
int local_open(const char *folder, const char *name, struct input **out, struct error *error);

/* Makes a folder and those above it. With must_be_new, one that exists already is an error. */
int local_make_folder(const char *folder, bool must_be_new, struct error *error);

/* The same, but what it makes is closed to other users. A folder that exists is left as it is. */
int local_make_private_folder(const char *folder, struct error *error);

/* Moves a file to another folder of the same disk, durably. */
int local_move_file(const char *from, const char *to, const char *name, struct error *error);

/* Each of these is content if what it is to remove is not there. */
int local_remove_file(const char *folder, const char *name, struct error *error);
void local_remove_if_empty(const char *folder);

/* Removes what writers left half done. None may be at work in the folder. */
int local_remove_parts(const char *folder, struct error *error);

/* Removes the files that pathprof wrote for a trace that has ended, what writers left half done, and the
 * folder if that empties it. */
int local_remove_trace(const struct trace *trace, struct error *error);

/* Writes a file that appears whole and durable, or not at all. It keeps to the floor of room.h. */
struct writer;

#define AUTO_WRITER AUTO(writer_release)

int writer_new(const char *folder, const char *name, struct writer **out, struct error *error);
int writer_add(struct writer *writer, const void *data, size_t size, struct error *error);
int writer_finish(struct writer *writer, struct error *error);
void writer_release(struct writer **writer);

/* The same at one go, but the file is closed to other users, as is a folder that has to be made for it. */
int local_put_private(const char *folder, const char *name, struct stream content, struct error *error);
