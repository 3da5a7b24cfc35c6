#include "analysis/xspace/programs.h"

#include <ctype.h>

#define CACHED_ID_OFFSET 2

/* The way from an XPlane to the bytes of a stat of one of its event names. */
/* clang-format off */
enum { PLANE_EVENT_METADATA = 4, ENTRY_VALUE = 2, METADATA_NAME = 2, METADATA_STAT = 5, STAT_BYTES = 6 };
/* clang-format on */

static struct program *program_with(struct programs *programs, uint64_t id)
{
    struct program *program;

    TABLE_FIND(programs->by_id, &id, program);
    if (program || programs->count == PROGRAMS_MAX)
        return program;
    program = NEW(struct program);
    *program = (struct program){id, (uint32_t)programs->count};
    TABLE_ADD(programs->by_id, program);
    APPEND(programs->all, programs->count) = program;
    return program;
}

struct program *programs_named(struct programs *programs, const char *name_and_id)
{
    char name[NAME_SIZE];

    TEXT_PRINT(name, "%s", name_and_id);

    char *open = strrchr(name, '(');
    const bool has_id = open && isdigit((unsigned char)open[1 + (open[1] == '-')]);
    struct program *program =
        program_with(programs, has_id ? strtoull(open + 1, NULL, 10) : hash_text(0, name));

    if (has_id)
        *open = '\0';
    if (program && !program->name)
        program->name = texts_keep(&programs->store.texts, name);
    return program;
}

struct program *programs_of_event(struct programs *programs, struct xspace *space)
{
    const struct xstat *id = xevent_stat(&space->event, ROLE_PROGRAM_ID);
    struct program *program = id ? program_with(programs, id->bits) : NULL;
    char name[NAME_SIZE];

    if ((program && program->name) || !*xspace_text(space, ROLE_HLO_MODULE, name))
        return program;
    if (!program)
        return programs_named(programs, name);
    program->name = texts_keep(&programs->store.texts, name);
    return program;
}

static int list_program(struct programs *programs, struct extent metadata, struct error *error)
{
    struct window *window = &programs->window;
    struct extent content, proto = {0}, bytes;
    char name[NAME_SIZE] = "";
    struct wire_field field;
    int more;

    while ((more = window_next(window, &metadata, (struct wire_shape){0}, &field, &content, error)) > 0) {
        if (field.number == METADATA_NAME)
            more = name_read(window, content, name, sizeof name, error);
        else if (field.number == METADATA_STAT &&
                 (more = window_find(window, content, STAT_BYTES, &bytes, error)) > 0 &&
                 bytes.end - bytes.at > proto.end - proto.at)
            proto = bytes;
        if (more < 0)
            return -1;
    }

    struct program *program = proto.end > 0 ? programs_named(programs, name) : NULL;

    if (program && !program->is_read)
        program->proto = proto;
    return more;
}

int programs_list(struct programs *programs, const struct xspace *space, struct error *error)
{
    struct extent plane = space->plane.extent, entry, metadata;
    struct wire_field field;
    int more;

    programs->are_listed = true;
    window_clear(&programs->window);
    programs->window = window_beside(&space->window, plane.end);
    while ((more = window_next(&programs->window, &plane, (struct wire_shape){0}, &field, &entry, error)) >
           0) {
        if (field.number != PLANE_EVENT_METADATA)
            continue;
        more = window_find(&programs->window, entry, ENTRY_VALUE, &metadata, error);
        if (more < 0 || (more > 0 && list_program(programs, metadata, error) < 0))
            return -1;
    }
    return more;
}

void programs_clear(struct programs *programs)
{
    MAP_FOREACH(program, programs->by_id)
        hlo_clear(&program->hlo);
    TABLE_FREE(programs->by_id);
    free(programs->all);
    hlo_store_clear(&programs->store);
    window_clear(&programs->window);
    *programs = (struct programs){0};
}

static void forgive_damage(struct programs *programs)
{
    if (programs->failure.code == ERROR_CORRUPT_TRACE)
        programs->failure.code = ERROR_NONE;
}

/* A program from the persistent cache is given an id when it is loaded, and another, a little higher, when it
 * is made known to the profiler. Its ops carry the first and its HLO the second. */
static struct program *holder_of_hlo(struct programs *programs, struct program *program)
{
    struct program *namesake = NULL;
    size_t namesakes = 0;

    for (size_t i = 0; i < programs->count && program->name && program->proto.end == 0; i++) {
        struct program *other = programs->all[i];

        if (other->name != program->name || other->proto.end == 0)
            continue;
        if (other->key - program->key <= CACHED_ID_OFFSET)
            return other;
        namesake = other;
        namesakes++;
    }
    return namesakes == 1 ? namesake : program;
}

