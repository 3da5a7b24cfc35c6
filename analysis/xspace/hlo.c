#include "analysis/xspace/hlo.h"

#include <inttypes.h>

#include "core/base/table.h"

enum {
    MAX_COMPUTATIONS = 100000,
    MAX_PARAMETERS = 16384,
    MAX_COPIES = 1024,
    MAX_CALLED = 16,
    MAX_NESTING = 64,
    PATH_SIZE = 2048,
    SHAPE_SIZE = 4096,
    MAX_ARGUMENTS_SIZE = 256 << 10,
};

/* Field numbers, from xla.HloProto and the messages in it. */
/* clang-format off */
enum { PROTO_MODULE = 1 };
enum { MODULE_NAME = 1, MODULE_COMPUTATION = 3, MODULE_SIGNATURE, MODULE_ENTRY_ID = 6, MODULE_ALIASES = 8,
       MODULE_FRAMES = 17, MODULE_DONORS };
enum { COMPUTATION_INSTRUCTION = 2, COMPUTATION_ID = 5, COMPUTATION_IS_FUSION = 7 };
enum { INSTRUCTION_NAME = 1, INSTRUCTION_OPCODE, INSTRUCTION_SHAPE, INSTRUCTION_METADATA = 7,
       INSTRUCTION_PARAMETER = 9, INSTRUCTION_TARGET = 28, INSTRUCTION_ID = 35, INSTRUCTION_OPERANDS, INSTRUCTION_CALLED = 38 };
enum { METADATA_PATH = 2, METADATA_FILE, METADATA_LINE, METADATA_FRAME = 15 };
enum { SHAPE_TYPE = 2, SHAPE_DIMENSIONS, SHAPE_MEMBER };
enum { SIGNATURE_ARGUMENT = 1, SIGNATURE_RESULT };
enum { ALIAS_PARAMETER = 2, DONOR_PARAMETER = 1 };
/* clang-format on */

/* Only a field's length matters to a reader that skips it, and a field of another type reads as empty. */
static const struct wire_shape any_shape = {0};

struct hlo_instruction {
    uint64_t name; /* its hash */
    struct origin origin;

    /* Needed until the whole program is read. */
    uint32_t frame, computation;
    uint32_t parameter; /* the number of the one that it copies, if origin.argument is set */
};

struct user_file {
    const char *path;
    UT_hash_handle hh;
};

/* The work of an instruction, and the place in Python that asked for it. */
struct work {
    struct origin origin;
    uint32_t frame;
};

/* What other instructions refer to by id: a computation, or the start of an asynchronous op. */
struct referent {
    uint64_t key;
    struct work work; /* of a computation, that of its weightiest instruction */
    uint32_t number;
    UT_hash_handle hh;
};

/* Of the computation being read. */
struct parameter {
    uint64_t key;
    uint64_t shape; /* a hash, with its layout and its memory */
    uint32_t number;
    char name[68];
    UT_hash_handle hh;
};

/* The fields of an instruction that matter, still in the file. */
struct fields {
    struct extent name, shape, metadata, target;
    char opcode[48];
    uint64_t id, parameter, operand, called[MAX_CALLED];
    size_t called_count;
};

struct reading {
    struct hlo *hlo;
    struct window *window;
    struct hlo_store *store;
    struct error *error;
    struct frames frames;
    struct referent *computations, *starts;
    struct parameter *parameters;
    size_t copy_count; /* of parameters */
    uint64_t entry_id;
    struct extent aliases, donors;
    struct call {
        bool is_loop, is_branch;
        uint32_t caller; /* 0 for none */
        uint32_t frame;  /* this and the next are of the instruction that calls */
        const char *source;
    } * calls; /* by the callee's number, less 1 */
    size_t call_count;
};

static int next_field(struct reading *reading, struct extent *message, struct wire_field *field,
                      struct extent *content)
{
    return window_next(reading->window, message, any_shape, field, content, reading->error);
}

static int read_text(struct reading *reading, struct extent text, char *out, size_t size)
{
    return name_read(reading->window, text, out, size, reading->error);
}

/* Instructions */

