#include "analysis/export/gzip.h"

#include <zlib.h>

#include "tests/support/random.h"
#include "tests/unit/checks.h"

enum {
    MOST_PIECES = 12,
    LARGEST_PIECE = 100000,
};

/* One member only, with its checksum and length right, and nothing after it. */
static void assert_unpacks_to(const struct buffer *packed, const struct buffer *text)
{
    AUTO_FREE Bytef *unpacked = memory_new(text->size + 1, 1);
    z_stream stream = {.next_in = (Bytef *)packed->data,
                       .avail_in = (uInt)packed->size,
                       .next_out = unpacked,
                       .avail_out = (uInt)text->size + 1};

    assert_int_equal(inflateInit2(&stream, 15 + 16), Z_OK);
    assert_int_equal(inflate(&stream, Z_FINISH), Z_STREAM_END);
    assert_int_equal(stream.avail_in, 0);
    assert_int_equal(stream.total_out, text->size);
    assert_memory_equal(unpacked, text->data, text->size);
    inflateEnd(&stream);
}

/* Some are empty, and some cannot be compressed. */
static void add_random_piece(struct gzip *gzip, struct buffer *text, uint64_t *seed, bool is_last)
{
    const size_t size = random_below(seed, 4) ? random_below(seed, LARGEST_PIECE) : 0;
    const uint64_t letters = random_below(seed, 2) ? 256 : 3;
    char *piece = buffer_extend(text, size);

    for (size_t i = 0; i < size; i++)
        piece[i] = (char)random_below(seed, letters);
    gzip_add_piece(gzip, piece, size, is_last);
}

TEST(any_pieces_make_one_stream)
{
    uint64_t seed = 1;

    for (int pieces = 1; pieces <= MOST_PIECES; pieces++) {
        AUTO_BUFFER struct buffer text = {0}, packed = {0};
        struct gzip *gzip = gzip_new();
        char chunk[5000];
        size_t size;
        int added = 0;

        do {
            if (gzip_wants_piece(gzip))
                add_random_piece(gzip, &text, &seed, ++added == pieces);
            size = gzip_read(gzip, chunk, 1 + random_below(&seed, sizeof chunk));
            buffer_add(&packed, chunk, size);
        } while (size > 0 || gzip_wants_piece(gzip));
        gzip_free(gzip);
        assert_int_equal(added, pieces);
        assert_unpacks_to(&packed, &text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_pieces_make_one_stream),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
