#include "core/model/location.h"

#include <ctype.h>
#include <string.h>

#include "core/base/text.h"

bool location_in_bucket(const char *location)
{
    return text_starts(location, BUCKET_SCHEME);
}

static int check_start(const char *text, struct error *error)
{
    if (location_in_bucket(text)) {
        const char *bucket = text + strlen(BUCKET_SCHEME);
        const size_t length = strspn(bucket, "abcdefghijklmnopqrstuvwxyz0123456789-_.");

        if (!isalnum((unsigned char)bucket[0]) || (bucket[length] && bucket[length] != '/'))
            return FAIL(
                error, ERROR_INVALID_REQUEST,
                "\"%s\" must have a bucket's name after gs://, of lower-case letters, digits, - _ and .",
                text);
    } else if (strncasecmp(text, "gs:", 3) == 0 || strncasecmp(text, "gcs:", 4) == 0) {
        return FAIL(error, ERROR_INVALID_REQUEST,
                    "\"%s\" must begin with gs://, in lower case with two slashes", text);
    } else if (text[0] != '/') {
        return FAIL(error, ERROR_INVALID_REQUEST, "\"%s\" must be an absolute path or begin with gs://",
                    text);
    }
    return 0;
}

static bool climbs(const char *text)
{
    AUTO_FREE char *enclosed = text_format("/%s/", text);

    return strstr(enclosed, "/../") != NULL;
}

int location_clean(const char *text, char **out, struct error *error)
{
    if (text_has_control(text) || strlen(text) > LOCATION_BYTES)
        return FAIL(error, ERROR_INVALID_REQUEST, "a location has at most %d bytes and no control characters",
                    LOCATION_BYTES);
    if (climbs(text))
        return FAIL(error, ERROR_LOG_DIR_NOT_ALLOWED,
                    "\"%s\" contains \"..\", which could leave the allowed folders; write the full path",
                    text);
    if (check_start(text, error) < 0)
        return -1;

    const size_t scheme = location_in_bucket(text) ? strlen(BUCKET_SCHEME) - 1 : 0;
    AUTO_FREE char *path = text_copy(text + scheme);
    struct buffer clean = {0};

    buffer_add(&clean, text, scheme);
    for (char *rest = path, *segment; (segment = strsep(&rest, "/"));)
        if (*segment && !text_equal(segment, "."))
            buffer_print(&clean, "/%s", segment);
    if (clean.size == 0)
        buffer_add(&clean, "/", 1);
    *out = clean.data;
    return 0;
}

bool location_within(const char *location, const char *prefix)
{
    const size_t length = text_equal(prefix, "/") ? 0 : strlen(prefix);

    return strncmp(location, prefix, length) == 0 && (location[length] == '/' || location[length] == '\0');
}

char *location_of_session(const char *log_dir, const char *session_id)
{
    return text_format("%s/plugins/profile%s%s", text_equal(log_dir, "/") ? "" : log_dir,
                       session_id ? "/" : "", session_id ? session_id : "");
}

char *location_beside(const char *location, const char *name)
{
    const char *slash = strrchr(location, '/');

    return text_format("%.*s/%s", slash ? (int)(slash - location) : 0, location, name);
}
