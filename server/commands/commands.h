/* argv[0] is the command's name. Each returns the exit status: 0, 1 for a failure, 2 for a misuse. */
#pragma once

int command_serve(int argc, char **argv);
int command_collect(int argc, char **argv);
int command_summary(int argc, char **argv);
int command_perfetto(int argc, char **argv);
