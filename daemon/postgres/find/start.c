/* From one unit's files to the cluster that it starts, with which binary and which options. */
#include "base/server_name.h"
#include "postgres/conf/settings.h"
#include "postgres/find/steps.h"

/* Where systemd looks for a program that is named without a directory. */
static const char *const PROGRAM_DIRECTORIES[] = { "/usr/local/sbin", "/usr/local/bin", "/usr/sbin",
                                                   "/usr/bin" };

/* The unit's files, as far as they have been read. */
typedef struct {
    const ListedUnit *listed;
    Words unit_files;
    UnitFile unit;
    Variables variables;
    ServerCommand server;
    Settings options; /* of `server` */
} Reading;

static void reading_free(Reading *reading)
{
    words_free(&reading->unit_files);
    unit_file_free(&reading->unit);
    variables_free(&reading->variables);
    server_command_free(&reading->server);
    settings_free(&reading->options);
}

/* Keeps only the first problem, which is the likeliest cause of the others. */
static void note(Start *start, Reason problem)
{
    if (start->problem.id == REASON_NONE)
        start->problem = problem;
}

static Reason bad_line(const char *cause)
{
    return reason_make(REASON_CONFIG_ERROR, "Correct that line, and run `systemctl daemon-reload`.", "%s",
                       cause);
}

static Reason not_told(const Start *start, const char *cause)
{
    return reason_make(REASON_NO_SUCH_CLUSTER,
                       "In ExecStart=, give the data directory with -D, and any options as plain words, with "
                       "no variable or command. Then run `systemctl daemon-reload`.",
                       "%s: %s", start->place, cause);
}

static void read_unit(Reading *reading, Start *start)
{
    const ListedUnit *listed = reading->listed;
    const char *unread = NULL;

    if (text_equal(listed->files, UNTOLD)) {
        note(start, reason_make(REASON_UNREADABLE, "Merge some of them.", "it has too many drop-ins"));
        return;
    }
    words_split(&reading->unit_files, listed->files);
    int r = unit_file_read(&reading->unit, listed->name, &reading->unit_files, &unread);
    if (r < 0)
        note(start, variables_unread(unread, r));
    words_add_all(&reading->unit_files, &reading->unit.included);
    if (reading->unit.error.text[0])
        note(start, bad_line(reading->unit.error.text));
    FOR_EACH_IN(command, reading->unit.start_pre)
        start->asks |= command_asks(&command->words);
}

static bool find_in_unit(Reading *reading, Start *start)
{
    Words *environment = &reading->variables.environment;

    FOR_EACH_IN(command, reading->unit.start) {
        CLEANUP(words_free) Words words = unit_command_expand(command, environment);
        SET(start->place, command->place);
        if (command_find_server(&words, environment, &reading->server))
            return true;
    }
    return false;
}

static bool find_in_script(Reading *reading, Start *start)
{
    Words *environment = &reading->variables.environment;
    bool is_suse = reading->listed->kind == UNIT_SUSE;
    CLEANUP(words_free) Words words = { 0 };

    words = is_suse ? sysconfig_suse_command(environment) : sysconfig_alpine_command(environment);
    SET(start->place, is_suse ? SUSE_SETTINGS : ALPINE_SETTINGS);
    command_find_server(&words, environment, &reading->server);
    /* Both go by the cluster's version, as locate.c does. */
    reading->server.binary[0] = '\0';
    return true;
}

/* Anyone may read the status, and the error quotes a word that may be from a secret file. */
static Reason refused_options(const Reading *reading, const Start *start, const Error *error)
{
    if (!reading->variables.files.count)
        return bad_line(error->text);
    return reason_make(REASON_CONFIG_ERROR, "Correct them there, or in the file that sets their variables.",
                       "%s: postgres would refuse the options that it is given", start->place);
}

/* False if it starts no server. */
static bool find_server(Reading *reading, Start *start)
{
    const Words *arguments = &reading->server.arguments;
    UnitKind kind = reading->listed->kind;
    Error error;

    if (kind == UNIT_SCRIPT || kind == UNIT_OTHER)
        return false;
    if (!(kind == UNIT_PLAIN ? find_in_unit(reading, start) : find_in_script(reading, start)))
        return false;
    start->asks |= reading->server.is_under_library;

    int r =
        settings_read_arguments(&reading->options, arguments->items, arguments->count, start->place, &error);
    if (!words_join(start->arguments, sizeof start->arguments, arguments))
        note(start, reason_make(REASON_CONFIG_ERROR, "Move some of them to postgresql.conf.",
                                "%s: the server's options are longer than %zu bytes", start->place,
                                sizeof start->arguments));
    else if (strstr(start->arguments, UNTOLD))
        note(start,
             not_told(start,
                      "the server's options come from a variable or a command that hugekeep cannot follow"));
    else if (r < 0)
        note(start, refused_options(reading, start, &error));
    return r != -ENOEXEC;
}

