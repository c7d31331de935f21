/* Parses JSON objects with yajl into a tree whose memory serves one object after another. */
#ifndef XTFIX_CLI_JSON_H
#define XTFIX_CLI_JSON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum json_kind {
    JSON_NULL,
    JSON_FALSE,
    JSON_TRUE,
    JSON_NUMBER,
    JSON_STRING,
    JSON_ARRAY,
    JSON_OBJECT,
};

struct json {
    enum json_kind kind;
    const char *key;  /* "" outside an object */
    const char *text; /* a string's value or a number's spelling, else "" */
    struct json *child;
    struct json *next;
};

struct json_parser;

struct json_parser *json_parser_create(void);
void json_parser_destroy(struct json_parser *parser);

/* The object that `text` begins with, or NULL. `used` gets its length. The tree is valid until the
 * next call. */
const struct json *json_parse(struct json_parser *parser, const char *text, size_t size,
                              size_t *used);

/* A lasting copy, in one block for free(). NULL gives NULL. */
struct json *json_copy(const struct json *value);

/* These take a NULL object too. A member that is missing or of another kind gives NULL, "", false,
 * the fallback or 0. */
const struct json *json_get(const struct json *object, const char *key);
const struct json *json_get_object(const struct json *object, const char *key);
const struct json *json_first_item(const struct json *object, const char *key);
const char *json_text(const struct json *object, const char *key);
bool json_flag(const struct json *object, const char *key);
double json_real(const struct json *object, const char *key);

/* A number, or a string that spells one in decimal or as 0x..., held within 2^60 either way. */
int64_t json_integer(const struct json *object, const char *key, int64_t fallback);

/* The same, but never negative. */
uint64_t json_amount(const struct json *object, const char *key);

#define JSON_FOREACH(item, object, key)                                                            \
    for (const struct json *item = json_first_item(object, key); item; item = item->next)

#endif
