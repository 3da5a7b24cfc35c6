#include "core/model/file_list.h"

#include <stdlib.h>

#include "core/base/text.h"

struct file *file_list_find(const struct file_list *list, const char *name)
{
    struct file *file = NULL;

    if (name)
        HASH_FIND_STR(list->first, name, file);
    return file;
}

struct file *file_list_put(struct file_list *list, const char *name, int64_t bytes)
{
    struct file *file = file_list_find(list, name);

    if (!file) {
        file = NEW(struct file);
        file->name = text_copy(name);
        HASH_ADD_STR(list->first, name, file);
    }
    list->bytes += bytes - file->bytes;
    file->bytes = bytes;
    return file;
}

struct file *file_list_put_copy(struct file_list *list, const struct file *file)
{
    struct file *copy = file_list_put(list, file->name, file->bytes);

    text_replace(&copy->folder, file->folder);
    copy->copied = file->copied;
    copy->damaged = file->damaged;
    return copy;
}

size_t file_list_count(const struct file_list *list)
{
    return HASH_COUNT(list->first);
}

void file_list_clear(struct file_list *list)
{
    struct file *file = list->first;

    HASH_CLEAR(hh, list->first);
    for (struct file *next; file; file = next) {
        next = file->hh.next;
        free(file->name);
        free(file->folder);
        free(file);
    }
    list->bytes = 0;
}

void file_list_move(struct file_list *to, struct file_list *from)
{
    file_list_clear(to);
    *to = *from;
    *from = (struct file_list){0};
}

json_t *file_to_json(const struct file *file)
{
    return json_pack("{so sI ss* so* so*}", "name", json_text(file->name), "bytes", (json_int_t)file->bytes,
                     "folder", file->folder, "copied", file->copied ? json_true() : NULL, "damaged",
                     file->damaged ? json_true() : NULL);
}

json_t *file_list_to_json(const struct file_list *list)
{
    json_t *files = json_array();

    FOREACH_FILE(file, list) {
        json_array_append_new(files, file_to_json(file));
    }
    return files;
}

void file_list_put_json(struct file_list *list, const json_t *files)
{
    FOREACH_ITEM(json, files) {
        struct file *file = file_list_put(list, json_get_text(json, "name"), json_get_integer(json, "bytes"));

        text_replace(&file->folder, json_string_value(json_object_get(json, "folder")));
        file->copied = json_get_boolean(json, "copied");
        file->damaged = json_get_boolean(json, "damaged");
    }
}