/* A repeated number may be packed or not. Returns how many of them fit, or -1. */
static int read_ids(struct reading *reading, const struct wire_field *field, struct extent content,
                    uint64_t *ids, size_t room)
{
    struct wire packed;
    size_t count = 0;

    if (field->type == WIRE_VARINT && room > 0) {
        *ids = field->value;
        return 1;
    }
    if (window_view(reading->window, content, room * WIRE_HEAD_MAX, &packed, reading->error) < 0)
        return -1;
    while (count < room && wire_varint(&packed, &ids[count]))
        count++;
    return (int)count;
}

static int read_fields(struct reading *reading, struct extent instruction, struct fields *out)
{
    struct wire_field field;
    struct extent content;
    int more;

    *out = (struct fields){0};
    while ((more = next_field(reading, &instruction, &field, &content)) > 0) {
        if (field.number == INSTRUCTION_NAME)
            out->name = content;
        else if (field.number == INSTRUCTION_OPCODE)
            more = read_text(reading, content, out->opcode, sizeof out->opcode);
        else if (field.number == INSTRUCTION_SHAPE)
            out->shape = content;
        else if (field.number == INSTRUCTION_METADATA)
            out->metadata = content;
        else if (field.number == INSTRUCTION_TARGET)
            out->target = content;
        else if (field.number == INSTRUCTION_PARAMETER)
            out->parameter = field.value;
        else if (field.number == INSTRUCTION_ID)
            out->id = field.value;
        else if (field.number == INSTRUCTION_OPERANDS)
            more = read_ids(reading, &field, content, &out->operand, 1);
        else if (field.number == INSTRUCTION_CALLED &&
                 (more = read_ids(reading, &field, content, out->called + out->called_count,
                                  MAX_CALLED - out->called_count)) > 0)
            out->called_count += (size_t)more;
        if (more < 0)
            return -1;
    }
    return more;
}

/* The layout is left out, since it is the compiler's choice. A tuple goes by its first member. */
static void print_shape(struct wire shape, char *out, size_t size)
{
    static const char *const types[] = {"",        "bool",    "int8",    "int16",          "int32",
                                        "int64",   "uint8",   "uint16",  "uint32",         "uint64",
                                        "float16", "float32", "float64", [16] = "bfloat16"};
    struct wire content, dimensions = {0};
    struct wire_field field;
    uint64_t type = 0, dimension;

    while (wire_next(&shape, any_shape, &field, &content)) {
        if (field.number == SHAPE_TYPE)
            type = field.value;
        else if (field.number == SHAPE_DIMENSIONS)
            dimensions = content;
        else if (field.number == SHAPE_MEMBER)
            shape = content;
    }
    if (type < COUNT(types) && types[type])
        text_print(out, size, "%s[", types[type]);
    else
        text_print(out, size, "type%" PRIu64 "[", type);
    while (wire_varint(&dimensions, &dimension))
        text_print(out + strlen(out), size - strlen(out), "%" PRIu64 "%s", dimension,
                   dimensions.at < dimensions.end ? "," : "");
    text_print(out + strlen(out), size - strlen(out), "]");
}

static uint32_t hash_of_shape(const char *shape)
{
    return (uint32_t)hash_text(0, shape) | 1;
}

static int read_shape(struct window *window, struct extent shape, char out[NAME_SIZE], struct error *error)
{
    struct wire bytes = {0};

    if (shape.at < shape.end && window_view(window, shape, SHAPE_SIZE, &bytes, error) < 0)
        return -1;
    print_shape(bytes, out, NAME_SIZE);
    return 0;
}

/* Fills the scope and the place in Python, and refines the category. */
static int read_metadata(struct reading *reading, struct extent metadata, struct work *work)
{
    char path[PATH_SIZE], file[NAME_SIZE], text[NAME_SIZE + 24];
    struct wire_field field;
    struct extent content;
    uint64_t line = 0;
    int more;

    *path = *file = '\0';
    while ((more = next_field(reading, &metadata, &field, &content)) > 0) {
        if ((field.number == METADATA_PATH && read_text(reading, content, path, sizeof path) < 0) ||
            (field.number == METADATA_FILE && read_text(reading, content, file, sizeof file) < 0))
            return -1;
        if (field.number == METADATA_LINE)
            line = field.value;
        else if (field.number == METADATA_FRAME)
            work->frame = (uint32_t)field.value;
    }
    scope_of_path(path, text);
    work->origin.scope = texts_keep(&reading->store->texts, text);
    work->origin.category = category_refined(work->origin.category, path);
    if (line > 0 && file_is_users(file)) {
        TEXT_PRINT(text, "%s:%" PRIu64, file, line);
        work->origin.source = texts_keep(&reading->store->texts, text);
    }
    return more;
}