static Path make_absolute(const Reading *reading, const char *path)
{
    const char *directory = reading->unit.working_directory;

    if (!path || !path[0] || path[0] == '/')
        return path_format("%s", path ? path : "");
    if (text_equal(directory, "~"))
        return path_format("%s/%s", owner_home(reading->listed->user.uid).text, path);
    return path_format("%s/%s", text_equal(directory, "/") ? "" : directory, path);
}

static Path path_in(const Reading *reading, const Settings *settings, const char *name)
{
    const Setting *setting = settings_find(settings, name);
    return make_absolute(reading, setting ? setting->value : NULL);
}

/* Locks the place, unless it is to be left alone for now. */
static bool may_touch(const Reading *reading, const char *path)
{
    if (child_must_postpone(path))
        return false;
    child_lock_place(path, reading->listed->reader.uid);
    return true;
}

/* As the server does: -D or PGDATA is where the config is, and the data too unless a setting moves it. */
static void find_cluster(const Reading *reading, Start *start)
{
    CLEANUP(settings_free) Settings files = { 0 };
    Path given = path_in(reading, &reading->options, "-D");
    Path conf = path_in(reading, &reading->options, "config_file");
    Path data = path_in(reading, &reading->options, "data_directory");

    if (!given.text[0])
        given = make_absolute(reading, environment_get(&reading->variables.environment, "PGDATA"));
    /* Something to go by, should the rest hang. */
    SET(start->data_directory, data.text[0] ? data.text : given.text);
    SET(start->conf, conf.text);

    Path directory = conf.text[0] ? path_parent(conf.text) : given;
    if (directory.text[0] && may_touch(reading, directory.text)) {
        if (!conf.text[0])
            conf = path_format("%s/postgresql.conf", tree_canonical(given.text).text);
        if (settings_read_file(&files, conf.text, NULL) != -ENOENT)
            SET(start->conf, conf.text);
        if (!data.text[0] && settings_find(&files, "data_directory"))
            SET(start->data_directory, path_in(reading, &files, "data_directory").text);
    }
    if (start->data_directory[0] && may_touch(reading, start->data_directory))
        SET(start->data_directory, tree_canonical(start->data_directory).text);
}

/* The first that is there, or else a path that is not. */
static Path server_beside(const char *pg_ctl)
{
    Path server = { "" };

    FOR_EACH(name, SERVER_NAMES, ARRAY_SIZE(SERVER_NAMES)) {
        server = path_format("%s/%s", path_parent(pg_ctl).text, *name);
        if (file_exists(TREE(server.text)))
            break;
    }
    return server;
}

/* Where it is not found, locate.c looks for one. */
static void find_binary(const Reading *reading, Start *start)
{
    const char *name = reading->server.binary;
    Path program = strchr(name, '/') ? make_absolute(reading, name) : (Path){ "" };

    /* A wrapper goes by the PATH that it is given. */
    if (!name[0] || (!program.text[0] && environment_get(&reading->variables.environment, "PATH")))
        return;
    FOR_EACH(directory, PROGRAM_DIRECTORIES, ARRAY_SIZE(PROGRAM_DIRECTORIES))
        if (!program.text[0] && file_exists(TREE(PATH("%s/%s", *directory, name))))
            program = path_format("%s/%s", *directory, name);
    if (!program.text[0] || !may_touch(reading, program.text))
        return;

    /* pg_ctl looks beside its real file. A link that others could have made is not to choose the binary. */
    if (reading->server.is_beside_binary && (*tree_root() || trust_check(program.text).id == REASON_NONE))
        program = tree_canonical(program.text);
    if (reading->server.is_beside_binary)
        program = server_beside(program.text);
    if (file_exists(TREE(program.text)))
        SET(start->binary, program.text);
}

/* Rule 10, for the user that this child is now. Nothing is run of another tree, or for another user. */
static void check_trust(const Reading *reading, const Words *paths, Start *start)
{
    if (*tree_root() || (geteuid() != 0 && geteuid() != reading->listed->reader.uid))
        return;
    FOR_EACH_IN(path, *paths)
        if (start->distrust.id == REASON_NONE)
            start->distrust = trust_check(*path);
}

/* For a unit in which no server was found. One that runs `pg_ctl reload` has a `server.binary` all the same.
 */
static bool runs_unknown_program(Reading *reading, Start *start)
{
    Words *environment = &reading->variables.environment;
    bool found = reading->listed->kind == UNIT_SCRIPT && !reading->unit.start.count;

    FOR_EACH_IN(command, reading->unit.start) {
        CLEANUP(words_free) Words words = unit_command_expand(command, environment);
        SET(start->place, command->place);
        found |= command_runs_unknown(&words, environment);
    }
    return found && !reading->server.binary[0] && unit_file_lasts(&reading->unit);
}

