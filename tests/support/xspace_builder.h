/* Writes the files of a trace in memory, from the top down: a host, its planes, their lines, their
 * events. Each call adds to the latest thing of the level above. */
#pragma once

#include "analysis/analysis.h"
#include "core/base/text.h"

#define BUILDER_MAX_HOSTS 1100

/* Picoseconds. */
#define US(count) ((int64_t)(1e6 * (count)))
#define MS(count) ((int64_t)(1e9 * (count)))

/* Starts as {0}. */
struct builder {
    struct xplane_files files;
    char *names[BUILDER_MAX_HOSTS];
    struct buffer hosts[BUILDER_MAX_HOSTS];

    /* What is still open. */
    struct buffer plane, line, event, plane_stats, metadata;
    json_t *event_ids, *stat_ids;
};

#define AUTO_BUILDER AUTO(builder_clear)

void build_host(struct builder *builder, const char *name);
void build_plane(struct builder *builder, const char *name);
void build_line(struct builder *builder, const char *name, int64_t timestamp_ns);
void build_event(struct builder *builder, const char *name, int64_t offset_ps, int64_t duration_ps);

/* Before a name's first event, gives it a display name and the stat hlo_category, as TPU ops have. */
void build_description(struct builder *builder, const char *name, const char *display_name,
                       const char *category);

/* Gives a name a stat of bytes, as the name of a program has its HLO. */
void build_attachment(struct builder *builder, const char *name, const char *stat_name, const void *bytes,
                      size_t size);

/* Stats of the latest event, or of the plane if it has no line yet. */
void build_integer(struct builder *builder, const char *name, int64_t value);
void build_double(struct builder *builder, const char *name, double value);
void build_text(struct builder *builder, const char *name, const char *value);
void build_reference(struct builder *builder, const char *name, const char *value);

/* These end the plane. */
void build_error(struct builder *builder, const char *text);
void build_warning(struct builder *builder, const char *text);
void build_bytes(struct builder *builder, const void *bytes, size_t size);

/* Ends what is open. The files last as long as the builder. */
const struct xplane_files *builder_files(struct builder *builder);
void builder_clear(struct builder *builder);

/* Reads the files and makes their digest. */
int digest_files(const struct xplane_files *files, bool expect_devices, json_t **out, struct error *error);

/* Protobuf fields, for what the above cannot write. */
void put_varint(struct buffer *out, uint64_t value);
void put_number_field(struct buffer *out, unsigned number, uint64_t value);
void put_bytes_field(struct buffer *out, unsigned number, const void *bytes, size_t size);

/* The bytes must outlive the input. */
struct input *input_from_memory(const void *data, size_t size);
