/* getopt_long with this command's error messages. */
#ifndef XTFIX_CLI_OPTIONS_H
#define XTFIX_CLI_OPTIONS_H

#include <getopt.h>
#include <stdbool.h>

#define OPTION_HELP                                                                                \
    {                                                                                              \
        "help", no_argument, NULL, 'h'                                                             \
    }

/* Option values start here, clear of the characters. */
enum {
    OPTION_FIRST = 256
};

struct option_set {
    const struct option *options;
    const char *help;
    bool stop_at_operand; /* what follows the first operand belongs to another program */
};

/* The next option's value, or -1. Prints the help, or a usage error, and exits by itself. */
int options_next(int argc, char **argv, const struct option_set *set);

int options_integer(const char *option, const char *text, int least, int most);

#endif
