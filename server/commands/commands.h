#pragma once

#include "server/commands/command_line.h"

extern const struct command run_command;
extern const struct command serve_command;
extern const struct command collect_command;
extern const struct command summary_command;
extern const struct command compare_command;
extern const struct command report_command;
extern const struct command perfetto_command;
extern const struct command backup_command;
extern const struct command restore_command;