const struct hlo *programs_hlo(struct programs *programs, struct program *program)
{
    if (!program->holder)
        program->holder = holder_of_hlo(programs, program);
    program = program->holder;
    if (!program->is_read && !programs->failure.code &&
        hlo_read(&program->hlo, &programs->window, program->proto, &programs->store, &programs->failure) < 0)
        forgive_damage(programs);
    program->is_read = true;
    return &program->hlo;
}

void programs_arguments(struct programs *programs, struct program *program, struct buffer *out)
{
    const struct hlo *hlo = programs_hlo(programs, program);

    if (!programs->failure.code && hlo_read_arguments(hlo, &programs->window, out, &programs->failure) < 0)
        forgive_damage(programs);
}

/* XLA names the kernel of the instruction loop_fusion.1 loop_fusion_1, and ROCm adds .kd. */
static const struct origin *find_kernel(const struct hlo *hlo, const char *kernel)
{
    char name[NAME_SIZE];

    TEXT_PRINT(name, "%.*s", (int)strlen(kernel) - (text_ends(kernel, ".kd") ? 3 : 0), kernel);

    const struct origin *origin = hlo_find(hlo, name);
    char *last = strrchr(name, '_');

    if (origin || !last || !isdigit((unsigned char)last[1]))
        return origin;
    *last = '.';
    return hlo_find(hlo, name);
}

static enum category category_of_event(struct xspace *space, const char *op)
{
    const struct name *kernel = space->event.name;
    char stated[NAME_SIZE];
    enum category category = category_of_opcode(xspace_text(space, ROLE_CATEGORY, stated));

    if (category == CATEGORY_OTHER || category == CATEGORY_FORMATTING) {
        const enum category named = category_of_opcode(op);

        category = named ? named : category;
    }
    if (category != CATEGORY_OTHER && category != CATEGORY_CUSTOM)
        return category;

    const enum category by_op = category_of_kernel(op), by_kernel = category_of_kernel(kernel->text);

    if (kernel->role == ROLE_COPY_KERNEL && by_op == CATEGORY_OTHER)
        return CATEGORY_COPY;
    return by_op ? by_op : by_kernel ? by_kernel : category ? category : category_of_fusion(op);
}

static void fill_source(struct origin *origin, struct xspace *space, struct texts *texts)
{
    char source[NAME_SIZE];

    source_of_stack(xspace_bytes(space, ROLE_SOURCE_STACK), source);
    if (!*source)
        source_of_stack(xspace_bytes(space, ROLE_SOURCE), source);
    origin->source = texts_keep(texts, source);
}

struct origin programs_origin(struct programs *programs, struct program *program, struct xspace *space,
                              const char *op)
{
    const struct origin *known = program ? find_kernel(programs_hlo(programs, program), op) : NULL;
    struct origin origin = known ? *known : (struct origin){0};
    char path[NAME_SIZE], text[NAME_SIZE];

    /* On a GPU the stat tf_op holds no path. */
    if (!strchr(xspace_text(space, ROLE_OP_PATH, path), '/'))
        xspace_text(space, ROLE_KERNEL_PATH, path);
    if (origin.category == CATEGORY_OTHER || origin.category == CATEGORY_CUSTOM) {
        const enum category stated = category_refined(category_of_event(space, op), path);

        origin.category = stated ? stated : origin.category;
    }
    if (!origin.scope && !origin.source) {
        scope_of_path(path, text);
        origin.scope = texts_keep(&programs->store.texts, text);
    }
    if (!origin.source)
        fill_source(&origin, space, &programs->store.texts);
    if (!origin.shape && *xspace_text(space, ROLE_SHAPE, text))
        origin.shape = (uint32_t)hash_bytes(0, text, strcspn(text, "{")) | 1;
    return origin;
}

struct name *event_op_name(struct xspace *space, struct name *spare, char room[NAME_SIZE])
{
    const struct xstat *stat = xevent_stat(&space->event, ROLE_HLO_OP);
    struct name *name = space->event.name;

    if (stat && stat->type == XSTAT_REFERENCE) {
        name = xspace_referent(space, stat);
    } else if (stat && stat->type == XSTAT_TEXT) {
        *spare = (struct name){.hash = name_shorten(room, stat->bytes), .text = room};
        name = spare;
    }
    /* A command buffer replays many kernels as one instruction. */
    if (!name->text[0] || (name->text[0] == 'c' && text_starts(name->text, "command_buffer")))
        return space->event.name;
    return name;
}
