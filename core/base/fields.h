/* From a JSON object to a typed struct, by a table. The table gives the parsing, the bounds, the
 * defaults, the suggestions and the echo. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "core/base/json.h"

enum field_type {
    FIELD_INTEGER, /* int64_t, from min to max */
    FIELD_NUMBER,  /* double, from min to max */
    FIELD_BOOLEAN, /* bool */
    FIELD_TEXT,    /* const char *, trimmed, of at most max bytes */
    FIELD_NAME,    /* const char *, as text_is_name() */
    FIELD_OBJECT,  /* json_t * */
    FIELD_ARRAY,   /* json_t *, of at most max items */
};

struct field {
    const char *name; /* NULL ends a table */
    size_t offset;
    enum field_type type;
    int64_t min, max;
    double fallback; /* for a number or a boolean that is left out; pointers are NULL */
    bool required;
    const char *alias;
    const char *help; /* for a command's flag: "PLACEHOLDER\tmeaning" */
    unsigned tags;    /* for the table's owner */
};

/* Begins a row for the member of that name. A table that is only for fields_clean() needs no offsets. */
#define FIELD(type, member) #member, offsetof(type, member)

enum strictness {
    REFUSE_UNKNOWN,
    IGNORE_UNKNOWN
};

/* Checks an object, and gives it in clean form: the table's names, plain types, and nothing that is
 * null or "". Names match in any letter case, and a value may come as a string. */
int fields_clean(const struct field *table, const json_t *object, enum strictness strictness, json_t **out,
                 struct error *error);

/* Fills a struct from a clean object, which its pointers borrow from. */
void fields_view(const struct field *table, const json_t *clean, void *out);

/* Both of the above. */
int fields_read(const struct field *table, const json_t *object, enum strictness strictness, json_t **clean,
                void *out, struct error *error);

/* The row that a name, in any spelling, stands for, or NULL. */
const struct field *fields_find(const struct field *table, const char *name);

/* The row whose name is closest, or NULL for an empty table. */
const struct field *fields_nearest(const struct field *table, const char *name);

/* The value of a field that is left out. */
json_t *field_default(const struct field *field);