static struct referent *find_referent(struct referent *table, uint64_t id)
{
    struct referent *found;

    TABLE_FIND(table, &id, found);
    return found;
}

static void add_referent(struct referent **table, struct referent referent)
{
    if (HASH_COUNT(*table) < MAX_COMPUTATIONS && !find_referent(*table, referent.key)) {
        struct referent *added = NEW(struct referent);

        *added = referent;
        TABLE_ADD(*table, added);
    }
}

/* The work that a fusion or an asynchronous op only wraps, or NULL. */
static const struct work *wrapped_work(const struct reading *reading, const struct fields *fields)
{
    const struct referent *referent = NULL;

    if (fields->called_count > 0 && is_any(fields->opcode, WORDS("fusion", "async-start", "async-done")))
        referent = find_referent(reading->computations, fields->called[0]);
    else if (text_ends(fields->opcode, "-done") || text_ends(fields->opcode, "-update"))
        referent = find_referent(reading->starts, fields->operand);
    return referent ? &referent->work : NULL;
}

static int read_category(struct reading *reading, const struct fields *fields, enum category *out)
{
    char name[NAME_SIZE], target[NAME_SIZE];

    *out = category_of_opcode(fields->opcode);
    if (*out != CATEGORY_CUSTOM)
        return 0;
    if (read_text(reading, fields->name, name, sizeof name) < 0 ||
        read_text(reading, fields->target, target, sizeof target) < 0)
        return -1;

    const enum category by_target = category_of_kernel(target), by_name = category_of_kernel(name);

    *out = by_target ? by_target : by_name ? by_name : CATEGORY_CUSTOM;
    return 0;
}

static bool has_place(const struct work *work)
{
    return work->frame != 0 || work->origin.source;
}

/* XLA labels a fusion as its last instruction, but one that holds a matmul spends its time there. */
static int read_work(struct reading *reading, const struct fields *fields, struct work *out)
{
    const struct work *wrapped = wrapped_work(reading, fields);

    *out = (struct work){0};
    if (read_category(reading, fields, &out->origin.category) < 0 ||
        read_metadata(reading, fields->metadata, out) < 0)
        return -1;
    if (!wrapped)
        return 0;

    enum category category = wrapped->origin.category;

    if (text_starts(fields->opcode, "async-") &&
        (category == CATEGORY_FORMATTING || category == CATEGORY_INDEXING))
        category = CATEGORY_COPY;
    else if (text_equal(fields->opcode, "fusion") && category <= CATEGORY_COPY)
        category = CATEGORY_FORMATTING;
    if (has_place(wrapped) && (!has_place(out) || category >= CATEGORY_CONVOLUTION))
        *out = *wrapped;
    out->origin.category = category == CATEGORY_CONTROL ? CATEGORY_OTHER : category;
    return 0;
}

static void note_calls(struct reading *reading, const struct fields *fields, const struct work *work)
{
    for (size_t i = 0; i < fields->called_count; i++) {
        const struct referent *callee = find_referent(reading->computations, fields->called[i]);

        if (callee)
            reading->calls[callee->number - 1] =
                (struct call){text_equal(fields->opcode, "while"), text_equal(fields->opcode, "conditional"),
                              (uint32_t)reading->call_count, work->frame, work->origin.source};
    }
}

static int hash_extent(struct reading *reading, struct extent extent, uint64_t *out)
{
    struct wire bytes = {0};

    if (extent.at < extent.end &&
        window_view(reading->window, extent, SHAPE_SIZE, &bytes, reading->error) < 0)
        return -1;
    *out = wire_size(bytes) > 0 ? hash_bytes(0, bytes.at, wire_size(bytes)) : 0;
    return 0;
}

