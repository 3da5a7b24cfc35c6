/* Strings. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "core/base/buffer.h"
#include "core/base/error.h"
#include "core/base/memory.h"

/* Copies to release with free(). A NULL text copies to NULL. */
char *text_copy(const char *text);
char *text_copy_n(const char *text, size_t length);
char *text_format(const char *format, ...) PRINTF(1);

/* Frees what a variable holds, and gives it a copy of the text, which may be NULL. */
void text_replace(char **variable, const char *text);

/* Prints into fixed room. What does not fit is cut, and the result is valid UTF-8. */
void text_print(char *out, size_t size, const char *format, ...) PRINTF(3);
void text_vprint(char *out, size_t size, const char *format, va_list arguments)
    __attribute__((format(printf, 3, 0)));
#define TEXT_PRINT(array, ...) text_print(array, sizeof(array), __VA_ARGS__)

/* False if either is NULL. */
bool text_equal(const char *a, const char *b);
bool text_starts(const char *text, const char *prefix);
bool text_ends(const char *text, const char *suffix);

/* Lists of words end in NULL. */
#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})
bool is_any(const char *text, const char *const *words);
bool starts_with_any(const char *text, const char *const *words);
bool mentions_any(const char *text, const char *const *words);

/* The place of a text among names, or 0 if it is none of them. */
int text_index(const char *text, const char *const *names, int count);

/* Equal apart from letter case, '_' and '-': duration_ms is durationMs. */
bool text_same_name(const char *a, const char *b);

/* The number of edits between two names, compared as by text_same_name(). */
size_t text_distance(const char *a, const char *b);

/* Cuts white space from both ends, in place. */
char *text_trim(char *text);

/* Replaces each byte that is not part of valid UTF-8 by '?', and says whether all were. */
bool text_mend(char *text);
bool text_has_control(const char *text);

/* 1 to 128 of A-Za-z0-9._-, a letter or digit first: safe in a path, a URL and a metric. */
#define TEXT_NAME_SIZE 129
#define TEXT_NAME_RULE "1 to 128 of A-Z a-z 0-9 . _ -, with a letter or digit first"
bool text_is_name(const char *text);

/* Whole decimal numbers, also as 2000.0 or 2e3. */
bool text_to_integer(const char *text, int64_t *out);
bool text_to_number(const char *text, double *out);
bool text_to_boolean(const char *text, bool *out);

/* Adds the bytes to out. False if the text is not base64. */
bool text_from_base64(const char *text, struct buffer *out);

/* Control characters as \xNN, for a terminal or a log. */
char *text_printable(const char *text);

/* Escapes all but the unreserved characters of a URL. */
char *text_url_escape(const char *text);

#define TEXT_BOM "\xEF\xBB\xBF"

/* A small file's text, without a byte order mark or white space at its ends. */
int text_from_file(const char *path, size_t limit, char **out, struct error *error);