/* Without User=, a directory that is closed to this child may be the cluster of some other user. */
static bool may_hold_cluster(const Reading *reading, const char *directory)
{
    if (!directory[0])
        return false;
    if (strstr(directory, UNTOLD) || !may_touch(reading, directory))
        return true;
    return file_exists(TREE(PATH("%s/PG_VERSION", directory))) ||
           (errno == EACCES && !reading->listed->user.uid);
}

/* An unknown program may start the cluster that it is pointed to. But most are other software, so where no
 * cluster is there, the unit does not count and what is wrong with it is not told. */
static bool guess_cluster(Reading *reading, Start *start)
{
    start->is_guess = true;
    start->problem = (Reason){ 0 };
    if (!reading->listed->is_enabled || reading->unit.has_root_directory || reading->unit.has_root_image ||
        !runs_unknown_program(reading, start))
        return false;
    find_cluster(reading, start);
    return may_hold_cluster(reading, start->data_directory);
}

/* False if it starts none. */
static bool find_start(Reading *reading, Start *start)
{
    UnitKind kind = reading->listed->kind;
    bool has_server = find_server(reading, start);

    /* What could not be read may be what names the server. */
    if (!has_server && kind == UNIT_PLAIN && start->problem.id != REASON_NONE)
        return !reading->server.binary[0];
    if (!has_server && kind != UNIT_SCRIPT)
        return guess_cluster(reading, start);
    if (!has_server && !runs_unknown_program(reading, start))
        return false;
    if (reading->unit.has_root_directory || reading->unit.has_root_image)
        note(start, reason_make(
                        REASON_NO_SUCH_CLUSTER, "Start its server through `hugekeep exec`.",
                        "it has RootDirectory= or RootImage=, so its paths do not lead to the host's files"));
    else
        find_cluster(reading, start);
    return true;
}

void start_read(void *result, const void *argument)
{
    CLEANUP(reading_free) Reading reading = { .listed = argument };
    Start *start = result;

    read_unit(&reading, start);
    /* Without User=, the cluster may turn out to be anyone's, so only root's files count as its own. */
    bool has_user = reading.listed->user.uid != 0;
    if (!has_user)
        check_trust(&reading, &reading.unit_files, start);
    variables_read(reading.listed, &reading.unit, &reading.variables);
    if (!has_user && start->distrust.id == REASON_NONE)
        start->distrust = reading.variables.roots_distrust;
    note(start, reading.variables.problem);
    start->is_no_server = !find_start(&reading, start);
    if (start->is_no_server)
        return;
    if (strstr(start->data_directory, UNTOLD)) {
        start->data_directory[0] = '\0';
        start->is_guess |= reading.listed->kind == UNIT_SCRIPT;
        note(start,
             not_told(start,
                      "its data directory comes from a variable or a command that hugekeep cannot follow"));
    }
    if (!start->data_directory[0])
        note(start, not_told(start, "neither -D nor PGDATA names a data directory"));
    SET(start->library_path, environment_get(&reading.variables.environment, "LD_LIBRARY_PATH"));
    find_binary(&reading, start);
    check_trust(&reading, &reading.unit_files, start);
    check_trust(&reading, &reading.variables.files, start);
}

void start_sanitize(Start *start, int error)
{
    SANITIZE_TEXT(start->data_directory);
    SANITIZE_TEXT(start->conf);
    SANITIZE_TEXT(start->binary);
    SANITIZE_TEXT(start->arguments);
    SANITIZE_TEXT(start->place);
    SANITIZE_TEXT(start->library_path);
    SANITIZE_TEXT(start->distrust.cause);
    SANITIZE_TEXT(start->distrust.remedy);
    SANITIZE_TEXT(start->problem.cause);
    SANITIZE_TEXT(start->problem.remedy);
    sanitize_bool(&start->is_no_server);
    sanitize_bool(&start->is_guess);
    sanitize_bool(&start->asks);
    if (start->distrust.id != REASON_NONE)
        start->distrust.id = REASON_UNTRUSTED;
    if (start->data_directory[0] != '/')
        start->data_directory[0] = '\0';

    if (error == -ETIME)
        start->problem = reason_make(REASON_NO_ANSWER, "Repair or unmount the file system that they are on.",
                                     "the files that it names gave no answer in time");
    else if (error < 0 || (unsigned)start->problem.id >= REASON_COUNT)
        start->problem = reason_make(REASON_UNREADABLE, "Give its cluster a [cluster] section.",
                                     "its files could not be read");
    /* A cluster's binary and config are remembered, and a later look would trust them. So take neither from
     * files that are in doubt. */
    if (start->problem.id != REASON_NONE || start->distrust.id != REASON_NONE)
        start->binary[0] = start->conf[0] = '\0';
}
