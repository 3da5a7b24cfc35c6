#include "storage/files/formats.h"

#include <string.h>

#include "core/base/text.h"

enum format format_of(const char *name)
{
    static const struct {
        const char *suffix;
        enum format format;
    } formats[] = {
        {XPLANE_SUFFIX, FORMAT_XPLANE},   {XPLANE_SUFFIX FORMAT_GZIP_SUFFIX, FORMAT_XPLANE_GZIP},
        {RIEGELI_SUFFIX, FORMAT_RIEGELI}, {"trace.json", FORMAT_CHROME_JSON},
        {".json.gz", FORMAT_CHROME_JSON},
    };
    const char *slash = strrchr(name, '/'), *last = slash ? slash + 1 : name;

    for (size_t i = 0; i < COUNT(formats) && last[0] != '.'; i++)
        if (text_ends(last, formats[i].suffix))
            return formats[i].format;
    return FORMAT_OTHER;
}

int format_refuse(enum format seen, const char *place, struct error *error)
{
    switch (seen) {
    case FORMAT_CHROME_JSON:
        return FAIL_HINT(
            error, ERROR_UNSUPPORTED_FORMAT,
            "Use the .xplane.pb that the profiler wrote beside it. ui.perfetto.dev opens the JSON.",
            "%s holds only a trace.json.gz, which is a timeline made for viewers", place);
    case FORMAT_RIEGELI:
        return FAIL(error, ERROR_UNSUPPORTED_FORMAT,
                    "%s holds only .xplane.riegeli, which pathprof cannot read", place);
    case FORMAT_XPLANE_GZIP:
        return FAIL_HINT(error, ERROR_UNSUPPORTED_FORMAT, "Unpack the files there, or upload them.",
                         "%s holds only gzipped files, which cannot be read where they lie", place);
    default:
        return FAIL_HINT(error, ERROR_NO_FILES, "Name a trace's log folder, its session folder or its files.",
                         "no " XPLANE_SUFFIX " file is in %s, or in a folder under it", place);
    }
}
