/* The copies in a mirror. Each life of the service numbers its commits, and a copy has the number of its
 * last. None is ever rewritten, so what has been read under a name is all that there will be under it.
 *
 * A database knows which copies it holds the records of. Its *holdings* are {LIFE: the latest number}, kept
 * as marks. A copy is our own gzipped backup, so a sidecar needs no other program. These functions block. */
#pragma once

#include <stdatomic.h>

#include "storage/database/store.h"
#include "storage/files/files.h"

#define GATHERED_FILE "gathered.db"

struct copies {
    struct files *files;
    char *location, *data_dir;
    char *scratch; /* a folder in the data folder */
};

/* LIFE-NUMBER.db.gz, to free(). Names sort by age. */
char *copy_name(const char *life, int64_t number);

int holdings_read(struct store *store, json_t **out, struct error *error);
int holdings_put(struct store *store, const char *life, int64_t number, struct error *error);

/* Copies the database as it is now. bytes gets the size of the copy. */
int copies_add(const struct copies *copies, const char *name, int64_t *bytes, struct error *error);

struct gathering {
    json_t *own; /* the holdings of the data folder's database, or NULL if it has none */
    atomic_bool is_given_up;
    /* The outcome. */
    json_t *held;   /* the names of the copies that add nothing to it, oldest first */
    json_t *unread; /* {NAME: why} */
    size_t merged;  /* unless it is 0, GATHERED_FILE in the scratch folder is to be the database */
};

/* Merges that database with each copy that has more. It changes nothing outside the scratch folder. */
int copies_gather(const struct copies *copies, struct gathering *gathering, struct error *error);
