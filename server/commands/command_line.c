#include "server/commands/command_line.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define HELP_FLAG "--help"

/* Only the first mistake is told. Scanning goes on, so that a later --never-exit is still seen. */
#define MISTAKE(line, ...) ((line)->mistake.code ? (void)0 : error_set(&(line)->mistake, __VA_ARGS__))

static const char *short_name(const struct field *flag)
{
    return flag->alias && strlen(flag->alias) == 2 ? flag->alias : NULL;
}

static int placeholder_length(const struct field *flag)
{
    return (int)strcspn(flag->help, "\t");
}

static bool abbreviates(const struct command *command, const char *word, const char *name)
{
    return command->abbreviates && strlen(word) > 2 && text_starts(name, word);
}

static const struct field *find_flag(const struct command *command, const char *name)
{
    const struct field *exact = fields_find(command->flags, name), *begun = NULL;
    int count = 0;

    for (const struct field *flag = command->flags; flag->name; flag++)
        if (abbreviates(command, name, flag->name) && count++ == 0)
            begun = flag;
    return exact ? exact : count == 1 ? begun : NULL;
}

/* The flag of a word such as -oFILE, whose value follows its short name at once. */
static const struct field *find_joined(const struct command *command, const char *word)
{
    for (const struct field *flag = command->flags; flag->name; flag++)
        if (flag->type != FIELD_BOOLEAN && short_name(flag) && text_starts(word, short_name(flag)) && word[2])
            return flag;
    return NULL;
}

static void add_value(json_t *given, const struct field *flag, const char *text)
{
    json_t *value = flag->tags & FLAG_VERBATIM ? json_string_nocheck(text) : json_text(text);

    if (flag->type != FIELD_ARRAY) {
        json_object_set_new(given, flag->name, value);
        return;
    }
    if (!json_object_get(given, flag->name))
        json_object_set_new(given, flag->name, json_array());
    json_array_append_new(json_object_get(given, flag->name), value);
}

static void refuse_unknown(struct command_line *line, const char *name)
{
    const struct field *nearest = fields_nearest(line->command->flags, name);

    MISTAKE(line, ERROR_UNKNOWN_FIELD, "unknown flag %s; the nearest is %s", name,
            nearest ? nearest->name : HELP_FLAG);
}

/* Takes one flag, and says whether the next word, which may be NULL, was its value. */
static bool scan_flag(struct command_line *line, const char *word, const char *next)
{
    AUTO_FREE char *name = text_copy_n(word, strcspn(word, "="));
    const struct field *joined = find_joined(line->command, word);
    const struct field *flag = joined ? joined : find_flag(line->command, name);
    const char *value = joined ? word + 2 : word[strlen(name)] ? word + strlen(name) + 1 : NULL;
    const bool is_other = !flag && line->command->other_flags && text_starts(name, "--");
    const bool takes_next =
        !value && (flag ? flag->type != FIELD_BOOLEAN : is_other) && next && !text_starts(next, "--");

    value = takes_next ? next : value;
    text_mend(name);
    if (is_other)
        json_object_set_new(line->others, name + 2, json_text(value ? value : "true"));
    else if (!flag)
        refuse_unknown(line, name);
    else if (value || flag->type == FIELD_BOOLEAN)
        add_value(line->given, flag, value ? value : "true");
    else
        MISTAKE(line, ERROR_INVALID_REQUEST, "%s needs a value, as in %s %.*s", name, name,
                placeholder_length(flag), flag->help);
    return takes_next;
}

static bool begins_job(const char *word)
{
    return word[0] != '-' || !word[1] || text_equal(word, "--") || text_starts(word, "-m");
}

static void scan_words(struct command_line *line, int argc, char **argv)
{
    bool flags_ended = false;

    for (int i = 1; i < argc; i++) {
        const char *word = argv[i];

        flags_ended |= line->command->ends_with_job && begins_job(word);
        if (flags_ended || word[0] != '-' || !word[1])
            line->operands[line->operand_count++] = word;
        else if (text_equal(word, "--"))
            flags_ended = true;
        else if (text_equal(word, "-h") || text_equal(word, HELP_FLAG) ||
                 abbreviates(line->command, word, HELP_FLAG))
            line->wants_help = true;
        else
            i += scan_flag(line, word, i + 1 < argc ? argv[i + 1] : NULL);
    }
}

static void count_operands(struct command_line *line)
{
    const struct command *command = line->command;

    if (line->operand_count > 0 && command->most_operands == 0)
        MISTAKE(line, ERROR_INVALID_REQUEST, "it takes only flags, and \"%s\" is none", line->operands[0]);
    else if (line->operand_count < command->least_operands || line->operand_count > command->most_operands)
        MISTAKE(line, ERROR_INVALID_REQUEST, "%s", command->operands_wanted);
}

