#include "analysis/passes/figures.h"

#include <string.h>

#include "core/base/text.h"

enum {
    NAME_HEAD = 37,
    NAME_TAIL = 24,
};

struct phrase phrase_duration(double ps)
{
    const double ms = ps / 1e9;
    struct phrase phrase;

    if (ms >= 10000)
        TEXT_PRINT(phrase.text, "%.1f s", ms / 1000);
    else
        TEXT_PRINT(phrase.text, "%.*f ms", ms >= 100 ? 0 : ms >= 10 ? 1 : ms >= 0.1 ? 2 : 3, ms);
    return phrase;
}

static bool continues_character(char byte)
{
    return (byte & 0xC0) == 0x80;
}

/* Kernels' names run to hundreds of bytes, and differ at either end. */
struct phrase phrase_name(const char *name)
{
    const size_t length = strlen(name);
    size_t head = length, tail = length;
    struct phrase phrase;

    if (length > NAME_HEAD + strlen("...") + NAME_TAIL) {
        for (head = NAME_HEAD; head > 0 && continues_character(name[head]);)
            head--;
        for (tail = length - NAME_TAIL; continues_character(name[tail]);)
            tail++;
    }
    TEXT_PRINT(phrase.text, "%.*s%s%s", (int)head, name, head < length ? "..." : "", name + tail);
    return phrase;
}

struct phrase phrase_place(const char *name, const char *source)
{
    const char *slash = source ? strrchr(source, '/') : NULL;
    struct phrase phrase;

    if (source && *source)
        TEXT_PRINT(phrase.text, "%s (%.128s)", phrase_name(name).text, slash ? slash + 1 : source);
    else
        phrase = phrase_name(name);
    return phrase;
}
