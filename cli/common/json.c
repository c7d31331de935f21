#include "cli/common/json.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <yajl/yajl_parse.h>

#include "cli/common/message.h"

enum {
    MAX_DEPTH = 16,
    MAX_VALUES = 1 << 16,
};

/* Leaves room to add a few of them without overflow. */
static const int64_t largest_integer = INT64_C(1) << 60;

struct json_parser {
    yajl_handle yajl;
    size_t input_size;
    size_t used; /* 0 until the object has ended */
    const char *key;
    int depth;
    struct json **slots[MAX_DEPTH + 1]; /* where the next value of each depth is linked in */
    struct json *root;
    char *strings;
    size_t strings_size;
    size_t strings_capacity;
    size_t value_count;
    struct json values[MAX_VALUES];
};

static const char *keep_text(struct json_parser *parser, const void *text, size_t size)
{
    char *kept = memcpy(parser->strings + parser->strings_size, text, size);
    kept[size] = '\0';
    parser->strings_size += size + 1;
    return kept;
}

static int add_value(struct json_parser *parser, enum json_kind kind, const char *text)
{
    if (parser->value_count == MAX_VALUES || (parser->depth == 0 && kind != JSON_OBJECT))
        return false;
    struct json *value = &parser->values[parser->value_count++];
    *value = (struct json){.kind = kind, .key = parser->key, .text = text};
    parser->key = "";
    *parser->slots[parser->depth] = value;
    parser->slots[parser->depth] = &value->next;
    if (kind < JSON_ARRAY)
        return true;
    if (parser->depth == MAX_DEPTH)
        return false;
    parser->slots[++parser->depth] = &value->child;
    return true;
}

static int on_null(void *parser)
{
    return add_value(parser, JSON_NULL, "");
}

static int on_boolean(void *parser, int value)
{
    return add_value(parser, value ? JSON_TRUE : JSON_FALSE, "");
}

static int on_number(void *parser, const char *text, size_t size)
{
    return add_value(parser, JSON_NUMBER, keep_text(parser, text, size));
}

static int on_string(void *parser, const unsigned char *text, size_t size)
{
    return add_value(parser, JSON_STRING, keep_text(parser, text, size));
}

static int on_key(void *context, const unsigned char *text, size_t size)
{
    struct json_parser *parser = context;
    parser->key = keep_text(parser, text, size);
    return true;
}

static int on_object(void *parser)
{
    return add_value(parser, JSON_OBJECT, "");
}

static int on_array(void *parser)
{
    return add_value(parser, JSON_ARRAY, "");
}

static int on_end(void *context)
{
    struct json_parser *parser = context;
    if (--parser->depth > 0)
        return true;
    parser->used = yajl_get_bytes_consumed(parser->yajl);
    return parser->used == parser->input_size;
}

/* A yajl handle cannot be reset: it serves for as long as each input is exactly one object. */
static void renew_handle(struct json_parser *parser)
{
    static const yajl_callbacks callbacks = {
        .yajl_null = on_null,
        .yajl_boolean = on_boolean,
        .yajl_number = on_number,
        .yajl_string = on_string,
        .yajl_start_map = on_object,
        .yajl_map_key = on_key,
        .yajl_end_map = on_end,
        .yajl_start_array = on_array,
        .yajl_end_array = on_end,
    };
    if (parser->yajl)
        yajl_free(parser->yajl);
    parser->yajl = yajl_alloc(&callbacks, NULL, parser);
    yajl_config(parser->yajl, yajl_allow_multiple_values, 1);
    /* Bad UTF-8 is dealt with where text is written. */
    yajl_config(parser->yajl, yajl_dont_validate_strings, 1);
}

struct json_parser *json_parser_create(void)
{
    struct json_parser *parser = must_allocate(sizeof *parser);
    renew_handle(parser);
    return parser;
}

void json_parser_destroy(struct json_parser *parser)
{
    yajl_free(parser->yajl);
    free(parser->strings);
    free(parser);
}

