#include "api/range.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "core/base/text.h"

#define DIGITS "0123456789"

enum range_kind range_parse(const char *header, uint64_t size, uint64_t *offset, uint64_t *length)
{
    *offset = 0;
    *length = size;
    if (!text_starts(header, "bytes="))
        return RANGE_WHOLE;

    const char *first = header + strlen("bytes="), *dash = first + strspn(first, DIGITS), *last = dash + 1;

    if (*dash != '-' || last[strspn(last, DIGITS)] || (first == dash && !*last))
        return RANGE_WHOLE;

    /* Numbers that are too long saturate, which keeps their meaning. */
    const uint64_t number = *last ? strtoull(last, NULL, 10) : UINT64_MAX;
    const uint64_t start = first == dash ? size - MIN(number, size) : strtoull(first, NULL, 10);

    if (first != dash && number < start)
        return RANGE_WHOLE;
    if (start >= size)
        return RANGE_OUTSIDE;
    *offset = start;
    *length = (first == dash ? size - 1 : MIN(number, size - 1)) - start + 1;
    return RANGE_PART;
}
