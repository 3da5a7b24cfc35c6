#include "analysis/xspace/origin.h"

#include <ctype.h>

/* JAX adds these for control flow and autodiff, and an einsum's formula for each einsum. */
static bool is_jax_scope(const char *scope)
{
    return is_any(scope, WORDS("while", "body", "cond", "body_pred", "scan", "checkpoint", "remat", "remat2",
                               "rematted_computation", "closed_call", "core_call", "shard_map", "shmap_body",
                               "pjit", "custom_lin")) ||
           starts_with_any(scope, WORDS("custom_jvp_call", "custom_vjp_call")) ||
           (text_starts(scope, "branch_") && text_ends(scope, "_fun")) || strstr(scope, "->");
}

/* The backward pass of a rematerialised scope names it twice in a row. */
static void add_scope(char out[NAME_SIZE], const char *scope)
{
    const size_t length = strlen(out);

    if (*scope && !is_jax_scope(scope) && strcmp(basename(out), scope) != 0)
        text_print(out + length, NAME_SIZE - length, "%s%s", length > 0 ? "/" : "", scope);
}

static const char *after_parentheses(const char *at)
{
    for (int depth = 1; *at && depth > 0; at++)
        depth += (*at == '(') - (*at == ')');
    return at;
}

void scope_of_path(const char *path, char out[NAME_SIZE])
{
    char word[NAME_SIZE];

    *out = '\0';
    for (;;) {
        const size_t length = strcspn(path, "/();[");
        const char stop = path[length];

        /* The last word is the primitive. An op that XLA merged from several lists them all from here on. */
        if (stop == '\0' || stop == ';' || stop == '[' || (stop == '(' && length == 0))
            return;
        name_copy(word, sizeof word, (struct wire){(const uint8_t *)path, (const uint8_t *)path + length});
        path += length + 1;
        if (stop != '(')
            add_scope(out, word);
        else if (is_any(word, WORDS("jit", "pjit", "pmap")))
            path = after_parentheses(path);
    }
}

static bool is_in_pathprof(const char *path)
{
    const char *name = strrchr(path, '/');

    return mentions_any(path, WORDS("/pathprof/_", "/autoattach/sitecustomize.py")) ||
           (name && name - path >= 9 && strncmp(name - 9, "/pathprof", 9) == 0);
}

bool file_is_users(const char *path)
{
    if (path[0] == '<')
        return starts_with_any(path, WORDS("<stdin>", "<string>", "<ipython-", "<python-input-"));
    return path[0] && !is_in_pathprof(path) &&
           !mentions_any(path, WORDS("site-packages/", "dist-packages/", "/lib/python3", "/lib64/python3",
                                     "third_party/py/", "jax/_src/", "/jax/experimental/"));
}

void source_of_stack(struct wire stack, char out[NAME_SIZE])
{
    *out = '\0';
    while (stack.at < stack.end) {
        const uint8_t *end = memchr(stack.at, '\n', wire_size(stack));
        char frame[NAME_SIZE];

        name_copy(frame, sizeof frame, (struct wire){stack.at, end ? end : stack.end});
        stack.at = end ? end + 1 : stack.end;

        char *last = strrchr(frame, ':');
        const char *before = last ? memrchr(frame, ':', (size_t)(last - frame)) : NULL;

        if (before && isdigit((unsigned char)before[1]))
            *last = '\0';
        if (last && file_is_users(frame))
            text_print(out, NAME_SIZE, "%s", frame);
    }
}

static const char *next_letter(const char *text)
{
    while (*text && !isalnum((unsigned char)*text))
        text++;
    return text;
}

bool program_is_of(const char *program, const char *function)
{
    const char *prefix_end = strchr(program, '_');

    if (!prefix_end)
        return false;
    program = next_letter(prefix_end);
    function = next_letter(function);
    while (*program && *program == *function) {
        program = next_letter(program + 1);
        function = next_letter(function + 1);
    }
    return *program == *function;
}
