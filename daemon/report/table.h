/* Output for people: aligned, safe whatever a name holds, and coloured only on a terminal. */
#pragma once

#include "report/report.h"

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

/* "-" if it is not known. */
void table_add_size(Table *table, Count bytes);
void table_add_number(Table *table, uint64_t number);

/* Prints it, after a blank line if something came before, unless it has no rows; and frees it. */
void table_print(Table *table);

/* Starts a paragraph of print_line()s, which is left out if none follows. */
void print_break(void);

/* "subject: text", or the text alone for a NULL subject. */
void print_line(const char *subject, const char *text);

typedef struct {
    char text[23];
} Bar;

/* Never looks empty or full unless it is. */
Bar bar(uint64_t part, uint64_t whole);
