/* Recognises files that people mistake for traces. Each answer is NULL, or goes on from the file's
 * name to say what it is and what to do. */
#ifndef XTFIX_CLI_REFUSAL_H
#define XTFIX_CLI_REFUSAL_H

#include <stddef.h>

enum {
    REFUSAL_HEAD_SIZE = 8
};

/* Certain: the file cannot be read as it is. */
const char *refusal_by_first_bytes(const char *head, size_t size);

/* A guess, for a file that turns out to hold no record. */
const char *refusal_by_line(const char *line);

#endif