/* A list is split at white space, and at commas except between the hosts of a URL. */
static void add_list(json_t *given, const struct field *flag, const char *text)
{
    const bool urls = flag->tags & FLAG_URLS;
    AUTO_FREE char *copy = text_copy(text);

    for (char *comma = copy; (comma = strchr(comma, ',')); comma++)
        if (!urls || memmem(comma + 1, strcspn(comma + 1, ","), "://", 3))
            *comma = ' ';
    /* PATHPROF_TARGET is also the agent's name for its job, and then none of our business. */
    for (char *rest = copy, *item; (item = strsep(&rest, " \t\r\n"));)
        if (*item && (!urls || strchr(text, ':')))
            add_value(given, flag, item);
}

static void scan_variable(struct command_line *line, const struct field *flag)
{
    AUTO_FREE char *name = text_format("PATHPROF%s", flag->name + 1);
    json_auto_t *one = json_object(), *clean = NULL;

    for (char *c = name; *c; c++)
        *c = (char)(*c == '-' ? '_' : toupper((unsigned char)*c));

    const char *value = getenv(name);

    if (!value || json_object_get(line->given, flag->name))
        return;
    (flag->type == FIELD_ARRAY ? add_list : add_value)(one, flag, value);
    json_object_update(line->given, one);
    if (!line->mistake.code &&
        fields_clean((const struct field[]){*flag, {0}}, one, REFUSE_UNKNOWN, &clean, &line->mistake) < 0)
        error_prefix(&line->mistake, "%s", name);
}

struct command_line command_line_scan(const struct command *command, int argc, char **argv)
{
    struct command_line line = {.command = command,
                                .operands = memory_new((size_t)argc, sizeof *line.operands),
                                .given = json_object(),
                                .others = json_object()};

    scan_words(&line, argc, argv);
    count_operands(&line);
    for (const struct field *flag = command->flags; flag->name; flag++)
        if (flag->tags & FLAG_VARIABLE)
            scan_variable(&line, flag);
    return line;
}

int command_line_read(struct command_line *line, void *flags, struct error *error)
{
    const struct field *table = line->command->flags;
    json_auto_t *checked = json_copy(line->given), *verbatim = json_object();

    if (line->mistake.code) {
        *error = line->mistake;
        return -1;
    }
    for (const struct field *flag = table; flag->name; flag++) {
        json_t *value = json_object_get(line->given, flag->name);

        if (flag->tags & FLAG_VERBATIM && json_string_length(value) + json_array_size(value) > 0) {
            json_object_set(verbatim, flag->name, value);
            json_object_del(checked, flag->name);
        }
    }
    if (fields_clean(table, checked, REFUSE_UNKNOWN, &line->clean, error) < 0)
        return -1;
    json_object_update(line->clean, verbatim);
    fields_view(table, line->clean, flags);
    return 0;
}

void command_line_clear(struct command_line *line)
{
    free(line->operands);
    json_decref(line->given);
    json_decref(line->others);
    json_decref(line->clean);
}

static char *flag_usage(const struct field *flag)
{
    const char *brief = short_name(flag);

    return text_format("%s%s%s %.*s", brief ? brief : "", brief ? ", " : "", flag->name,
                       placeholder_length(flag), flag->help);
}

void command_print_help(const struct command *command, FILE *stream)
{
    const char *other = "--OPTION=VALUE";
    int width = (int)strlen(other) + 1;

    fprintf(stream, "Usage: pathprof %s %s\n\n%s\n", command->name, command->usage, command->about);
    for (const struct field *flag = command->flags; flag->name; flag++) {
        AUTO_FREE char *usage = flag_usage(flag);

        width = MAX(width, (int)strlen(usage) + 1);
    }
    for (const struct field *flag = command->flags; flag->name; flag++) {
        AUTO_FREE char *usage = flag_usage(flag);

        fprintf(stream, "  %-*s %s", width, usage, flag->help + placeholder_length(flag) + 1);
        if (flag->fallback > 0)
            fprintf(stream, " (%.0f)", flag->fallback);
        fputs(flag->type == FIELD_ARRAY ? "; repeatable\n" : "\n", stream);
    }
    if (command->other_flags)
        fprintf(stream, "  %-*s %s\n", width, other, command->other_flags);
    fprintf(stream, "  %-*s %s\n", width, "-h, " HELP_FLAG, "show this");
}
