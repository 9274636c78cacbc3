/* The command line, and what its commands share. */
#pragma once

#include "keeper/keeper.h"

enum {
    EXIT_UNDECIDED = -1,
    EXIT_DONE,
    EXIT_SHORT,
    EXIT_USAGE,
    EXIT_FAILED
};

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
    const Command *command;
    const char *config_file, *root;
    Places places;
    Format format;
    Focus focus;
    const char *cluster;
    uint64_t size_bytes, page_bytes, timeout_usec;
    bool reserve, daemonize, huge_text;
    char **operands; /* ended by NULL */
    Words strings;   /* owns the paths */
};

/* EXIT_UNDECIDED if the command is to run. */
int options_parse(int argc, char **argv, Options *ret);
void options_free(Options *options);

int command_plan(const Options *options);
int command_apply(const Options *options);
int command_release(const Options *options);
int command_serve(const Options *options);
int command_status(const Options *options);
int command_check(const Options *options);
int command_ask(const Options *options);
int command_bench(const Options *options);
int command_exec(const Options *options);

/* common.c */

/* One line on stderr. */
void warn_user(const char *format, ...) PRINTF(1, 2);
#define fail(exit_code, ...) (warn_user(__VA_ARGS__), (exit_code))

/* Tells the error, and returns the exit code for its kind. */
int fail_with(int r, const Error *error);

/* Shows a growth's progress on a terminal, and lets Ctrl-C end it cleanly. */
Keeper keeper_for(const Options *options, const Config *config);
void keeper_attend(Keeper *keeper);

/* For commands that must work with a broken config: the last good one, else the defaults. `ret_problem` is
 * empty if the config is good. */
void config_load_leniently(const Options *options, Config *ret, Error *ret_problem);

/* From the daemon; without one, or if it does not answer, as far as this process can see. */
int status_fetch(const Options *options, json_t **ret, Error *error);

/* The same, with `config_error` also for a broken file that the daemon has not read yet. */
int status_fetch_for_monitor(const Options *options, json_t **ret, Error *error);

/* The outcome of plan, apply or release in the chosen format; returns the exit code. */
int report_print(const Options *options, const json_t *report, bool is_done);

/* One file a format. */
void plan_print_text(const json_t *report, bool is_done);
void plan_print_cmdline(const json_t *report);
void plan_print_sysctl(const json_t *report);
int plan_print_kubernetes(const json_t *report); /* returns the exit code */
void status_print_text(const json_t *status);
void status_print_prometheus(const Options *options, const json_t *status);
void json_print(const json_t *value);
