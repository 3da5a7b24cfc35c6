#include "health/words.h"

#include <string.h>

#include "core/base/clock.h"
#include "core/base/text.h"

static struct words with_unit(double value, const char *unit)
{
    struct words words;

    TEXT_PRINT(words.text, "%.*f %s", value >= 9.95 ? 0 : value >= 0.995 ? 1 : 2, value, unit);
    return words;
}

struct words words_duration(double ms)
{
    if (ms >= 2 * HOUR_MS)
        return with_unit(ms / HOUR_MS, "h");
    if (ms >= 3 * MINUTE_MS)
        return with_unit(ms / MINUTE_MS, "min");
    return ms >= SECOND_MS ? with_unit(ms / SECOND_MS, "s") : with_unit(ms, "ms");
}

struct words words_bytes(double bytes)
{
    if (bytes >= 1e9)
        return with_unit(bytes / 1e9, "GB");
    return bytes >= 1e6 ? with_unit(bytes / 1e6, "MB") : with_unit(bytes / 1e3, "kB");
}

struct words words_line(const char *function, const char *source)
{
    const char *slash = strrchr(source, '/'), *file = slash ? slash + 1 : source;
    const bool has_name = *function && !text_equal(function, "<module>");
    struct words words;

    if (has_name && *file)
        TEXT_PRINT(words.text, "%s (%s)", function, file);
    else
        TEXT_PRINT(words.text, "%s", *file ? file : *function ? function : "an unknown line");
    return words;
}

struct words words_hosts(const char *const *names, size_t count)
{
    struct words words;

    if (count == 1)
        TEXT_PRINT(words.text, "%s", names[0]);
    else if (count == 2)
        TEXT_PRINT(words.text, "%.128s and %.128s", names[0], names[1]);
    else if (count == 3)
        TEXT_PRINT(words.text, "%.128s, %.128s and %.128s", names[0], names[1], names[2]);
    else
        TEXT_PRINT(words.text, "%.128s, %.128s and %zu more", names[0], names[1], count - 2);
    return words;
}
