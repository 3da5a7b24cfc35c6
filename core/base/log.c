#include "core/base/log.h"

#include <string.h>
#include <unistd.h>

#include "core/base/clock.h"
#include "core/base/json.h"
#include "core/base/text.h"

static enum log_level least_level;
static bool json_lines;

void log_configure(enum log_level least, bool as_json)
{
    least_level = least;
    json_lines = as_json;
}

static char *format_line(enum log_level level, const char *message)
{
    static const char *const names[] = {"info", "warning", "error"};
    const struct time_text now = time_to_text(clock_wall_ms());

    if (!json_lines) {
        AUTO_FREE char *plain = text_printable(message);

        return text_format("%s %s %s\n", now.text, names[level], plain);
    }

    json_auto_t *entry =
        json_pack("{ss ss ss}", "time", now.text, "severity", names[level], "message", message);
    AUTO_FREE char *text = json_dumps(entry, JSON_COMPACT | JSON_ENSURE_ASCII);

    return text_format("%s\n", text);
}

void log_write(enum log_level level, const char *format, ...)
{
    char message[2048];
    va_list arguments;

    if (level < least_level)
        return;
    va_start(arguments, format);
    text_vprint(message, sizeof message, format, arguments);
    va_end(arguments);

    AUTO_FREE char *line = format_line(level, message);

    (void)!write(STDERR_FILENO, line, strlen(line));
}

void log_failure(enum log_level level, const char *context, const struct error *error)
{
    const char *advice = error_advice(error);

    log_write(level, "%s: %s%s%s", context, error->message, *advice ? ". " : "", advice);
}
