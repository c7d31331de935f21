#include "tracer/destination.h"

#include "tracer/site.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* `name` is what follows "%q{". Returns the closing brace, or NULL. */
static const char *add_variable(struct trace_text *path, const char *name)
{
    char terminated[NAME_MAX + 1];
    size_t length = strcspn(name, "}");
    if (length == 0 || length >= sizeof terminated || name[length] != '}')
        return NULL;
    memcpy(terminated, name, length);
    terminated[length] = '\0';
    const char *value = getenv(terminated);
    trace_text_add(path, value ? value : "");
    return name + length;
}

/* `code` is what follows a percent sign. Returns the sequence's last character, or NULL. */
static const char *add_sequence(struct trace_text *path, const char *code)
{
    char host[HOST_NAME_MAX + 1] = "";
    switch (*code) {
    case '%':
        trace_text_add(path, "%");
        return code;
    case 'p':
        trace_text_add_int(path, getpid());
        return code;
    case 'h':
        gethostname(host, sizeof host - 1);
        trace_text_add(path, host);
        return code;
    case 'q':
        return code[1] == '{' ? add_variable(path, code + 2) : NULL;
    default:
        return NULL;
    }
}

bool trace_destination_expand(struct trace_text *path, const char *pattern)
{
    for (const char *at = pattern; *at; at++) {
        if (*at == '%')
            at = add_sequence(path, at + 1);
        else
            trace_text_add_bytes(path, at, 1);
        if (!at)
            return false;
    }
    return true;
}

static bool sets_stdout(const char *entry, const char *variable)
{
    size_t length = strlen(variable);
    if (strncmp(entry, variable, length) != 0 || entry[length] != '=')
        return false;
    const char *value = entry + length + 1;
    value += strspn(value, " \t");
    size_t word = strcspn(value, " \t");
    return word == strlen("stdout") && strncasecmp(value, "stdout", word) == 0;
}

static bool mentions(const char *entry, const char *name)
{
    return strstr(entry, name) != NULL;
}

static bool parent_file_has(const char *file, int separator,
                            bool (*matches)(const char *, const char *), const char *wanted)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", (int)getppid(), file);
    FILE *stream = fopen(path, "re");
    if (!stream)
        return false;
    char *entry = NULL;
    size_t capacity = 0;
    bool found = false;
    while (!found && getdelim(&entry, &capacity, separator, stream) > 0)
        found = matches(entry, wanted);
    free(entry);
    fclose(stream);
    return found;
}

bool trace_destination_parent_has_stdout(const char *variable)
{
    struct trace_site own = trace_site_find(__builtin_return_address(0));
    return parent_file_has("environ", '\0', sets_stdout, variable) &&
           parent_file_has("maps", '\n', mentions, trace_site_file(&own));
}
