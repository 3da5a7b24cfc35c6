#include "core/base/text.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>
#include <unistd.h>

char *text_copy_n(const char *text, size_t length)
{
    return memcpy(memory_new(length + 1, 1), text, length);
}

char *text_copy(const char *text)
{
    return text ? text_copy_n(text, strlen(text)) : NULL;
}

void text_replace(char **variable, const char *text)
{
    char *copy = text_copy(text);

    free(*variable);
    *variable = copy;
}

char *text_format(const char *format, ...)
{
    struct buffer buffer = {0};
    va_list arguments;

    va_start(arguments, format);
    buffer_vprint(&buffer, format, arguments);
    va_end(arguments);
    return buffer.data;
}

void text_vprint(char *out, size_t size, const char *format, va_list arguments)
{
    vsnprintf(out, size, format, arguments);
    text_mend(out);
}

void text_print(char *out, size_t size, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    text_vprint(out, size, format, arguments);
    va_end(arguments);
}

bool text_equal(const char *a, const char *b)
{
    return a && b && strcmp(a, b) == 0;
}

int text_index(const char *text, const char *const *names, int count)
{
    for (int i = 0; i < count; i++)
        if (text_equal(names[i], text))
            return i;
    return 0;
}

bool text_starts(const char *text, const char *prefix)
{
    return text && strncmp(text, prefix, strlen(prefix)) == 0;
}

bool text_ends(const char *text, const char *suffix)
{
    const size_t length = strlen(text), tail = strlen(suffix);

    return length >= tail && strcmp(text + length - tail, suffix) == 0;
}

enum {
    FOLDED_SIZE = 96
};

static size_t fold_name(const char *name, char out[FOLDED_SIZE])
{
    size_t length = 0;

    for (; *name && length < FOLDED_SIZE - 1; name++)
        if (*name != '_' && *name != '-')
            out[length++] = (char)tolower((unsigned char)*name);
    out[length] = '\0';
    return length;
}

bool text_same_name(const char *a, const char *b)
{
    for (;; a++, b++) {
        while (*a == '_' || *a == '-')
            a++;
        while (*b == '_' || *b == '-')
            b++;
        if (!*a || tolower((unsigned char)*a) != tolower((unsigned char)*b))
            return *a == *b;
    }
}

size_t text_distance(const char *a, const char *b)
{
    char x[FOLDED_SIZE], y[FOLDED_SIZE];
    const size_t rows = fold_name(a, x), columns = fold_name(b, y);
    size_t costs[FOLDED_SIZE] = {0};

    for (size_t j = 0; j <= columns; j++)
        costs[j] = j;
    for (size_t i = 0; i < rows; i++) {
        size_t diagonal = costs[0]++;

        for (size_t j = 0; j < columns; j++) {
            const size_t replace = diagonal + (x[i] != y[j]);

            diagonal = costs[j + 1];
            costs[j + 1] = MIN(replace, MIN(costs[j], diagonal) + 1);
        }
    }
    return costs[columns];
}

char *text_trim(char *text)
{
    size_t start = 0, end = strlen(text);

    while (end > 0 && isspace((unsigned char)text[end - 1]))
        end--;
    while (start < end && isspace((unsigned char)text[start]))
        start++;
    memmove(text, text + start, end - start);
    text[end - start] = '\0';
    return text;
}

/* The length of the UTF-8 sequence at s, or 0 if it is cut short, overlong or not a character. */
static size_t sequence_length(const unsigned char *s)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};

    if (s[0] < 0x80)
        return 1;
    if (s[0] < 0xC0 || s[0] > 0xF4)
        return 0;

    const size_t length = s[0] >= 0xF0 ? 4 : s[0] >= 0xE0 ? 3 : 2;
    uint32_t code = s[0] & (0x7FU >> length);

    for (size_t i = 1; i < length; i++) {
        if ((s[i] & 0xC0) != 0x80)
            return 0;
        code = code << 6 | (s[i] & 0x3FU);
    }
    return code >= least[length] && code <= 0x10FFFF && (code < 0xD800 || code > 0xDFFF) ? length : 0;
}

bool text_mend(char *text)
{
    bool valid = true;

    while (*text) {
        const size_t length = sequence_length((unsigned char *)text);

        if (length == 0) {
            *text = '?';
            valid = false;
        }
        text += length;
    }
    return valid;
}

bool text_has_control(const char *text)
{
    while (*text && !iscntrl((unsigned char)*text))
        text++;
    return *text != '\0';
}

