/* The files of a trace or a folder: in the order of their adding, and by name. */
#pragma once

#include "core/base/json.h"
#include "core/base/map.h"

struct file {
    char *name;
    int64_t bytes;
    char *folder; /* NULL, or the name of the folder beside the trace's own in which a host put the file */
    bool copied;  /* the job wrote it elsewhere, and its agent delivered a copy */
    bool damaged; /* it is no whole trace, so the summary and the export leave it out */
    UT_hash_handle hh;
};

/* Starts as {0}. */
struct file_list {
    struct file *first;
    int64_t bytes; /* of all together */
};

#define AUTO_FILE_LIST AUTO(file_list_clear)
#define FOREACH_FILE(item, list) MAP_FOREACH(item, (list)->first)

/* Adds a file, or changes its size. */
struct file *file_list_put(struct file_list *list, const char *name, int64_t bytes);

/* The same, with all that is known of a file in another list. */
struct file *file_list_put_copy(struct file_list *list, const struct file *file);

/* NULL if there is no such file, or name is NULL. */
struct file *file_list_find(const struct file_list *list, const char *name);
size_t file_list_count(const struct file_list *list);
void file_list_clear(struct file_list *list);

/* Replaces the files of a list by those of another, which it leaves empty. */
void file_list_move(struct file_list *to, struct file_list *from);

/* {name, bytes}, and the other members where they are set. */
json_t *file_to_json(const struct file *file);
json_t *file_list_to_json(const struct file_list *list);
void file_list_put_json(struct file_list *list, const json_t *files);
