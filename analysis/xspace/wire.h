/* Protobuf's wire format, decoded in place. protobuf-c would build the whole message in memory, which
 * for a trace is seven times the size of its file. */
#pragma once

#include <endian.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum wire_type {
    WIRE_VARINT = 0,
    WIRE_FIXED64 = 1,
    WIRE_BYTES = 2,
    WIRE_FIXED32 = 5,
};

/* A tag and a varint at their longest. */
#define WIRE_HEAD_MAX 20

/* How far a varint that never ends takes wire_varint_unchecked(): past the end of any short message. */
#define WIRE_TOO_LONG 128

#define WIRE_INLINE static inline __attribute__((always_inline))

/* Bytes that are yet to be decoded. */
struct wire {
    const uint8_t *at, *end;
};

struct wire_field {
    uint64_t number;
    enum wire_type type;
    uint64_t value; /* for WIRE_BYTES, the length */
};

/* The fields that a message is known to have: bit N of a mask stands for field N. */
struct wire_shape {
    uint32_t varints, fixed64s, bytes;
};

#define FIELD(number) (1U << (number))

WIRE_INLINE size_t wire_size(struct wire wire)
{
    return (size_t)(wire.end - wire.at);
}

WIRE_INLINE bool wire_varint(struct wire *in, uint64_t *out)
{
    uint64_t value = 0;

    if (__builtin_expect(in->at < in->end && *in->at < 0x80, 1)) {
        *out = *in->at++;
        return true;
    }
    for (unsigned shift = 0; shift < 64 && in->at < in->end; shift += 7) {
        const uint8_t byte = *in->at++;

        value |= (uint64_t)(byte & 0x7F) << shift;
        if (byte < 0x80) {
            *out = value;
            return true;
        }
    }
    return false;
}

/* The value of a varint of 1 to 8 bytes that fills the low end of a word. */
WIRE_INLINE uint64_t wire_squeeze(uint64_t word)
{
    word = (word & 0x007F007F007F007F) | (word & 0x7F007F007F007F00) >> 1;
    word = (word & 0x00003FFF00003FFF) | (word & 0x3FFF00003FFF0000) >> 2;
    return (word & 0x000000000FFFFFFF) | (word & 0x0FFFFFFF00000000) >> 4;
}

/* Decodes a varint without a branch on its length, and gives the place after it. It reads up to 10 bytes
 * whatever the message's end, so the caller must have that slack, and check the place. */
WIRE_INLINE const uint8_t *wire_varint_unchecked(const uint8_t *at, uint64_t *out)
{
    uint64_t word;

    memcpy(&word, at, sizeof word);
    word = le64toh(word);

    const uint64_t stops = ~word & 0x8080808080808080;

    if (__builtin_expect(stops != 0, 1)) {
        *out = wire_squeeze(word & (stops ^ (stops - 1)));
        return at + 1 + (unsigned)__builtin_ctzll(stops) / 8;
    }
    *out = wire_squeeze(word) | (uint64_t)(at[8] & 0x7F) << 56 | (uint64_t)(at[8] >> 7 & at[9]) << 63;
    return at + (at[8] < 0x80 ? 9 : at[9] < 0x80 ? 10 : WIRE_TOO_LONG);
}

WIRE_INLINE bool wire_fixed(struct wire *in, size_t size, uint64_t *out)
{
    uint64_t value = 0;

    if (wire_size(*in) < size)
        return false;
    memcpy(&value, in->at, size);
    in->at += size;
    *out = le64toh(value);
    return true;
}

WIRE_INLINE bool wire_is_known(struct wire_shape shape, uint64_t number)
{
    return number < 32 && (shape.varints | shape.fixed64s | shape.bytes) & FIELD(number);
}

/* Decodes a field, up to the content if it has a length. Unknown fields pass, since newer writers add
 * them; a known one of the wrong type is the mark of some other message, and fails. */
WIRE_INLINE bool wire_head(struct wire *in, struct wire_shape shape, struct wire_field *field)
{
    uint64_t tag;

    if (!wire_varint(in, &tag) || tag < 8 || tag > UINT32_MAX)
        return false;
    field->number = tag >> 3;
    field->type = (enum wire_type)(tag & 7);

    const uint32_t bit = field->number < 32 ? FIELD(field->number) : 0;

    if (field->type == WIRE_VARINT)
        return !(bit & (shape.fixed64s | shape.bytes)) && wire_varint(in, &field->value);
    if (field->type == WIRE_BYTES)
        return !(bit & (shape.varints | shape.fixed64s)) && wire_varint(in, &field->value);
    if (field->type == WIRE_FIXED64)
        return !(bit & (shape.varints | shape.bytes)) && wire_fixed(in, 8, &field->value);
    return field->type == WIRE_FIXED32 && !wire_is_known(shape, field->number) &&
           wire_fixed(in, 4, &field->value);
}

/* Decodes a whole field. The content is empty unless it is of WIRE_BYTES. */
WIRE_INLINE bool wire_next(struct wire *in, struct wire_shape shape, struct wire_field *field,
                           struct wire *content)
{
    if (!wire_head(in, shape, field))
        return false;
    content->at = in->at;
    if (field->type == WIRE_BYTES) {
        if (field->value > wire_size(*in))
            return false;
        in->at += field->value;
    }
    content->end = in->at;
    return true;
}

/* For a message of a few numbers: values[N] becomes that of field N, if it has one. */
static inline void wire_numbers(struct wire in, struct wire_shape shape, uint64_t *values, size_t count)
{
    struct wire_field field;
    struct wire unused;

    while (wire_next(&in, shape, &field, &unused))
        if (field.number < count)
            values[field.number] = field.value;
}