bool text_is_name(const char *text)
{
    size_t length = 0;

    while (isalnum((unsigned char)text[length]) ||
           (length > 0 && text[length] && strchr("._-", text[length])))
        length++;
    return length > 0 && length < TEXT_NAME_SIZE && text[length] == '\0';
}

bool text_to_number(const char *text, double *out)
{
    char *end;
    const double value = strtod(text, &end);

    if (end == text || *end || text[strspn(text, "0123456789+-.eE")] || !isfinite(value))
        return false;
    *out = value;
    return true;
}

bool text_to_integer(const char *text, int64_t *out)
{
    char *end;
    double number;

    errno = 0;
    const long long value = strtoll(text, &end, 10);

    if (end != text && !*end && errno == 0) {
        *out = value;
        return true;
    }
    if (!text_to_number(text, &number) || number != floor(number) || fabs(number) >= 0x1p63)
        return false;
    *out = (int64_t)number;
    return true;
}

bool text_to_boolean(const char *text, bool *out)
{
    static const char *const words[] = {"false", "true", "0", "1", "no", "yes", "off", "on"};

    for (size_t i = 0; i < COUNT(words); i++) {
        if (strcasecmp(text, words[i]) == 0) {
            *out = i % 2;
            return true;
        }
    }
    return false;
}

static char *escape(const char *text, size_t (*bytes_to_escape)(const char *), const char *lead)
{
    struct buffer out = {0};

    buffer_add(&out, "", 0);
    while (*text) {
        size_t count = bytes_to_escape(text);

        if (count == 0)
            buffer_add(&out, text++, 1);
        for (; count > 0; count--)
            buffer_print(&out, "%s%02X", lead, (unsigned char)*text++);
    }
    return out.data;
}

/* Terminals obey U+0080 to U+009F too, and some readers of logs end a line at U+2028 and U+2029. */
static size_t control_bytes(const char *text)
{
    const unsigned char *c = (const unsigned char *)text;

    if (c[0] == 0xC2 && c[1] >= 0x80 && c[1] <= 0x9F)
        return 2;
    if (c[0] == 0xE2 && c[1] == 0x80 && (c[2] == 0xA8 || c[2] == 0xA9))
        return 3;
    return iscntrl(c[0]) != 0;
}

static size_t reserved_bytes(const char *text)
{
    return !isalnum((unsigned char)*text) && !strchr("-._~", *text);
}

bool text_from_base64(const char *text, struct buffer *out)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    const size_t length = strspn(text, digits), padding = strspn(text + length, "=");
    uint32_t bits = 0;

    if (text[length + padding] || padding > 2 || (length + padding) % 4 != 0)
        return false;

    char *next = buffer_extend(out, length * 3 / 4);

    for (size_t i = 0; i < length; i++) {
        bits = bits << 6 | (uint32_t)(strchr(digits, text[i]) - digits);
        if (i % 4 != 0)
            *next++ = (char)(bits >> (6 - i % 4 * 2));
    }
    return true;
}

char *text_printable(const char *text)
{
    return escape(text, control_bytes, "\\x");
}

char *text_url_escape(const char *text)
{
    return escape(text, reserved_bytes, "%");
}

int text_from_file(const char *path, size_t limit, char **out, struct error *error)
{
    AUTO_CLOSE const int file = open(path, O_RDONLY | O_CLOEXEC);
    AUTO_FREE char *text = memory_new(limit + 2, 1);
    size_t size = 0;
    ssize_t got = -1;

    while (file >= 0 && (got = read(file, text + size, limit + 1 - size)) > 0)
        size += (size_t)got;
    if (got < 0)
        return FAIL_HINT(error, ERROR_STORAGE, "Check the file's path and permissions.", "cannot read %s: %s",
                         path, strerror(errno));
    if (size > limit)
        return FAIL(error, ERROR_TOO_LARGE, "%s is over %zu bytes", path, limit);
    *out = text_copy(text_trim(text + (text_starts(text, TEXT_BOM) ? strlen(TEXT_BOM) : 0)));
    return 0;
}

bool is_any(const char *text, const char *const *words)
{
    while (*words && (**words != *text || strcmp(text, *words) != 0))
        words++;
    return *words != NULL;
}

bool starts_with_any(const char *text, const char *const *words)
{
    while (*words && (**words != *text || !text_starts(text, *words)))
        words++;
    return *words != NULL;
}

bool mentions_any(const char *text, const char *const *words)
{
    while (*words && !strstr(text, *words))
        words++;
    return *words != NULL;
}
