#include "health/recording/paths.h"

#include "core/base/text.h"

enum {
    MOST_NODES = 32768,
    MOST_TEXT_BYTES = 16 << 20,
};

const char *const owner_names[OWNER_COUNT] = {"l", "u", "j"};
const char *const activity_names[ACTIVITY_COUNT] = {"host", "device", "dispatch", "compile", "gc",     "wait",
                                                    "op",   "import", "gil",      "join",    "backend"};

struct kept_text {
    UT_hash_handle hh;
    char text[];
};

const char *paths_text(struct paths *paths, const char *text)
{
    const size_t length = strlen(text);
    struct kept_text *kept;

    HASH_FIND(hh, paths->texts, text, length, kept);
    if (kept)
        return kept->text;
    if (length > 0 && paths->text_bytes >= MOST_TEXT_BYTES)
        return paths_text(paths, "");
    kept = memory_new(1, sizeof *kept + length + 1);
    memcpy(kept->text, text, length + 1);
    paths->text_bytes += sizeof *kept + length;
    HASH_ADD_KEYPTR(hh, paths->texts, kept->text, length, kept);
    return kept->text;
}

static struct node *find(const struct paths *paths, const struct node_key *key)
{
    struct node *node;

    TABLE_FIND(paths->by_key, key, node);
    return node;
}

static struct node *add(struct paths *paths, struct node_key key)
{
    struct node *node = NEW(struct node);

    *node = (struct node){key, "", .number = (uint32_t)paths->count,
                          .depth = key.parent ? key.parent->depth + 1 : 0};
    TABLE_ADD(paths->by_key, node);
    APPEND(paths->nodes, paths->count) = node;
    return node;
}

const struct node *paths_frame(struct paths *paths, const struct node *parent, const struct code_file *file,
                               struct code_line at)
{
    const struct node_key key = {parent, paths_text(paths, at.function), file->path, at.line};
    struct node *frame = find(paths, &key);

    if (frame || paths->count >= MOST_NODES || (parent && parent->depth + 3 > PATH_DEPTH))
        return frame ? frame : parent;
    frame = add(paths, key);
    frame->package = file->package;
    frame->source = paths_text(paths, words_of("%s:%d", file->path, at.line).text);
    frame->owner = file->owner;
    frame->loop = at.loop;
    frame->is_generator = at.is_generator;
    return frame;
}

const struct node *paths_copy_frame(struct paths *paths, const struct node *frame, const struct node **copies)
{
    if (!frame || copies[frame->number])
        return frame ? copies[frame->number] : NULL;

    const struct node *path[PATH_DEPTH], *copy = NULL;
    const size_t depth = node_path(frame, path);

    for (size_t i = 0; i < depth; i++)
        copy = paths_frame(paths, copy,
                           &(struct code_file){paths_text(paths, path[i]->key.file), "", path[i]->owner},
                           (struct code_line){path[i]->key.name, path[i]->key.line});
    return copies[frame->number] = copy;
}

const struct node *paths_leaf(struct paths *paths, const struct node *parent, enum activity activity,
                              const char *callee)
{
    struct node_key key = {parent, paths_text(paths, callee), NULL, 0, (int32_t)activity};

    if (!find(paths, &key) && paths->count >= MOST_NODES)
        key = (struct node_key){NULL, paths_text(paths, ""), NULL, 0, (int32_t)activity};

    const struct node *leaf = find(paths, &key);

    return leaf ? leaf : add(paths, key);
}

void paths_clear(struct paths *paths)
{
    TABLE_FREE(paths->by_key);
    TABLE_FREE(paths->texts);
    free((void *)paths->nodes);
    *paths = (struct paths){0};
}

size_t node_path(const struct node *node, const struct node *out[PATH_DEPTH])
{
    for (const struct node *at = node; at; at = at->key.parent)
        out[at->depth] = at;
    return node ? node->depth + 1 : 0;
}

bool node_is_under(const struct node *node, const struct node *ancestor)
{
    while (node && ancestor && node->depth > ancestor->depth)
        node = node->key.parent;
    return !ancestor || node == ancestor;
}

const struct node *node_users_frame(const struct node *node)
{
    while (node && !node_is_users(node))
        node = node->key.parent;
    return node;
}

const char *node_source(const struct node *node)
{
    const struct node *frame = node_users_frame(node);

    return frame ? frame->source : NULL;
}

struct words node_place(const struct node *node)
{
    const struct node *frame = node_users_frame(node);

    /* The class says more than the name of a method that Python calls by itself. */
    if (frame)
        return words_place(text_starts(node_function(frame), "__") ? frame->key.name : node_function(frame),
                           frame->source);
    frame = node && node_is_leaf(node) ? node->key.parent : node;
    return words_place(frame ? frame->key.name : "", NULL);
}

const char *node_function(const struct node *frame)
{
    const char *dot = strrchr(frame->key.name, '.');

    return dot ? dot + 1 : frame->key.name;
}

struct words node_module(const struct node *frame)
{
    const char *slash = strrchr(frame->key.file, '/'), *name = slash ? slash + 1 : frame->key.file;

    return text_starts(name, "__init__") || *name == '<' ? words_of("%s", frame->package)
                                                         : words_of("%.*s", (int)strcspn(name, "."), name);
}