/* JAX gives a parameter the name of its argument as its path. */
static int add_parameter(struct reading *reading, const struct fields *fields)
{
    struct parameter parameter = {fields->id, .number = (uint32_t)fields->parameter}, *added;
    struct extent path = {0};

    TABLE_FIND(reading->parameters, &parameter.key, added);
    if (added || HASH_COUNT(reading->parameters) == MAX_PARAMETERS)
        return 0;
    if (hash_extent(reading, fields->shape, &parameter.shape) < 0 ||
        window_find(reading->window, fields->metadata, METADATA_PATH, &path, reading->error) < 0 ||
        read_text(reading, path, parameter.name, sizeof parameter.name) < 0)
        return -1;
    if (!*parameter.name)
        TEXT_PRINT(parameter.name, "%" PRIu32, parameter.number);
    added = NEW(struct parameter);
    *added = parameter;
    TABLE_ADD(reading->parameters, added);
    return 0;
}

/* XLA copies an argument that it may not overwrite. A copy to another layout or memory has other reasons. */
static int note_copied_parameter(struct reading *reading, const struct fields *fields, const char *name,
                                 struct hlo_instruction *copy)
{
    const struct parameter *parameter = NULL;
    uint64_t shape;

    if (text_equal(fields->opcode, "copy") || text_starts(name, "wrapped_copy"))
        TABLE_FIND(reading->parameters, &fields->operand, parameter);
    if (!parameter || reading->copy_count++ >= MAX_COPIES)
        return 0;
    if (hash_extent(reading, fields->shape, &shape) < 0)
        return -1;
    copy->origin.argument =
        shape == parameter->shape ? texts_keep(&reading->store->texts, parameter->name) : NULL;
    copy->parameter = parameter->number;
    return 0;
}

static int keep_instruction(struct reading *reading, const struct fields *fields, const struct work *work)
{
    char name[NAME_SIZE], shape[NAME_SIZE];

    if (text_ends(fields->opcode, "-start") || is_any(fields->opcode, WORDS("send", "recv", "async-update")))
        add_referent(&reading->starts, (struct referent){fields->id, *work});
    note_calls(reading, fields, work);
    if (reading->store->instruction_count == HLO_MAX_INSTRUCTIONS)
        return 0;
    if (read_text(reading, fields->name, name, sizeof name) < 0 ||
        read_shape(reading->window, fields->shape, shape, reading->error) < 0)
        return -1;

    struct hlo_instruction instruction = {hash_text(0, name), work->origin, work->frame,
                                          (uint32_t)reading->call_count};

    instruction.origin.shape = hash_of_shape(shape);
    if (note_copied_parameter(reading, fields, name, &instruction) < 0)
        return -1;
    APPEND(reading->hlo->instructions, reading->hlo->count) = instruction;
    reading->store->instruction_count++;
    return 0;
}

/* Computations */

static int read_instruction(struct reading *reading, struct extent instruction, bool is_fused,
                            struct work *weightiest)
{
    struct fields fields;
    struct work work;

    if (read_fields(reading, instruction, &fields) < 0)
        return -1;
    if (!is_fused && text_equal(fields.opcode, "parameter"))
        return add_parameter(reading, &fields);
    if (is_any(fields.opcode, WORDS("parameter", "constant", "get-tuple-element", "tuple", "bitcast")))
        return 0;
    /* Most of a program is fused instructions that cannot outweigh an earlier one. */
    if (is_fused && fields.called_count == 0 && has_place(weightiest) &&
        category_of_opcode(fields.opcode) <= weightiest->origin.category)
        return 0;
    if (read_work(reading, &fields, &work) < 0)
        return -1;

    const enum category most = weightiest->origin.category;

    if (has_place(&work) && (work.origin.category > most || !has_place(weightiest)))
        *weightiest = work;
    weightiest->origin.category = work.origin.category > most ? work.origin.category : most;
    return is_fused ? 0 : keep_instruction(reading, &fields, &work);
}

