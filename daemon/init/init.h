/* What an init system starts, learnt from its files alone: nothing is run, and PID 1 is not asked. The daemon
 * runs before D-Bus, `--root` has no PID 1, and PID 1 does not give out environment files.
 *
 * units_list() picks the units that may start a server. For each, unit_file_read() and variables_read() give
 * its commands and their variables, and command_find_server() finds the server among them. The init scripts
 * of SUSE and Alpine count as units too. */
#pragma once

#include "base/error.h"
#include "base/user.h"
#include "init/syntax.h"
#include "plan/reason.h"

/* unit_path.c: which units there are, whether they are enabled, and which files make up each. */

#define ADMINISTRATORS_UNITS "/etc/systemd/system"

typedef struct {
    char *name;
    Words aliases;
    Words files;     /* the unit's own, then its drop-ins in the order in which they apply */
    bool is_enabled; /* some unit wants, requires or upholds it by a link, and it is not masked */
    bool is_masked;  /* then `files` are those that it would have without the mask */
} UnitFiles;

typedef LIST_OF(UnitFiles) UnitList;

/* Every .service unit that has a file. A template counts through those of its instances that have a link or
 * drop-ins, or are in `wanted`. In a child, the administrator's directories are watched. */
UnitList unit_path_list(const Words *wanted);
void unit_list_free(UnitList *list);

/* And not masked. */
bool unit_path_is_enabled(const char *name);

bool systemd_is_running(void);

/* Whether that unit has the drop-in which hugekeep installs to make a start ask first. */
bool unit_path_has_our_drop_in(const char *name);

/* unit_file.c: what a unit's file and drop-ins say under [Service], with their specifiers expanded. */

typedef struct {
    Words words; /* the program first, without its prefixes; variables are not expanded yet */
    bool expands_variables;
    char place[PATH_BYTES]; /* "file:line" */
} UnitCommand;

typedef LIST_OF(UnitCommand) UnitCommands;

/* Starts zeroed. */
typedef struct {
    UnitCommands start, start_pre;
    Words environment, unset_environment;
    Words environment_files; /* patterns; one that may be missing starts with "-" */
    char user[256], working_directory[PATH_BYTES], state_directory[PATH_BYTES];
    Words included; /* the files that `.include` names */
    bool is_oneshot, remains_after_exit;
    bool has_root_directory, has_root_image;
    Error error; /* about a line for which systemd refuses the unit */
} UnitFile;

/* Applies one file's text, which it overwrites. It follows no `.include`. */
void unit_file_apply(UnitFile *unit, const char *name, const char *path, char *text);

/* Applies all that can be read. Gives the error of the last that cannot, and its path. */
int unit_file_read(UnitFile *unit, const char *name, const Words *paths, const char **ret_unread);

void unit_file_free(UnitFile *unit);

/* Whether a server that it starts would go on running: systemd ends all that a oneshot leaves behind. */
static inline bool unit_file_lasts(const UnitFile *unit)
{
    return !unit->is_oneshot || unit->remains_after_exit;
}

/* The words that the command is run with. */
Words unit_command_expand(const UnitCommand *command, const Words *environment);

/* listing.c: picks the units that may start a server from the hundreds that a host has. */

#define UNITS_MAX 128

typedef enum {
    UNIT_PLAIN,   /* its ExecStart= runs the server */
    UNIT_SCRIPT,  /* a unit that is named postgresql*, and runs something else: only its PGDATA is known */
    UNIT_OTHER,   /* an enabled unit of any other name and program, which may point to a data directory */
    UNIT_SUSE,    /* SUSE's script, with or without a unit */
    UNIT_ALPINE,  /* Alpine's init script */
    UNIT_PATRONI, /* which may start any cluster */
} UnitKind;

/* What root has listed. The lists are quoted as for words_split(). */
typedef struct {
    UnitKind kind;
    char name[UNIT_NAME_BYTES]; /* for an init script, the file of its settings */
    char aliases[2 * UNIT_NAME_BYTES];
    char files[2 * PATH_BYTES]; /* "" for an init script */
    bool is_enabled, is_masked;
    Owner user;   /* User=; root if there is none, or no such user */
    Owner reader; /* of its files: that user, or where that is root, another that the caller chooses */
} ListedUnit;

static inline bool unit_has_files(const ListedUnit *unit)
{
    return unit->files[0];
}

typedef struct {
    size_t count; /* may be more than there is room for */
    ListedUnit items[UNITS_MAX];
} UnitListing;

/* A Child's `run`, for a zeroed UnitListing and the Words of unit_path_list(). It stays root, since a
 * drop-in may hold a secret, and be closed to anyone else. */
void units_list(void *listing, const void *wanted);

/* While a unit is active, systemd keeps a link for it here, which it makes before it runs the unit's first
 * command. */
#define ACTIVE_UNITS "/run/systemd/units"
#define ACTIVE_PATRONI_PATTERN "invocation:*patroni*" SERVICE_SUFFIX

/* How many members Patroni's active units are for. */
size_t units_count_active_patroni(void);

/* variables.c: a unit's variables, from files that may be root's secret or a user's own. */

/* Starts zeroed. */
typedef struct {
    Words environment;
    Words files;           /* all that were read or looked for */
    Reason problem;        /* with one that could not be read */
    Reason roots_distrust; /* of one that root left to the reader */
} Variables;

/* For a child that is still root, and is the reader afterwards. Root reads only the files that no one else
 * could have put there, and the reader the others. */
void variables_read(const ListedUnit *listed, const UnitFile *unit, Variables *ret);
void variables_free(Variables *variables);

/* For a file of a unit's that file_read() refused. */
Reason variables_unread(const char *path, int error);

/* command.c: the server that a command starts, also through pg_ctl, env, numactl or sh -c. */

/* Starts zeroed. */
typedef struct {
    char binary[PATH_BYTES]; /* as it is written; with `is_beside_binary`, that of pg_ctl */
    bool is_beside_binary;
    Words arguments; /* the server's own, without argv[0] */
    bool is_under_library;
} ServerCommand;

/* False if it starts none. Variables that the command sets on the way go to `environment`. */
bool command_find_server(const Words *words, Words *environment, ServerCommand *ret);
void server_command_free(ServerCommand *command);

/* Whether it may start one, whatever its variables turn out to hold. */
bool command_may_start_server(const Words *words);

/* For a command in which no server was found: false if it is known to start none, as a backup or an exporter.
 * A data directory that it is given goes to `environment`, as PGDATA. */
bool command_runs_unknown(const Words *words, Words *environment);

/* Whether a server's program is named anywhere in the text. */
bool text_mentions_server(const char *text);

/* `hugekeep ask --reserve`, or ask-for-unit. */
bool command_asks(const Words *words);

/* sysconfig.c: the starts of SUSE and Alpine, which a script puts together from a file of shell variables. */

#define SUSE_SETTINGS "/etc/sysconfig/postgresql"
#define ALPINE_SETTINGS "/etc/conf.d/postgresql"

bool sysconfig_is_suse_script(const char *program);

/* The pg_ctl command that the script runs with those variables. */
Words sysconfig_suse_command(const Words *variables);
Words sysconfig_alpine_command(const Words *variables);
