/* How a systemd unit is spelt: its name, its lines, their words, specifiers and variables. */
#pragma once

#include "init/environment.h"

#define UNIT_NAME_BYTES 256
#define SERVICE_SUFFIX ".service"

/* The parts of "prefix@instance.service". */
typedef struct {
    char prefix[UNIT_NAME_BYTES], instance[UNIT_NAME_BYTES];
    bool has_at; /* with no instance, it is a template */
} UnitName;

/* False for what is no service's name. */
bool unit_name_parse(const char *name, UnitName *ret);

typedef struct {
    char *rest;       /* the text, which is overwritten */
    unsigned number;  /* of the line that the last one began on */
    unsigned counted; /* lines so far */
} UnitLines;

/* The next line that is no comment, trimmed and joined with those that continue it; NULL at the end. */
char *unit_next_line(UnitLines *lines);

typedef enum {
    ESCAPES_STRICT,  /* C's, and no others */
    ESCAPES_LENIENT, /* an unknown one stays as it is */
    ESCAPES_PLAIN,   /* a backslash only protects the next byte, and a quote need not be closed */
} Escapes;

/* Appends a value's words, without their quotes. At -EINVAL, those before the bad one stay. */
int unit_split(Words *words, const char *value, Escapes escapes);

/* With %i and its kind replaced; by UNTOLD where they tell of the running system. From the heap. */
char *unit_expand_specifiers(const char *word, const char *unit);

/* Appends what one argument of a command becomes: "$NAME" any number of words, and all else one. */
void unit_expand_variables(Words *words, const char *argument, const Words *environment);
