#include "cli/trace/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/common/map.h"
#include "cli/common/message.h"
#include "cli/trace/lines.h"
#include "cli/trace/refusal.h"

#define RECORD_START "{\"v\":"

struct source {
    struct reader *reader;
    struct json_parser *parser;
    const char *name;
    struct lines lines;
    uint64_t records;
    size_t first_damaged_line;
    bool damage_is_inside;   /* a record follows it, so it is not just a cut end */
    const char *resemblance; /* what its first telling line looked like */
};

/* The program may print JSON too, so it takes all of these to make a record. */
static bool take_record(struct source *source, const struct json *fields)
{
    struct record record = {fields, json_text(fields, "type"), json_integer(fields, "pid", -1)};
    int64_t version = json_integer(fields, "v", 0);
    if (version < TRACE_VERSION || !*record.type || record.pid < 0)
        return false;
    if (version > TRACE_VERSION)
        message_die("%s: line %zu is in trace format %" PRId64 ", and xtfix " XTFIX_VERSION
                    " reads format %d; use the xtfix that came with the library, or a newer one",
                    source->name, source->lines.number, version, TRACE_VERSION);
    source->records++;
    source->reader->on_record(&record, source->reader->user);
    return true;
}

/* Empties the list if it is plainly whole, and returns the line's new size. No string can hold the
 * opening, since its quotes would be escaped. */
static size_t drop_operands(char *line, size_t size)
{
    static const char opening[] = "\"operands\":[{";
    char *start = strstr(line, opening);
    if (!start)
        return size;
    start += strlen(opening) - 1;
    char *end = start + strcspn(start, "[]");
    if (end[0] != ']' || end[-1] != '}')
        return size;
    memmove(start, end, (size_t)(line + size - end) + 1);
    return size - (size_t)(end - start);
}

/* A record may follow a launcher's prefix, output that lacked its newline, or a cut record. */
static bool read_line(struct source *source, const char *line, size_t size)
{
    const char *end = line + size;
    bool found = false;
    const char *next = memchr(line, '{', size);
    while (next) {
        size_t used;
        const struct json *fields = json_parse(source->parser, next, (size_t)(end - next), &used);
        bool taken = fields && take_record(source, fields);
        found |= taken;
        next += taken ? used : 1;
        next = memmem(next, (size_t)(end - next), RECORD_START, strlen(RECORD_START));
    }
    return found;
}

static void read_lines(struct source *source)
{
    char head[REFUSAL_HEAD_SIZE];
    size_t size = lines_peek(&source->lines, head, sizeof head);
    const char *encoding = refusal_by_first_bytes(head, size);
    if (encoding)
        message_die("%s %s", source->name, encoding);

    for (char *line; (line = lines_next(&source->lines, &size));) {
        if (source->reader->may_drop_operands)
            size = drop_operands(line, size);
        if (read_line(source, line, size)) {
            source->damage_is_inside = source->first_damaged_line > 0;
            continue;
        }
        if (!source->first_damaged_line && strstr(line, RECORD_START) && strstr(line, "\"pid\":"))
            source->first_damaged_line = source->lines.number;
        source->reader->skipped_lines++;
        if (source->records == 0 && !source->resemblance)
            source->resemblance = refusal_by_line(line);
    }
}

static void judge(const struct source *source)
{
    const struct lines *lines = &source->lines;
    if (lines->error == EMSGSIZE)
        message_die("%s: line %zu is longer than the limit of %d MiB, so it is no record; if the "
                    "rest is a trace, pass it through grep -a '" RECORD_START "'",
                    source->name, lines->number + 1, LINE_LIMIT_MIB);
    if (lines->error == EISDIR)
        message_die("%s is a folder; name the traces in it, as in %s/*", source->name,
                    source->name);
    if (lines->error)
        message_die("%s: %s", source->name, strerror(lines->error));
    if (source->damage_is_inside)
        message_warn("%s: line %zu is a damaged record; it and any others like it are skipped",
                     source->name, source->first_damaged_line);
    if (source->records > 0 || source->reader->accepts_no_records)
        return;
    if (lines->number == 0)
        message_warn("%s is empty", source->name);
    else
        message_die("%s %s", source->name,
                    source->resemblance ? source->resemblance
                                        : "is not an xtfix trace: no line of it is a record");
}

/* Patterns that overlap would count a trace twice. */
static bool was_read_before(struct map *seen, int descriptor)
{
    struct stat status;
    if (fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode))
        return false;
    uint64_t identity[] = {status.st_dev, status.st_ino};
    bool added;
    map_obtain(seen, MAP_KEY(identity), 0, &added);
    return !added;
}

static void read_file(struct source *source, int descriptor)
{
    lines_open(&source->lines, descriptor);
    read_lines(source);
    judge(source);
    lines_close(&source->lines);
    source->reader->files++;
    source->reader->records += source->records;
}

void reader_read(struct reader *reader, char *const *paths, size_t count)
{
    struct json_parser *parser = json_parser_create();
    struct map seen = {0};
    for (size_t i = 0; i < count; i++) {
        bool is_input = strcmp(paths[i], "-") == 0;
        struct source source = {reader, parser, .name = is_input ? "standard input" : paths[i]};
        int descriptor = is_input ? dup(STDIN_FILENO) : open(paths[i], O_RDONLY);
        if (descriptor < 0)
            message_die("%s: %s", source.name, strerror(errno));
        if (was_read_before(&seen, descriptor))
            message_warn("%s is named twice, and read once", source.name);
        else
            read_file(&source, descriptor);
        close(descriptor);
    }
    map_clear(&seen, NULL);
    json_parser_destroy(parser);
    if (reader->records == 0 && !reader->accepts_no_records)
        message_die("there is no trace to read; record one with "
                    "xtfix run --log-level 1 --log-format jsonl --log-dest FILE");
}