const struct json *json_parse(struct json_parser *parser, const char *text, size_t size,
                              size_t *used)
{
    /* No token grows when it is decoded, and each gains one terminator. */
    if (parser->strings_capacity < 2 * size) {
        parser->strings_capacity = 4 * size;
        parser->strings = must_resize(parser->strings, parser->strings_capacity);
    }
    parser->input_size = size;
    parser->used = parser->strings_size = parser->value_count = 0;
    parser->key = "";
    parser->depth = 0;
    parser->slots[0] = &parser->root;

    yajl_status status = yajl_parse(parser->yajl, (const unsigned char *)text, size);
    if (status != yajl_status_ok || parser->used == 0)
        renew_handle(parser);
    *used = parser->used;
    return parser->used ? parser->root : NULL;
}

struct copy_space {
    struct json *values;
    char *strings;
};

static void measure(const struct json *value, size_t *value_count, size_t *string_bytes)
{
    ++*value_count;
    *string_bytes += strlen(value->key) + strlen(value->text) + 2;
    for (const struct json *child = value->child; child; child = child->next)
        measure(child, value_count, string_bytes);
}

static const char *copy_text(struct copy_space *space, const char *text)
{
    char *copy = space->strings;
    space->strings = stpcpy(copy, text) + 1;
    return copy;
}

static void copy_value(struct copy_space *space, struct json *copy, const struct json *value)
{
    copy->kind = value->kind;
    copy->key = copy_text(space, value->key);
    copy->text = copy_text(space, value->text);
    struct json **slot = &copy->child;
    for (const struct json *child = value->child; child; child = child->next) {
        *slot = space->values++;
        copy_value(space, *slot, child);
        slot = &(*slot)->next;
    }
}

struct json *json_copy(const struct json *value)
{
    if (!value)
        return NULL;
    size_t value_count = 0;
    size_t string_bytes = 0;
    measure(value, &value_count, &string_bytes);
    struct json *copy = must_allocate(value_count * sizeof *copy + string_bytes);
    copy_value(&(struct copy_space){copy + 1, (char *)(copy + value_count)}, copy, value);
    return copy;
}

const struct json *json_get(const struct json *object, const char *key)
{
    for (const struct json *member = object ? object->child : NULL; member; member = member->next) {
        if (member->key[0] == key[0] && strcmp(member->key, key) == 0)
            return member;
    }
    return NULL;
}

static const struct json *get_of_kind(const struct json *object, const char *key,
                                      enum json_kind kind)
{
    const struct json *member = json_get(object, key);
    return member && member->kind == kind ? member : NULL;
}

const struct json *json_get_object(const struct json *object, const char *key)
{
    return get_of_kind(object, key, JSON_OBJECT);
}

const struct json *json_first_item(const struct json *object, const char *key)
{
    const struct json *array = get_of_kind(object, key, JSON_ARRAY);
    return array ? array->child : NULL;
}

const char *json_text(const struct json *object, const char *key)
{
    const struct json *member = json_get(object, key);
    return member ? member->text : "";
}

bool json_flag(const struct json *object, const char *key)
{
    return get_of_kind(object, key, JSON_TRUE) != NULL;
}

double json_real(const struct json *object, const char *key)
{
    double value = strtod(json_text(object, key), NULL);
    return isfinite(value) ? value : 0;
}

int64_t json_integer(const struct json *object, const char *key, int64_t fallback)
{
    const char *text = json_text(object, key);
    if (!isdigit((unsigned char)text[text[0] == '-']))
        return fallback;
    char *end;
    int64_t value = strtoll(text, &end, text[1] == 'x' ? 16 : 10);
    if (*end) {
        /* Tools that hold numbers as doubles write 1e+06 or 4096.0. */
        double real = strtod(text, &end);
        if (*end)
            return fallback;
        value = (int64_t)fmax(-(double)largest_integer, fmin(real, (double)largest_integer));
    }
    return value > largest_integer    ? largest_integer
           : value < -largest_integer ? -largest_integer
                                      : value;
}

uint64_t json_amount(const struct json *object, const char *key)
{
    int64_t value = json_integer(object, key, 0);
    return value > 0 ? (uint64_t)value : 0;
}
