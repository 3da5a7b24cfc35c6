/* Everything that `pathprof serve` puts together, and its flags, each of which is also a variable. */
#pragma once

#include "api/api.h"
#include "server/commands/command_line.h"
#include "storage/files/files.h"

#define DEFAULT_MAX_DURATION_MS 600000
#define DEFAULT_COLLECT_TIMEOUT_MS 900000
#define DEFAULT_READ_TIMEOUT_MS 900000

/* Text that is left out is NULL, unless it has a default. */
struct settings {
    const char *listen, *data_dir, *log_dir, *token_files[TOKEN_COUNT], *xprof_url, *log_format;
    const char *external_url, *mirror;
    struct engine_config engine; /* the part of it that flags give as it is */
    struct gcs_access gcs;
    json_t *allowed_log_dirs, *cors_origins, *allowed_hosts;
    int64_t shutdown_grace_ms, min_free_bytes, mirror_timeout_ms;
    bool allow_anonymous, allow_network_data_dir, never_exit;
    char *default_data_dir;
    /* For a service inside another command. No flag sets these. */
    const char *tokens[TOKEN_COUNT];
    bool ignores_variables;
};

#define AUTO_SETTINGS AUTO(settings_clear)

extern const struct field settings_flags[];

/* The settings borrow from the line. never_exit is set even on failure. */
int settings_read(struct command_line *line, struct settings *settings, struct error *error);
void settings_clear(struct settings *settings);

/* The default of each flag, whatever the environment says. The caller sets listen and data_dir. */
struct settings settings_without_variables(void);

/* The data folder when --data-dir is left out, to free(). NULL if HOME is not set. */
char *settings_default_data_dir(void);

struct service;

/* Both must outlive the service. */
int service_new(const struct settings *settings, struct loop *loop, struct service **out,
                struct error *error);

/* Its members belong to the engine's thread. */
struct tracing *service_tracing(const struct service *service);

/* With the real port, if 0 was asked for. */
const char *service_url(const struct service *service);

/* Serves until a callback of the loop raises *stop above 0, then winds down. */
void service_run(struct service *service, const int *stop);

/* False if work is stuck and still uses its parts: then exit the process. */
bool service_free(struct service *service);
