#include "cli/common/options.h"

#include <stdio.h>
#include <stdlib.h>

#include "cli/common/message.h"
#include "cli/common/status.h"

int options_next(int argc, char **argv, const struct option_set *set)
{
    int option = getopt_long(argc, argv, set->stop_at_operand ? "+:h" : ":h", set->options, NULL);
    if (option == 'h') {
        fputs(set->help, stdout);
        exit(STATUS_OK);
    }
    if (option == ':')
        message_die_usage("%s needs a value", argv[optind - 1]);
    if (option != '?')
        return option;
    if (optopt >= OPTION_FIRST || optopt == 'h')
        message_die_usage("%s: this option takes no value", argv[optind - 1]);
    if (optopt)
        message_die_usage("unknown option -%c", optopt);
    message_die_usage("unknown option %s", argv[optind - 1]);
}

int options_integer(const char *option, const char *text, int least, int most)
{
    char *end;
    long value = strtol(text, &end, 10);
    if (end == text || *end || value < least || value > most)
        message_die_usage("%s takes a whole number from %d to %d, not \"%s\"", option, least, most,
                          text);
    return (int)value;
}
