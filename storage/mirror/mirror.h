/* Keeps a copy of the database in a folder or a bucket, and starts from it. Only its own thread touches that
 * place, and nobody waits for that thread without a limit. Where there is no mirror, pass NULL. */
#pragma once

#include "storage/database/store.h"
#include "storage/files/files.h"

struct mirror;

enum mirror_state {
    MIRROR_OK,
    MIRROR_INCOMPLETE, /* it holds records that could not be read at the start */
    MIRROR_FAILING,    /* the last copy could not be written, or an older one removed */
};

extern const char *const mirror_state_names[];

/* The caller holds the data folder's lock. files must outlive the mirror. */
int mirror_new(const char *location, struct files *files, const char *data_dir, struct mirror **out,
               struct error *error);

/* Brings what the mirror has into the database, before that is opened, unless it takes too long or
 * is_called_off() says so. Trouble with the mirror is logged, and is no failure. */
int mirror_restore(struct mirror *mirror, int64_t timeout_ms, bool (*is_called_off)(void),
                   struct error *error);

/* For the database's writer, before and after each commit. One must come before mirror_start(). */
void mirror_sign(struct mirror *mirror, struct store *store);
void mirror_note_commit(struct mirror *mirror, const struct store *store, bool is_urgent);

void mirror_start(struct mirror *mirror);

/* Any thread may ask. */
enum mirror_state mirror_state(const struct mirror *mirror);

/* Writes the last copy. False if that takes over a few seconds: then free neither it nor its files. */
bool mirror_finish(struct mirror *mirror);
void mirror_free(struct mirror *mirror);
