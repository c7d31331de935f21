#include "cli/trace/refusal.h"

#include <string.h>

#include "cli/common/message.h"

#define COMPRESSED(format, tool)                                                                   \
    "is compressed with " format "; pipe it in: " tool " FILE | xtfix report -"
#define ENCODED(encoding)                                                                          \
    "is " encoding " text, and a trace is UTF-8 (PowerShell's > does this); convert it: "          \
    "iconv -f " encoding " -t UTF-8 FILE | xtfix report -"
#define TEXT_FORMAT                                                                                \
    "is a trace in the text format, which is for people; record it again with "                    \
    "--log-format jsonl, or XTFIX_LOGFORMAT=jsonl"

const char *refusal_by_first_bytes(const char *head, size_t size)
{
#define MAGIC(bytes) bytes, sizeof(bytes) - 1
    static const struct {
        const char *bytes;
        size_t size;
        const char *answer;
    } signatures[] = {
        {MAGIC("\x1f\x8b"), COMPRESSED("gzip", "zcat")},
        {MAGIC("\x28\xb5\x2f\xfd"), COMPRESSED("zstd", "zstdcat")},
        {MAGIC("\xfd\x37zXZ"), COMPRESSED("xz", "xzcat")},
        {MAGIC("BZh91AY&"), COMPRESSED("bzip2", "bzcat")},
        {MAGIC("PK\x03\x04"), COMPRESSED("zip", "unzip -p")},
        {MAGIC("\xff\xfe\0\0"), ENCODED("UTF-32")},
        {MAGIC("\0\0\xfe\xff"), ENCODED("UTF-32")},
        {MAGIC("\xff\xfe"), ENCODED("UTF-16")},
        {MAGIC("\xfe\xff"), ENCODED("UTF-16")},
        {MAGIC("{\0\"\0"), ENCODED("UTF-16LE")},
        {MAGIC("\0{\0\""), ENCODED("UTF-16BE")},
        {MAGIC("\177ELF"), "is a program, not a trace; record one with xtfix run --log-level 1 "
                           "--log-format jsonl --log-dest FILE -- PROGRAM"},
    };
#undef MAGIC
    for (size_t i = 0; i < COUNT_OF(signatures); i++) {
        if (size >= signatures[i].size &&
            memcmp(head, signatures[i].bytes, signatures[i].size) == 0)
            return signatures[i].answer;
    }
    return NULL;
}

const char *refusal_by_line(const char *line)
{
    static const struct {
        const char *mark;
        const char *answer;
    } marks[] = {
        {"I! xtfix", TEXT_FORMAT},
        {"W! xtfix", TEXT_FORMAT},
        {"E! xtfix", TEXT_FORMAT},
        {"xtfix: warning: ", TEXT_FORMAT},
        {"I! cuBLAS", "is cuBLAS's own log, not an xtfix trace; record one with "
                      "XTFIX_LOGINFO_DBG=1 XTFIX_LOGFORMAT=jsonl"},
        {"\"traceEvents\"", "is a timeline, not a trace; open it in Perfetto"},
        {"\"report_version\"", "is a report, not a trace"},
        {"{\"v\":1,", "holds no whole record: it was cut short, or its lines were wrapped"},
        {"\"v\": 1,", "has its records spread over several lines; join them: "
                      "jq -c '.. | select(.v? and .pid?)' FILE | xtfix report -"},
    };
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        if (strstr(line, marks[i].mark))
            return marks[i].answer;
    }
    return NULL;
}
