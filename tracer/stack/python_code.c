#include "tracer/stack/python_code.h"

#include "tracer/stack/script_frames.h"

#include <ctype.h>
#include <limits.h>

enum {
    MAX_FUNCTION_NAME = 256,
    MAX_UTF8_BYTES = 4,
    STATE_COMPACT = 1 << 5,
    STATE_ASCII = 1 << 6,
};

struct string {
    const void *data;
    size_t length;
    size_t width; /* of a character: 1, 2 or 4 bytes */
};

static struct string string_at(const struct python_layout *layout, const void *code, int offset)
{
    const char *object = PYTHON_FIELD(const char *, code, offset);
    unsigned state = PYTHON_FIELD(uint8_t, object, PYTHON_STRING_STATE);
    struct string string = {.length = PYTHON_FIELD(size_t, object, PYTHON_OBJECT_LENGTH),
                            .width = state >> 2 & 7};
    if (state & STATE_COMPACT)
        string.data = object + (state & STATE_ASCII ? layout->ascii_size : layout->compact_size);
    else
        string.data = PYTHON_FIELD(const void *, object, layout->compact_size);
    if (!string.data)
        string.length = 0;
    return string;
}

uint64_t python_code_hash_names(const struct python_layout *layout, const void *code)
{
    struct string file = string_at(layout, code, layout->file);
    struct string name = string_at(layout, code, layout->name);
    const char *lines = PYTHON_FIELD(const char *, code, layout->line_table);
    uint64_t key = key_add_bytes(PYTHON_FIELD(size_t, lines, PYTHON_OBJECT_LENGTH), file.data,
                                 file.length * file.width);
    return key_add_bytes(key, name.data, name.length * name.width);
}

uint64_t python_code_exact_key(const struct python_layout *layout, const void *code, uint64_t key)
{
    if (python_code_version(layout, code))
        return key;
    const char *lines = PYTHON_FIELD(const char *, code, layout->line_table);
    return key_add_bytes(key, lines + PYTHON_BYTES_DATA,
                         PYTHON_FIELD(size_t, lines, PYTHON_OBJECT_LENGTH));
}

static uint32_t character_at(struct string string, size_t index)
{
    if (string.width == 1)
        return ((const uint8_t *)string.data)[index];
    if (string.width == 2)
        return ((const uint16_t *)string.data)[index];
    return ((const uint32_t *)string.data)[index];
}

static char *put_utf8(char *at, uint32_t character)
{
    /* Python keeps each byte of a file's name that it could not decode as one of these. */
    bool is_raw_byte = character >= 0xdc80 && character <= 0xdcff;
    if (character < 0x80 || is_raw_byte) {
        *at++ = (char)(character & 0xff);
        return at;
    }
    static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
    int more = character < 0x800 ? 1 : character < 0x10000 ? 2 : 3;
    *at++ = (char)(leads[more] | character >> 6 * more);
    while (more-- > 0)
        *at++ = (char)(0x80 | (character >> 6 * more & 0x3f));
    return at;
}

static void encode(struct string string, char *text, size_t size)
{
    const char *full = text + size - MAX_UTF8_BYTES;
    for (size_t i = 0; i < string.length && text < full; i++)
        text = put_utf8(text, character_at(string, i));
    *text = '\0';
}

/* Such as /usr/lib/python3.12/, /usr/lib64/python3.9/ and lib/python312.zip/. */
static bool is_in_standard_library(const char *file)
{
    for (const char *at = file; (at = strstr(at, "/lib")); at++) {
        const char *folder = at + strlen("/lib");
        folder += strncmp(folder, "64", 2) == 0 ? 2 : 0;
        if (strncmp(folder, "/python3", strlen("/python3")) != 0)
            continue;
        const char *minor = folder + strlen("/python3");
        if (isdigit((unsigned char)minor[*minor == '.']))
            return true;
    }
    return false;
}

static bool is_installed(const char *file)
{
    /* The last two are code that PyTorch generates. */
    static const char marks[][16] = {"/site-packages/", "/dist-packages/", "<frozen ",
                                     "<eval_with_key>", "/torchinductor_"};
    for (size_t i = 0; i < sizeof marks / sizeof *marks; i++) {
        if (strstr(file, marks[i]))
            return true;
    }
    return is_in_standard_library(file);
}

const struct script_frame *python_code_frame(const struct python_layout *layout, const void *code,
                                             int line)
{
    char file[PATH_MAX], function[MAX_FUNCTION_NAME];
    encode(string_at(layout, code, layout->file), file, sizeof file);
    encode(string_at(layout, code, layout->name), function, sizeof function);
    struct script_frame frame = {script_python, file, function, line, is_installed(file)};
    return file[0] == '<' ? script_frame_keep(&frame) : script_frame_keep_under(".", &frame);
}