/* Its id and whether it is a fusion's come after its instructions, so it is walked twice. */
static int read_computation(struct reading *reading, struct extent computation)
{
    struct referent referent = {0};
    struct extent rest = computation, content;
    struct wire_field field;
    bool is_fused = false;
    int more;

    if (reading->call_count == HLO_MAX_INSTRUCTIONS + MAX_COMPUTATIONS)
        return 0;
    while ((more = next_field(reading, &rest, &field, &content)) > 0) {
        if (field.number == COMPUTATION_ID)
            referent.key = field.value;
        is_fused |= field.number == COMPUTATION_IS_FUSION && field.value;
    }
    if (more < 0)
        return -1;
    APPEND(reading->calls, reading->call_count) = (struct call){0};
    referent.number = (uint32_t)reading->call_count;
    while ((more = next_field(reading, &computation, &field, &content)) > 0)
        if (field.number == COMPUTATION_INSTRUCTION &&
            read_instruction(reading, content, is_fused, &referent.work) < 0)
            return -1;
    add_referent(&reading->computations, referent);
    TABLE_FREE(reading->parameters);
    return more;
}

/* Programs */

static const char *source_of(struct reading *reading, uint32_t frame, const char *stated)
{
    const char *source = frames_source(&reading->frames, frame, &reading->store->texts);

    return source ? source : stated;
}

static void find_loops(struct reading *reading, uint32_t computation, struct origin *origin)
{
    for (int depth = 0; computation > 0 && computation <= reading->call_count && depth < MAX_NESTING;
         depth++) {
        const struct call *call = &reading->calls[computation - 1];

        if (call->is_loop && origin->loop_depth++ == 0)
            origin->loop = source_of(reading, call->frame, call->source);
        origin->repeats |= call->is_loop || call->is_branch;
        computation = call->caller;
    }
}

/* 1 if an entry of the list has this number in that field, else 0 or -1. */
static int lists_parameter(struct reading *reading, struct extent list, uint64_t number_field,
                           uint32_t number)
{
    struct extent entry, unused;
    struct wire_field field;
    int more;

    while ((more = next_field(reading, &list, &field, &entry)) > 0) {
        uint64_t listed = 0;

        while ((more = next_field(reading, &entry, &field, &unused)) > 0)
            listed = field.number == number_field ? field.value : listed;
        if (more < 0 || listed == number)
            return more < 0 ? -1 : 1;
    }
    return more;
}

/* 1 if the shape is this one, or a tuple that holds it, else 0 or -1. */
static int holds_shape(struct reading *reading, struct extent shape, uint32_t wanted)
{
    struct extent member = shape;
    struct wire_field field = {SHAPE_MEMBER};
    char text[NAME_SIZE];
    int more;

    do {
        if (field.number != SHAPE_MEMBER)
            continue;
        if (read_shape(reading->window, member, text, reading->error) < 0)
            return -1;
        if (hash_of_shape(text) == wanted)
            return 1;
    } while ((more = next_field(reading, &shape, &field, &member)) > 0);
    return more;
}

/* Donating helps only if the argument is not donated yet, and a result can take its place. */
static int check_donation(struct reading *reading, struct hlo_instruction *copy)
{
    const struct referent *entry = find_referent(reading->computations, reading->entry_id);
    struct extent result = {0};
    int is_donated, is_returned;

    if (window_find(reading->window, reading->hlo->signature, SIGNATURE_RESULT, &result, reading->error) <
            0 ||
        (is_returned = holds_shape(reading, result, copy->origin.shape)) < 0 ||
        (is_donated = lists_parameter(reading, reading->aliases, ALIAS_PARAMETER, copy->parameter)) < 0 ||
        (!is_donated &&
         (is_donated = lists_parameter(reading, reading->donors, DONOR_PARAMETER, copy->parameter)) < 0))
        return -1;
    if (!entry || entry->number != copy->computation || is_donated || !is_returned)
        copy->origin.argument = NULL;
    else
        copy->origin.category = CATEGORY_COPY;
    return 0;
}

static int by_name(const void *a, const void *b)
{
    return ORDER(((const struct hlo_instruction *)a)->name, ((const struct hlo_instruction *)b)->name);
}

static void note_user_file(struct hlo_store *store, const char *path)
{
    const char *name = basename(path);

    if (HASH_COUNT(store->user_files) < HLO_MAX_USER_FILES && !hlo_user_file(store, name)) {
        struct user_file *file = NEW(struct user_file);

        file->path = path;
        HASH_ADD_KEYPTR(hh, store->user_files, name, strlen(name), file);
    }
}

