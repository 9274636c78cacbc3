/* The command line. main.c has the table of commands and options.c the table of flags; parsing and help both
 * come from them. A command runs with its caller's rights, gets a Report (fetch.h) and prints it (print.h).
 * What takes more than that is in the other folders of tool/, which know nothing of the command line. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "keeper/keeper.h"
#include "keeper/notice.h"
#include "plan/source_options.h"

typedef enum {
    FORMAT_TEXT,
    FORMAT_JSON,
    FORMAT_CMDLINE,
    FORMAT_SYSCTL,
    FORMAT_KUBERNETES,
    FORMAT_PROMETHEUS
} Format;

typedef struct Options Options;

typedef struct {
    const char *name;
    int (*run)(const Options *options); /* returns the exit code */
    const char *summary;
    const char *more_formats; /* beyond text and json, each after a '|' */
    const char *operands;     /* for the usage line; NULL if it takes none */
    int usage_exit_code;
} Command;

/* Paths are absolute. Unset is NULL or 0. */
struct Options {
    const Command *commands; /* all that there are; the last has no name */
    const Command *command;
    const char *config_file, *root;
    Places places;
    Format format;
    WhatIf what_if;
    const char *cluster;
    Amount fit;
    uint64_t memory_bytes, size_bytes, page_bytes, timeout_usec, watch_usec;
    bool reserve, daemonize, huge_text, tune, verbose;
    char **operands; /* ended by NULL */
    Words strings;   /* owns the paths */
};

/* An exit code; EXIT_UNDECIDED if the command is to run. */
int options_parse(int argc, char **argv, const Command *commands, Options *ret);
void options_free(Options *options);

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

/* The commands. Each is in the file of its name, and returns its exit code. */
int command_advise(const Options *options);
int command_plan(const Options *options);
int command_apply(const Options *options);
int command_release(const Options *options);
int command_serve(const Options *options);
int command_status(const Options *options);
int command_check(const Options *options);
int command_ask(const Options *options);
int command_convert(const Options *options);
int command_bench(const Options *options);
int command_exec(const Options *options);
