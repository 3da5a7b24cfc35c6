#include "core/base/words.h"

#include <string.h>

#include "core/base/clock.h"
#include "core/base/text.h"

enum {
    NAME_HEAD = 37,
    NAME_TAIL = 24,
};

struct words words_of(const char *format, ...)
{
    struct words words;
    va_list arguments;

    va_start(arguments, format);
    text_vprint(words.text, sizeof words.text, format, arguments);
    va_end(arguments);
    return words;
}

static struct words in_two_units(double small, const char *large_unit, const char *small_unit)
{
    const double whole = round(small), rest = fmod(whole, 60);

    return rest > 0 ? words_of("%.0f %s %.0f %s", floor(whole / 60), large_unit, rest, small_unit)
                    : words_of("%.0f %s", whole / 60, large_unit);
}

struct words words_duration(double ms)
{
    if (ms >= 2 * HOUR_MS)
        return in_two_units(ms / MINUTE_MS, "h", "min");
    if (ms >= 2 * MINUTE_MS)
        return in_two_units(ms / SECOND_MS, "min", "s");
    if (ms >= SECOND_MS)
        return words_of("%.*f s", ms >= 10 * SECOND_MS ? 1 : 2, ms / SECOND_MS);
    return words_of("%.*f ms", ms >= 100 || ms == 0 ? 0 : ms >= 10 ? 1 : ms >= 0.1 ? 2 : 3, ms);
}

struct words words_bytes(double bytes)
{
    static const char *const units[] = {"kB", "MB", "GB", "TB"};
    size_t unit = 0;

    for (bytes /= 1000; bytes >= 1000 && unit + 1 < COUNT(units); unit++)
        bytes /= 1000;
    return words_of("%.*f %s", bytes >= 9.95 ? 0 : bytes >= 0.995 ? 1 : 2, bytes, units[unit]);
}

static bool continues_character(char byte)
{
    return (byte & 0xC0) == 0x80;
}

/* Kernels' names run to hundreds of bytes, and differ at either end. */
struct words words_name(const char *name)
{
    const size_t length = strlen(name);
    size_t head = length, tail = length;

    if (length > NAME_HEAD + strlen("...") + NAME_TAIL) {
        for (head = NAME_HEAD; head > 0 && continues_character(name[head]);)
            head--;
        for (tail = length - NAME_TAIL; continues_character(name[tail]);)
            tail++;
    }
    return words_of("%.*s%s%s", (int)head, name, head < length ? "..." : "", name + tail);
}

struct words words_place(const char *name, const char *source)
{
    const char *file = source ? basename(source) : "";

    if (!*file)
        return words_name(*name ? name : "an unknown line");
    if (!*name || text_equal(name, "<module>"))
        return words_of("%.128s", file);
    return words_of("%s (%.128s)", words_name(name).text, file);
}

struct words words_hosts(const char *const *names, size_t count)
{
    if (count == 1)
        return words_of("%s", names[0]);
    if (count == 2)
        return words_of("%.128s and %.128s", names[0], names[1]);
    if (count == 3)
        return words_of("%.128s, %.128s and %.128s", names[0], names[1], names[2]);
    return words_of("%.128s, %.128s and %zu more", names[0], names[1], count - 2);
}