/* The stacks come after the instructions that refer to them. */
static int resolve(struct reading *reading, const char *program)
{
    const struct frames *frames = &reading->frames;
    const uint32_t function = frames_of_function(frames, program);
    struct hlo *hlo = reading->hlo;

    for (size_t i = 0; i < hlo->count; i++) {
        struct hlo_instruction *instruction = &hlo->instructions[i];
        struct origin *origin = &instruction->origin;

        if (origin->argument && check_donation(reading, instruction) < 0)
            return -1;
        /* No line asked for the copy of an argument, so it gets one of the function that takes it. */
        origin->source = source_of(reading, origin->argument ? function : instruction->frame, origin->source);
        find_loops(reading, instruction->computation, origin);
    }
    for (size_t i = 0; i < frames->file_count; i++)
        if (frames->files[i].path && frames->files[i].is_users)
            note_user_file(reading->store, frames->files[i].path);
    hlo->call_site = source_of(reading, frames_caller(frames, function), NULL);
    SORT(hlo->instructions, hlo->count, by_name);
    return 0;
}

static int read_module(struct reading *reading, struct extent module)
{
    char name[NAME_SIZE] = "";
    struct wire_field field;
    struct extent content;
    int more;

    while ((more = next_field(reading, &module, &field, &content)) > 0) {
        if (field.number == MODULE_NAME)
            more = read_text(reading, content, name, sizeof name);
        else if (field.number == MODULE_COMPUTATION)
            more = read_computation(reading, content);
        else if (field.number == MODULE_SIGNATURE)
            reading->hlo->signature = content;
        else if (field.number == MODULE_ENTRY_ID)
            reading->entry_id = field.value;
        else if (field.number == MODULE_ALIASES)
            reading->aliases = content;
        else if (field.number == MODULE_DONORS)
            reading->donors = content;
        else if (field.number == MODULE_FRAMES)
            more = frames_read(&reading->frames, reading->window, content, &reading->store->texts,
                               reading->error);
        if (more < 0)
            return -1;
    }
    return more == 0 ? resolve(reading, name) : more;
}

static void reading_clear(struct reading *reading)
{
    frames_clear(&reading->frames);
    TABLE_FREE(reading->computations);
    TABLE_FREE(reading->starts);
    TABLE_FREE(reading->parameters);
    free(reading->calls);
}

int hlo_read(struct hlo *hlo, struct window *window, struct extent proto, struct hlo_store *store,
             struct error *error)
{
    AUTO(reading_clear) struct reading reading = {hlo, window, store, error};
    struct extent module;
    const int found = window_find(window, proto, PROTO_MODULE, &module, error);

    if (found == 0 || (found > 0 && read_module(&reading, module) == 0))
        return 0;
    store->instruction_count -= hlo->count;
    hlo_clear(hlo);
    return -1;
}

void hlo_clear(struct hlo *hlo)
{
    free(hlo->instructions);
    *hlo = (struct hlo){0};
}

void hlo_store_clear(struct hlo_store *store)
{
    TABLE_FREE(store->user_files);
    texts_clear(&store->texts);
    store->instruction_count = 0;
}

const struct origin *hlo_find(const struct hlo *hlo, const char *instruction)
{
    const struct hlo_instruction key = {hash_text(0, instruction)};
    const struct hlo_instruction *found =
        hlo->count > 0 ? bsearch(&key, hlo->instructions, hlo->count, sizeof key, by_name) : NULL;

    return found ? &found->origin : NULL;
}

int hlo_read_arguments(const struct hlo *hlo, struct window *window, struct buffer *out, struct error *error)
{
    struct extent signature = hlo->signature, content;
    struct wire_field field;
    char shape[NAME_SIZE];
    int more;

    while ((more = window_next(window, &signature, any_shape, &field, &content, error)) > 0) {
        if (field.number != SIGNATURE_ARGUMENT || out->size >= MAX_ARGUMENTS_SIZE)
            continue;
        if (read_shape(window, content, shape, error) < 0)
            return -1;
        buffer_print(out, "%s\n", shape);
    }
    return more;
}

const char *hlo_user_file(const struct hlo_store *store, const char *name)
{
    const struct user_file *file;

    HASH_FIND(hh, store->user_files, name, strlen(name), file);
    return file ? file->path : NULL;
}
