/* The command line. Parsing and help both come from the tables of commands and of flags. */
#pragma once

#include "keeper/keeper.h"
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
    uint64_t memory_bytes, fit_bytes, size_bytes, page_bytes, timeout_usec;
    bool reserve, daemonize, huge_text, tune;
    char **operands; /* ended by NULL */
    Words strings;   /* owns the paths */
};

/* An exit code; EXIT_UNDECIDED if the command is to run. */
int options_parse(int argc, char **argv, const Command *commands, Options *ret);
void options_free(Options *options);
