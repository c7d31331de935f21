#include "shim/base/settings.h"

#include <stdint.h>
#include <stdio.h>
#include <string.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

enum {
    DEFAULT_SYNC_TIMEOUT = 60,
    LEVEL_UNSET = -1,
    MAX_LEVEL = 3,
    DEFAULT_RECORDER_SIZE = 4 << 20,
    MIN_RECORDER_SIZE = 64 << 10,
    MAX_RECORDER_SIZE = 1 << 30,
    MAX_SHOWN = 80
};

struct settings shim_settings;

static const char mode_names[][8] = {"fix", "check", "trace", "off"};
static const char pool_names[][8] = {"auto", "convert", "owner", "host", "grant", "legacy"};

/* Part of a string. The C library's character tests follow the program's locale, so none is used
 * on it. */
struct text {
    const char *start;
    size_t length;
};

static bool is_space(char c)
{
    return c == ' ' || (c >= '\t' && c <= '\r');
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static int lower(char c)
{
    return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

static struct text skip(struct text text, size_t count)
{
    return (struct text){text.start + count, text.length - count};
}

static struct text trim(struct text text)
{
    while (text.length > 0 && is_space(text.start[0]))
        text = skip(text, 1);
    while (text.length > 0 && is_space(text.start[text.length - 1]))
        text.length--;
    return text;
}

/* Docker's and Slurm's environment files pass quotes through. */
static struct text unquote(struct text text)
{
    bool quoted = text.length >= 2 && (text.start[0] == '"' || text.start[0] == '\'') &&
                  text.start[text.length - 1] == text.start[0];
    return quoted ? trim((struct text){text.start + 1, text.length - 2}) : text;
}

static bool is_word(struct text text, const char *word)
{
    if (strlen(word) != text.length)
        return false;
    for (size_t i = 0; i < text.length; i++) {
        if (lower(text.start[i]) != word[i])
            return false;
    }
    return true;
}

static int find_word(struct text text, const char (*words)[8], size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (is_word(text, words[i]))
            return (int)i;
    }
    return -1;
}

static bool read_switch(struct text text, bool *value)
{
    static const char words[][8] = {"0", "1", "off", "on", "false", "true", "no", "yes"};
    int index = find_word(text, words, COUNT_OF(words));
    if (index < 0)
        return false;
    *value = index % 2 == 1;
    return true;
}

/* Reads a decimal number, and leaves its unit in `text`. */
static bool read_number(struct text *text, double *value)
{
    double digits = 0;
    double scale = 1;
    bool after_point = false;
    bool any_digit = false;
    for (; text->length > 0; *text = skip(*text, 1)) {
        char c = text->start[0];
        if (c == '.' && !after_point) {
            after_point = true;
            continue;
        }
        if (!is_digit(c))
            break;
        any_digit = true;
        digits = digits * 10 + (c - '0');
        scale *= after_point ? 10 : 1;
    }
    *text = trim(*text);
    *value = digits / scale;
    return any_digit && *value < (double)SIZE_MAX;
}

static bool set_mode(struct text text, struct settings *settings)
{
    bool enabled;
    int index = find_word(text, mode_names, COUNT_OF(mode_names));
    if (index >= 0)
        settings->mode = (enum shim_mode)index;
    else if (read_switch(text, &enabled))
        settings->mode = enabled ? MODE_FIX : MODE_OFF;
    else
        return false;
    return true;
}

static bool set_sync(struct text text, struct settings *settings)
{
    settings->sync_operands = is_word(text, "operands");
    settings->sync |= settings->sync_operands;
    return settings->sync_operands || read_switch(text, &settings->sync);
}

/* For a setting of two words, of which the first is the default. */
static bool read_either(struct text text, const char *first, const char *second, bool *is_second)
{
    *is_second = is_word(text, second);
    return *is_second || is_word(text, first);
}

static bool set_scope(struct text text, struct settings *settings)
{
    return read_either(text, "xt", "all", &settings->scope_all);
}

static bool set_on_hazard(struct text text, struct settings *settings)
{
    return read_either(text, "log", "trap", &settings->trap_on_hazard);
}

static bool read_path(struct text text, char path[SETTINGS_PATH_MAX])
{
    if (text.length >= SETTINGS_PATH_MAX)
        return false;
    memcpy(path, text.start, text.length);
    path[text.length] = '\0';
    return true;
}

static bool set_suppressions(struct text text, struct settings *settings)
{
    return read_path(text, settings->suppressions);
}

static bool set_sync_timeout(struct text text, struct settings *settings)
{
    double seconds;
    if (!read_number(&text, &seconds) || (text.length > 0 && !is_word(text, "s")))
        return false;
    settings->sync_timeout = seconds;
    return true;
}

static bool set_pool(struct text text, struct settings *settings)
{
    int index = find_word(text, pool_names, COUNT_OF(pool_names));
    if (index < 0)
        return false;
    settings->pool = (enum pool_policy)index;
    return true;
}

static bool set_fast(struct text text, struct settings *settings)
{
    return read_switch(text, &settings->fast);
}

static bool read_size(struct text text, size_t *size)
{
    static const char prefixes[] = "kmgt";
    double bytes;
    if (!read_number(&text, &bytes))
        return false;
    const char *prefix = text.length > 0 ? strchr(prefixes, lower(text.start[0])) : NULL;
    if (prefix) {
        bytes *= (double)((uint64_t)1024 << (10 * (prefix - prefixes)));
        text = skip(text, 1);
    }
    bool unit_ends = text.length == 0 || is_word(text, "b") || (prefix && is_word(text, "ib"));
    if (!unit_ends || bytes >= (double)SIZE_MAX)
        return false;
    *size = (size_t)bytes;
    return true;
}

static bool set_memory_limit(struct text text, struct settings *settings)
{
    bool is_size = read_size(text, &settings->memory_limit);
    settings->has_memory_limit |= is_size;
    return is_size;
}

static bool set_cache_limit(struct text text, struct settings *settings)
{
    return read_size(text, &settings->cache_limit);
}

/* "off" would otherwise name a file. */
static bool set_recorder(struct text text, struct settings *settings)
{
    bool enabled;
    if (!read_switch(text, &enabled))
        return read_path(text, settings->recorder);
    settings->recorder[0] = '\0';
    return !enabled;
}

static bool set_recorder_size(struct text text, struct settings *settings)
{
    size_t size;
    if (!read_size(text, &size) || size > MAX_RECORDER_SIZE ||
        (size > 0 && size < MIN_RECORDER_SIZE))
        return false;
    settings->recorder_size = size;
    return true;
}

static bool set_log_level(struct text text, struct settings *settings)
{
    bool enabled;
    if (read_switch(text, &enabled))
        settings->log_level = enabled;
    else if (text.length == 1 && is_digit(text.start[0]) && text.start[0] - '0' <= MAX_LEVEL)
        settings->log_level = text.start[0] - '0';
    else
        return false;
    return true;
}

static bool set_log_destination(struct text text, struct settings *settings)
{
    if (is_word(text, "stderr"))
        text.start = "stderr";
    else if (is_word(text, "stdout"))
        text.start = "stdout";
    return read_path(text, settings->log_destination);
}

static bool set_log_filter(struct text text, struct settings *settings)
{
    return read_path(text, settings->log_filter);
}

static bool set_log_format(struct text text, struct settings *settings)
{
    static const char names[][8] = {"text", "jsonl"};
    int index = find_word(text, names, COUNT_OF(names));
    if (index < 0)
        return false;
    settings->log_format = (enum log_format)index;
    return true;
}

static const struct variable {
    const char *name;
    bool (*set)(struct text text, struct settings *settings);
    const char *accepted;
    const char *fallback;
} variables[] = {
    {"XTFIX_MODE", set_mode, "fix, check, trace, off", "fix"},
    {"XTFIX_SCOPE", set_scope, "xt, all", "xt"},
    {"XTFIX_SYNC", set_sync, "on, off, operands", "on"},
    {"XTFIX_SYNC_TIMEOUT", set_sync_timeout, "seconds, such as 60 or 0.5; 0 for no limit", "60"},
    {"XTFIX_POOL", set_pool, "auto, convert, owner, host, grant, legacy", "auto"},
    {"XTFIX_FAST", set_fast, "on, off", "off"},
    {"XTFIX_MEMORY_LIMIT", set_memory_limit, "a size, such as 512M or 1.5GiB",
     "half of the free memory"},
    {"XTFIX_CACHE_LIMIT", set_cache_limit, "a size, such as 512M or 4GiB", "256M"},
    {"XTFIX_SUPPRESSIONS", set_suppressions, "a path of under 4096 bytes", "none"},
    {"XTFIX_ON_HAZARD", set_on_hazard, "log, trap", "log"},
    {"XTFIX_LOGINFO_DBG", set_log_level, "0, 1, 2, 3", "0, or 1 in trace mode"},
    {"XTFIX_LOGDEST_DBG", set_log_destination, "stderr, stdout, or a path of under 4096 bytes",
     "stderr"},
    {"XTFIX_LOGFORMAT", set_log_format, "text, jsonl", "text"},
    {"XTFIX_LOGFILTER", set_log_filter, "functions and classes, in under 4096 bytes", "none"},
    {"XTFIX_RECORDER", set_recorder, "off, or a path of under 4096 bytes", "off"},
    {"XTFIX_RECORDER_SIZE", set_recorder_size, "0, or a size from 64K to 1G", "4M"},
};

static int shown(struct text text)
{
    return text.length < MAX_SHOWN ? (int)text.length : MAX_SHOWN;
}

static void describe_unknown(struct text name, char *message, size_t size)
{
    int used = snprintf(message, size,
                        "%.*s is not a setting and is ignored; accepted:", shown(name), name.start);
    for (size_t i = 0; i < COUNT_OF(variables) && used > 0 && (size_t)used < size; i++)
        used += snprintf(message + used, size - (size_t)used, "%s %s", i > 0 ? "," : "",
                         variables[i].name);
}

/* Returns false with a message for the user. */
static bool apply(const char *entry, struct settings *settings, char *message, size_t size)
{
    size_t name_length = strcspn(entry, "=");
    struct text name = trim((struct text){entry, name_length});
    const char *rest = entry + name_length + (entry[name_length] == '=');
    struct text value = unquote(trim((struct text){rest, strlen(rest)}));
    if (value.length == 0)
        return true;

    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        const struct variable *variable = &variables[i];
        if (strlen(variable->name) != name.length ||
            memcmp(variable->name, name.start, name.length) != 0)
            continue;
        if (variable->set(value, settings))
            return true;
        (void)snprintf(message, size, "%s=\"%.*s\" is not understood; accepted: %s (default: %s)",
                       variable->name, shown(value), value.start, variable->accepted,
                       variable->fallback);
        return false;
    }
    describe_unknown(name, message, size);
    return false;
}

void settings_parse(char *const *environment, struct settings *settings,
                    settings_complaint_fn complain, void *user)
{
    static const char prefix[] = "XTFIX_";
    *settings = (struct settings){
        .sync = true,
        .sync_timeout = DEFAULT_SYNC_TIMEOUT,
        .cache_limit = DEFAULT_CACHE_LIMIT,
        .log_level = LEVEL_UNSET,
        .log_destination = "stderr",
        .recorder_size = DEFAULT_RECORDER_SIZE,
    };
    for (; environment && *environment; environment++) {
        char message[512];
        if (strncmp(*environment, prefix, sizeof prefix - 1) == 0 &&
            !apply(*environment, settings, message, sizeof message) && complain)
            complain(message, user);
    }

    if (settings->log_level == LEVEL_UNSET)
        settings->log_level = settings->mode == MODE_TRACE;
    if (settings->mode != MODE_FIX) {
        settings->sync = settings->sync_operands = false;
        settings->fast = false;
        settings->pool = POOL_AUTO;
    }
}

const char *settings_mode_name(enum shim_mode mode)
{
    return mode_names[mode];
}

const char *settings_pool_name(enum pool_policy pool)
{
    return pool_names[pool];
}
