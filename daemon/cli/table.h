/* Output for people: aligned, safe whatever a name holds, and coloured only on a terminal. */
#pragma once

#include <jansson.h>

#include "base/text.h"

typedef enum {
    PLAIN,
    GOOD,
    BAD,
    DIM
} Tone;

typedef struct {
    char *text;
    Tone tone;
} Cell;

typedef struct {
    const char *alignment; /* 'l' or 'r' for each column */
    Cell *cells;
    size_t count;
} Table;

/* The headings are separated by '|'. */
Table table_new(const char *alignment, const char *headings);
void table_add(Table *table, Tone tone, const char *format, ...) PRINTF(3, 4);

/* A member of a JSON object, or "-" for null. */
void table_add_size(Table *table, const json_t *object, const char *key);
void table_add_count(Table *table, const json_t *object, const char *key);

/* The cells that `plan` and `status` share. */
void table_add_name_and_state(Table *table, const json_t *cluster);
void table_add_pages(Table *table, const json_t *item);
void table_add_sizing(Table *table, const json_t *cluster);

/* Prints it, after a blank line if something came before, unless it has no rows; and frees it. */
void table_print(Table *table);

/* Starts a paragraph of print_line()s, which is left out if none follows. */
void print_break(void);

/* "subject: text", or the text alone for a NULL subject. */
void print_line(const char *subject, const char *text);

/* A line for each item of the array that has a reason. */
void print_reasons(const json_t *items);

typedef struct {
    char text[23];
} Bar;

/* Never looks empty or full unless it is. */
Bar bar(uint64_t part, uint64_t whole);
