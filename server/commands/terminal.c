#include "server/commands/terminal.h"

#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#include "core/base/json.h"
#include "core/base/text.h"

enum {
    MOST_COLUMNS = 80,
    LEAST_COLUMNS = 20, /* after the lead */
};

static bool always_wraps;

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

static size_t columns_of(FILE *stream)
{
    struct winsize window = {0};

    ioctl(fileno(stream), TIOCGWINSZ, &window);
    return window.ws_col ? MIN(window.ws_col, MOST_COLUMNS) : MOST_COLUMNS;
}

/* A character has at least as many bytes as it takes columns. A word that is too long breaks after a slash,
 * so that a FILE:LINE stays whole. */
static size_t length_that_fits(const char *text, size_t columns)
{
    if (strnlen(text, columns + 1) <= columns)
        return strlen(text);

    const char *space = memrchr(text + 1, ' ', columns), *slash = memrchr(text + 1, '/', columns - 1);

    if (space || slash)
        return (size_t)(space ? space - text : slash + 1 - text);
    while ((text[columns] & 0xC0) == 0x80)
        columns--;
    return columns;
}

/* The lead has been printed. */
static void wrap_rest(FILE *stream, size_t indent, const char *text)
{
    const size_t columns = MAX(columns_of(stream), indent + LEAST_COLUMNS) - indent;
    AUTO_FREE char *mended = text_copy(text);

    text_mend(mended);

    AUTO_FREE char *plain = text_printable(mended);
    const char *rest = plain;

    do {
        const size_t length = length_that_fits(rest, columns);

        fprintf(stream, "%*s%.*s\n", rest == plain ? 0 : (int)indent, "", (int)length, rest);
        rest += length + strspn(rest + length, " ");
    } while (*rest);
}

void terminal_wrap(FILE *stream, const char *lead, const char *text)
{
    fputs(lead, stream);
    wrap_rest(stream, strlen(lead), text);
}

void terminal_row(FILE *stream, const char *lead, const char *text)
{
    if (always_wraps || isatty(fileno(stream)))
        terminal_wrap(stream, lead, text);
    else
        terminal_line(stream, "%s%s", lead, text);
}

void terminal_json(const json_t *json)
{
    AUTO_FREE char *text = json_print(json);

    puts(text);
}

void terminal_always_wrap(void)
{
    always_wraps = true;
}

static bool is_smart(FILE *stream)
{
    return isatty(fileno(stream)) && !text_equal(getenv("TERM"), "dumb");
}

void terminal_heading(enum colour colour, const char *word, const char *text)
{
    const char *no_colour = getenv("NO_COLOR");

    if (colour && is_smart(stdout) && !(no_colour && *no_colour))
        printf("\033[1;%dm%s\033[0m  ", colour, word);
    else
        printf("%s  ", word);
    wrap_rest(stdout, strlen(word) + 2, text);
}

void terminal_progress(const char *text)
{
    static int shown;
    const int length = (int)MIN(strlen(text), columns_of(stderr) - 1);

    if (isatty(STDERR_FILENO) && (shown || length))
        fprintf(stderr, "\r%-*.*s%s", shown, length, text, length ? "" : "\r");
    shown = length;
}

PRINTF(1) static void complain(const char *format, ...)
{
    AUTO_BUFFER struct buffer line = {0};
    va_list arguments;

    va_start(arguments, format);
    buffer_vprint(&line, format, arguments);
    va_end(arguments);
    if (always_wraps)
        terminal_wrap(stderr, "", line.data);
    else
        terminal_line(stderr, "%s", line.data);
}

int terminal_fail(const char *command, const struct error *error)
{
    /* What is wrong with a trace has a code that scripts and the manual know it by. */
    if (error->code > ERROR_STORAGE)
        complain("pathprof %s: %s (%s)", command, error->message, error_code_name(error->code));
    else
        complain("pathprof %s: %s", command, error->message);
    if (*error_advice(error))
        complain("%s", error_advice(error));
    return 1;
}

int terminal_fail_in_json(const char *command, const struct error *error)
{
    json_auto_t *json = json_pack("{so}", "error", error_to_json(error));

    terminal_json(json);
    return terminal_fail(command, error);
}

int terminal_misuse(const char *command, const char *format, ...)
{
    char message[512];
    va_list arguments;

    va_start(arguments, format);
    text_vprint(message, sizeof message, format, arguments);
    va_end(arguments);
    complain("pathprof %s: %s", command, message);
    terminal_line(stderr, "See pathprof %s --help.", command);
    return 2;
}
