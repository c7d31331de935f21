/* From an instruction of a CPython code object to its frame. */
#ifndef XTFIX_TRACER_STACK_PYTHON_CODE_H
#define XTFIX_TRACER_STACK_PYTHON_CODE_H

#include "tracer/stack/key_cache.h"
#include "tracer/stack/python_layout.h"

/* 0 before Python 3.12, and once the interpreter has run out of versions. */
static inline uint64_t python_code_version(const struct python_layout *layout, const void *code)
{
    return layout->version ? PYTHON_FIELD(uint32_t, code, layout->version) : 0;
}

/* Hashes the file, the function and the length of the table of lines. */
uint64_t python_code_hash_names(const struct python_layout *layout, const void *code);

/* A freed code object's address is reused, as are those of its parts, so addresses alone do not
 * identify it. With its version they do. With none, its names identify code that nobody edits. */
static inline uint64_t python_code_key(const struct python_layout *layout, const void *code,
                                       long offset)
{
    uint64_t version = python_code_version(layout, code);
    uintptr_t file = PYTHON_FIELD(uintptr_t, code, layout->file);
    uintptr_t lines = PYTHON_FIELD(uintptr_t, code, layout->line_table);
    uint64_t identity = version ? key_mix((uintptr_t)code ^ version << 32, file ^ lines << 24)
                                : python_code_hash_names(layout, code);
    uint64_t first_line = PYTHON_FIELD(uint32_t, code, layout->first_line);
    return key_mix(identity, first_line << 32 | (uint32_t)offset);
}

/* From that key, one that holds for code that is edited and loaded again too. */
uint64_t python_code_exact_key(const struct python_layout *layout, const void *code, uint64_t key);

/* NULL when there is no room for another frame. */
const struct script_frame *python_code_frame(const struct python_layout *layout, const void *code,
                                             int line);

#endif
