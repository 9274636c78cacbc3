/* What any command gives back: its exit code, messages and progress on stderr, and JSON. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "keeper/notice.h"

enum {
    EXIT_UNDECIDED = -1,
    EXIT_DONE,
    EXIT_SHORT,
    EXIT_USAGE,
    EXIT_FAILED
};

/* One line on stderr. */
void warn_user(const char *format, ...) PRINTF(1, 2);
#define fail(exit_code, ...) (warn_user(__VA_ARGS__), (exit_code))

/* Tells the error, and returns the exit code for its kind. */
int fail_with(int r, const Error *error);

/* On a terminal, one line that the next bar or message replaces. */
void show_bar(const char *what, uint64_t part, uint64_t whole, const char *count);
void erase_bar(void);

/* Tells each step against a short growth, and on a terminal draws the growth. */
void show_progress(const Notice *notice);

/* Takes the reference. */
void print_json(json_t *value);
