/* The flags of every command that can read a bucket. */
#pragma once

#include "server/commands/command_line.h"
#include "storage/files/files.h"

/* Their rows, for a struct of flags whose member gcs is a struct gcs_access. */
/* clang-format off */
#define GCS_FLAGS(type)                                                                                     \
    {"--gcs", offsetof(type, gcs.mode), FIELD_TEXT, .max = 4096, .tags = FLAG_VARIABLE,                     \
     .help = "MODE\thow to read gs://: gcloud, metadata, token-file:FILE, anonymous or off (off)"},         \
    {"--gcs-user-project", offsetof(type, gcs.user_project), FIELD_TEXT, .max = 256, .tags = FLAG_VARIABLE, \
     .help = "PROJECT\twho pays for reading a requester-pays bucket"}
/* clang-format on */
