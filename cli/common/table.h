/* A table that is filled once, cell by cell, and written as aligned text or as JSON. */
#ifndef XTFIX_CLI_TABLE_H
#define XTFIX_CLI_TABLE_H

#include <stddef.h>
#include <stdint.h>

enum column_unit {
    UNIT_TEXT,
    UNIT_NUMBER,
    UNIT_BYTES,
    UNIT_NANOSECONDS,
};

struct column {
    const char *key;   /* in JSON; NULL leaves it out there */
    const char *title; /* in text; NULL leaves it out there */
    enum column_unit unit;
};

struct table {
    const struct column *columns;
    size_t column_count;
    struct cell *cells;
    size_t cell_count;
    size_t capacity;
};

#define TABLE_OF(column_array)                                                                     \
    ((struct table){.columns = (column_array),                                                     \
                    .column_count = sizeof(column_array) / sizeof(struct column)})

/* "" and a negative index make an empty cell: a dash, or null. */
void table_text(struct table *table, const char *text);
void table_index(struct table *table, int64_t index);
void table_amount(struct table *table, uint64_t amount);
/* A value that is not finite makes an empty cell. */
void table_real(struct table *table, double value);

/* Each of these frees the table. Text leaves out a table with no rows, columns that are empty
 * throughout, and the rows after `max_rows`, unless that is 0. */
void table_print(struct table *table, const char *heading, size_t max_rows);
void table_emit(struct table *table, const char *key);

#endif
