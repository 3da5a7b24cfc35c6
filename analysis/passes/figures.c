#include "analysis/passes/figures.h"

#include <string.h>

#include "core/base/text.h"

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

struct phrase phrase_place(const char *name, const char *source)
{
    const char *slash = source ? strrchr(source, '/') : NULL;
    struct phrase phrase;

    if (source && *source)
        TEXT_PRINT(phrase.text, "%.240s (%.128s)", name, slash ? slash + 1 : source);
    else
        TEXT_PRINT(phrase.text, "%.240s", name);
    return phrase;
}
