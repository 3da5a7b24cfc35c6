#include "tests/support/hlo_builder.h"

#include <string.h>

static void put_text(struct buffer *out, unsigned number, const char *text)
{
    if (text)
        put_bytes_field(out, number, text, strlen(text));
}

static void put_message(struct buffer *out, unsigned number, struct buffer *message)
{
    put_bytes_field(out, number, message->size > 0 ? message->data : "", message->size);
    buffer_clear(message);
}

static void put_packed(struct buffer *out, unsigned number, unsigned value)
{
    struct buffer packed = {0};

    if (value == 0)
        return;
    put_varint(&packed, value);
    put_message(out, number, &packed);
}

/* float32[width] */
static void put_shape(struct buffer *out, unsigned number, unsigned width)
{
    struct buffer shape = {0};

    put_number_field(&shape, 2, 11);
    put_packed(&shape, 3, width);
    put_message(out, number, &shape);
}

unsigned build_frame(struct hlo_builder *hlo, unsigned parent, const char *file, const char *function,
                     unsigned line)
{
    const unsigned id = ++hlo->frame_count;
    struct buffer row = {0};

    put_text(&hlo->frames, 1, file);
    put_text(&hlo->frames, 2, function);
    put_number_field(&row, 1, id);
    put_number_field(&row, 2, id);
    put_number_field(&row, 3, line);
    put_message(&hlo->frames, 3, &row);
    put_number_field(&row, 1, id);
    put_number_field(&row, 2, parent);
    put_message(&hlo->frames, 4, &row);
    return id;
}

void build_instruction(struct hlo_builder *hlo, struct instruction instruction)
{
    struct buffer out = {0}, metadata = {0};

    put_text(&out, 1, instruction.name);
    put_text(&out, 2, instruction.opcode);
    put_shape(&out, 3, instruction.width);
    put_text(&metadata, 2, instruction.path);
    put_number_field(&metadata, 15, instruction.frame);
    put_message(&out, 7, &metadata);
    put_number_field(&out, 9, instruction.parameter);
    put_text(&out, 28, instruction.target);
    put_number_field(&out, 35, instruction.id);
    put_packed(&out, 36, instruction.operand);
    put_packed(&out, 38, instruction.calls);
    put_message(&hlo->computation, 2, &out);
}

void build_computation(struct hlo_builder *hlo, unsigned id, bool is_fusion)
{
    put_number_field(&hlo->computation, 5, id);
    put_number_field(&hlo->computation, 7, is_fusion);
    put_message(&hlo->module, 3, &hlo->computation);
}

void build_argument(struct hlo_builder *hlo, unsigned width)
{
    struct buffer signature = {0};

    put_shape(&signature, 1, width);
    put_message(&hlo->module, 4, &signature);
}

void build_result(struct hlo_builder *hlo, unsigned width)
{
    struct buffer signature = {0};

    put_shape(&signature, 2, width);
    put_message(&hlo->module, 4, &signature);
}

void build_donation(struct hlo_builder *hlo, unsigned parameter)
{
    struct buffer alias = {0}, aliases = {0};

    put_number_field(&alias, 2, parameter);
    put_message(&aliases, 1, &alias);
    put_message(&hlo->module, 8, &aliases);
}

struct buffer build_proto(struct hlo_builder *hlo, const char *name)
{
    struct buffer proto = {0};

    if (hlo->computation.size > 0)
        build_computation(hlo, 1000, false);
    put_text(&hlo->module, 1, name);
    put_number_field(&hlo->module, 6, 1000);
    put_message(&hlo->module, 17, &hlo->frames);
    put_message(&proto, 1, &hlo->module);
    hlo->frame_count = 0;
    return proto;
}

void build_program(struct builder *builder, struct hlo_builder *hlo, const char *name, unsigned id)
{
    AUTO_BUFFER struct buffer proto = build_proto(hlo, name);
    AUTO_FREE char *name_and_id = text_format("%s(%u)", name, id);

    build_attachment(builder, name_and_id, "Hlo Proto", proto.data, proto.size);
}
