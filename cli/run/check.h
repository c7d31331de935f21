/* xtfix run --check */
#ifndef XTFIX_CLI_RUN_CHECK_H
#define XTFIX_CLI_RUN_CHECK_H

/* Runs the command with its traces going to a new folder, prints the verdict and returns the exit
 * status. The folder is made in `keep_in` and stays, unless that is NULL. */
int check_command(char **command, const char *keep_in);

#endif
