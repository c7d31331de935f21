#include "tracer/destination.h"

#include "tracer/site.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    PROC_PATH_MAX = 64
};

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

static bool process_file_has(int process, const char *file, int separator,
                             bool (*matches)(const char *, const char *), const char *wanted)
{
    char path[PROC_PATH_MAX];
    snprintf(path, sizeof path, "/proc/%d/%s", process, file);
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

static bool has_loaded(int process, const char *library)
{
    return process_file_has(process, "maps", '\n', mentions, library);
}

/* 0 if it cannot be told. The name before it may hold any character. */
static int parent_of(int process)
{
    char path[PROC_PATH_MAX];
    char fields[128] = "";
    snprintf(path, sizeof path, "/proc/%d/stat", process);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return 0;
    const char *name_end = read(file, fields, sizeof fields - 1) > 0 ? strrchr(fields, ')') : NULL;
    close(file);
    return name_end ? (int)strtol(name_end + strlen(") S"), NULL, 10) : 0;
}

/* Whether `link` under /proc leads to the same file for that process as for this one. */
static bool shares(int process, const char *link)
{
    char path[PROC_PATH_MAX];
    struct stat theirs;
    struct stat own;
    snprintf(path, sizeof path, "/proc/%d/%s", process, link);
    if (stat(path, &theirs) != 0)
        return false;
    snprintf(path, sizeof path, "/proc/self/%s", link);
    return stat(path, &own) == 0 && own.st_dev == theirs.st_dev && own.st_ino == theirs.st_ino;
}

/* A shell or a wrapper such as timeout has nothing to log, and does not read this output. */
static bool is_mere_launcher(int process)
{
    struct stat output;
    bool goes_to_file = fstat(STDOUT_FILENO, &output) == 0 && S_ISREG(output.st_mode);
    return (goes_to_file || shares(process, "fd/1")) && !shares(process, "exe") &&
           !has_loaded(process, "/libcuda.so");
}

bool trace_destination_is_first(const char *variable)
{
    struct trace_site own = trace_site_find(__builtin_return_address(0));
    for (int ancestor = getppid(); ancestor > 0; ancestor = parent_of(ancestor)) {
        if (!process_file_has(ancestor, "environ", '\0', sets_stdout, variable) ||
            !has_loaded(ancestor, trace_site_file(&own)))
            break;
        if (!is_mere_launcher(ancestor))
            return false;
    }
    return true;
}
