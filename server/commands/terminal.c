#include "server/commands/terminal.h"

#include "core/base/json.h"
#include "core/base/text.h"

void terminal_line(FILE *stream, const char *format, ...)
{
    AUTO_BUFFER struct buffer line = {0};
    va_list arguments;

    va_start(arguments, format);
    buffer_vprint(&line, format, arguments);
    va_end(arguments);
    text_mend(line.data);

    AUTO_FREE char *plain = text_printable(line.data);

    fprintf(stream, "%s\n", plain);
}

int terminal_fail(const char *command, const struct error *error)
{
    /* What is wrong with a trace has a code that scripts and the manual know it by. */
    if (error->code > ERROR_STORAGE)
        terminal_line(stderr, "pathprof %s: %s (%s)", command, error->message, error_code_name(error->code));
    else
        terminal_line(stderr, "pathprof %s: %s", command, error->message);
    if (*error_advice(error))
        terminal_line(stderr, "%s", error_advice(error));
    return 1;
}

int terminal_fail_in_json(const char *command, const struct error *error)
{
    json_auto_t *json = json_pack("{so}", "error", error_to_json(error));
    AUTO_FREE char *text = json_print(json);

    puts(text);
    return terminal_fail(command, error);
}

int terminal_misuse(const char *command, const char *format, ...)
{
    char message[512];
    va_list arguments;

    va_start(arguments, format);
    text_vprint(message, sizeof message, format, arguments);
    va_end(arguments);
    terminal_line(stderr, "pathprof %s: %s", command, message);
    terminal_line(stderr, "See pathprof %s --help.", command);
    return 2;
}
