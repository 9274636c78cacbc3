/* The server that a command starts: postgres itself, or through pg_ctl or pg_autoctl, also behind env,
 * numactl or sh -c. */
#include "base/server_name.h"
#include "init/init.h"

#define SHELLS_MAX 4 /* one inside the other */

/* They run a command that is among their arguments, on this host: `docker run postgres` does not. */
static const char *const WRAPPERS[] = { "hugekeep", "env",   "numactl", "nice",    "ionice", "taskset",
                                        "chrt",     "nohup", "setpriv", "runuser", "sudo",   NULL };

/* They run the script that follows -c. */
static const char *const SHELLS[] = { "sh", "bash", "dash", "su", "runuser", NULL };

/* A program with one of these in its name may be given a data directory, and starts no server on this host.
 */
static const char *const BYSTANDERS[] = { "backup",   "backrest", "barman", "wal-g",  "pg_receive", "dump",
                                          "exporter", "initdb",   "docker", "podman", NULL };

static bool is_one_of(const char *word, const char *const *names)
{
    for (; *names; names++)
        if (text_equal(basename(word), *names))
            return true;
    return false;
}

static bool is_server(const char *word)
{
    return server_name_is(basename(word), "") || text_equal(basename(word), "pg_ctl") ||
           text_equal(basename(word), "pg_autoctl");
}

bool text_mentions_server(const char *text)
{
    FOR_EACH(name, SERVER_NAMES, ARRAY_SIZE(SERVER_NAMES))
        if (strstr(text, *name))
            return true;
    return strstr(text, "pg_ctl") || strstr(text, "pg_autoctl");
}

bool command_may_start_server(const Words *words)
{
    const char *program = words->items[0];

    if (!is_one_of(program, WRAPPERS) && !is_one_of(program, SHELLS))
        return is_server(program);
    FOR_EACH_IN(word, *words)
        if (text_mentions_server(*word))
            return true;
    return false;
}

void server_command_free(ServerCommand *command)
{
    words_free(&command->arguments);
    *command = (ServerCommand){ 0 };
}

/* The letter of a pg_ctl option that takes a value. `ret_value` is that value, if it is in the same word. */
static char pg_ctl_option(const char *word, const char **ret_value)
{
    static const struct {
        const char *name;
        char letter;
    } long_options[] = {
        { "--pgdata", 'D' }, { "--options", 'o' }, { "--log", 'l' }, { "--mode", 'm' }, { "--timeout", 't' }
    };

    if (!text_after(word, "--")) {
        const char *letter = strpbrk(word, "DelmNopPStU");
        *ret_value = letter && letter[1] ? letter + 1 : NULL;
        return letter ? *letter : '\0';
    }
    size_t length = strcspn(word, "=");
    *ret_value = word[length] ? word + length + 1 : NULL;
    FOR_EACH(option, long_options, ARRAY_SIZE(long_options))
        if (length > strlen("--") && strncmp(word, option->name, length) == 0)
            return option->letter;
    return '\0';
}

/* pg_ctl has a shell run the server, with all of its -o in a row. */
static bool read_pg_ctl(char *const *words, Words *environment, ServerCommand *ret)
{
    AUTO_FREE char *script = text_copy("postgres");
    CLEANUP(words_free) Words arguments = { 0 };
    bool starts = false;

    ret->is_beside_binary = true;
    for (char *const *word = words + 1; *word; word++) {
        const char *value = NULL;
        char letter = **word == '-' ? pg_ctl_option(*word, &value) : '\0';

        starts |= text_equal(*word, "start") || text_equal(*word, "restart");
        if (!letter)
            continue;
        if (!value && !(value = *++word))
            return false;
        if (letter == 'D') {
            words_add_format(environment, "PGDATA=%s", value);
        } else if (letter == 'p') {
            SET(ret->binary, value);
            ret->is_beside_binary = false;
        } else if (letter == 'o') {
            AUTO_FREE char *before = script;
            script = text_format("%s %s", before, value);
        }
    }
    shell_next_command(&(const char *){ script }, environment, &arguments);
    for (size_t i = 1; i < arguments.count; i++)
        words_add(&ret->arguments, arguments.items[i]);
    return starts;
}

/* Takes a -D or --pgdata at this word as PGDATA, and returns how many words that was. Many programs have a -D
 * for something else, so its value has to look like a path. */
static size_t take_directory(char *const *word, Words *environment)
{
    bool is_apart = text_equal(*word, "-D") || text_equal(*word, "--pgdata");
    const char *value = is_apart ? word[1] : text_after(*word, "--pgdata=") ?: text_after(*word, "-D");

    if (!value || (text_after(*word, "-D") && (!strchr(value, '/') || strchr(value, '='))))
        return 0;
    words_add_format(environment, "PGDATA=%s", value);
    return 1 + is_apart;
}

/* pg_auto_failover's supervisor. Its own config says which server it runs, so the binary is left open. */
static bool read_pg_autoctl(char *const *words, Words *environment, ServerCommand *ret)
{
    bool starts = false;

    while (*++words) {
        starts |= text_equal(*words, "run") || text_equal(*words, "--run");
        take_directory(words, environment);
    }
    if (starts)
        ret->binary[0] = '\0';
    return starts;
}

static bool find_server(char *const *words, Words *environment, int shells, ServerCommand *ret);

static bool find_in_script(const char *script, Words *environment, int shells, ServerCommand *ret)
{
    bool found = false;

    for (Words words = { 0 }; !found && shell_next_command(&script, environment, &words); words_free(&words))
        found = words.count && find_server(words.items, environment, shells, ret);
    return found;
}

/* The user and the group are mostly called postgres too. */
static bool names_user_next(const char *word)
{
    static const char *const options[] = {
        "-u", "-iu", "-g", "--user", "--group", "--reuid", "--regid", NULL
    };
    return is_one_of(word, options);
}

static bool is_script_option(const char *word)
{
    return text_equal(word, "--command") || (word[0] == '-' && word[1] != '-' && text_ends_with(word, "c"));
}

static bool find_server(char *const *words, Words *environment, int shells, ServerCommand *ret)
{
    const char *program = basename(words[0]);

    if (is_server(program)) {
        words_free(&ret->arguments);
        SET(ret->binary, words[0]);
        if (text_equal(program, "pg_ctl"))
            return read_pg_ctl(words, environment, ret);
        ret->is_beside_binary = false;
        if (text_equal(program, "pg_autoctl"))
            return read_pg_autoctl(words, environment, ret);
        while (*++words)
            words_add(&ret->arguments, *words);
        return true;
    }

    bool is_shell = is_one_of(program, SHELLS), is_wrapper = is_one_of(program, WRAPPERS);
    bool has_reached_command = !is_shell;
    if (!is_shell && !is_wrapper)
        return false;
    for (char *const *word = words + 1; *word; word++) {
        if (is_shell && is_script_option(*word) && word[1])
            return shells < SHELLS_MAX && find_in_script(word[1], environment, shells + 1, ret);
        if (is_assignment(*word)) {
            words_add(environment, *word);
        } else if (names_user_next(*word) && word[1]) {
            has_reached_command = is_wrapper;
            word++;
        } else if (text_equal(program, "hugekeep") && text_equal(*word, "exec")) {
            ret->is_under_library = true;
        } else if (has_reached_command && **word != '-' &&
                   (is_server(*word) || is_one_of(*word, WRAPPERS) || is_one_of(*word, SHELLS))) {
            return find_server(word, environment, shells, ret);
        } else if (has_reached_command && **word == '/' && !text_equal(program, "hugekeep")) {
            return false; /* some other program, which may well have "postgres" among its arguments */
        }
    }
    return false;
}

bool command_find_server(const Words *words, Words *environment, ServerCommand *ret)
{
    if (!words->count || !find_server(words->items, environment, 0, ret))
        return false;

    const char *preloaded = environment_get(environment, "LD_PRELOAD");
    ret->is_under_library |= preloaded && strstr(preloaded, "libhugekeep.so");
    return true;
}

/* Not so a script such as start-backup-node. */
static bool is_bystander(const char *word)
{
    if (*word == '-' || strstr(basename(word), "start"))
        return false;
    for (const char *const *part = BYSTANDERS; *part; part++)
        if (strstr(basename(word), *part))
            return true;
    return false;
}

/* The program is among the words up to the first path that is no wrapper's or shell's. */
static bool runs_unknown(char *const *words, Words *environment, int shells)
{
    bool is_in_shell = false, has_program = false, found = false;

    for (size_t taken; *words; words += MAX(taken, 1)) {
        if ((taken = take_directory(words, environment)))
            continue;
        if (is_in_shell && !has_program && is_script_option(*words) && words[1] && shells < SHELLS_MAX) {
            const char *script = words[1];
            for (Words inner = { 0 }; shell_next_command(&script, environment, &inner); words_free(&inner))
                found |= inner.count && runs_unknown(inner.items, environment, shells + 1);
            return found;
        }
        if (!has_program && is_assignment(*words))
            words_add(environment, *words);
        else if (!has_program && is_bystander(*words))
            return false;
        is_in_shell |= is_one_of(*words, SHELLS);
        has_program |= **words == '/' && !is_one_of(*words, SHELLS) && !is_one_of(*words, WRAPPERS);
    }
    return true;
}

bool command_runs_unknown(const Words *words, Words *environment)
{
    return words->count && runs_unknown(words->items, environment, 0);
}

bool command_asks(const Words *words)
{
    CLEANUP(words_free) Words all = { 0 };
    bool runs_hugekeep = false;

    /* Once more, for those inside a shell's script. */
    FOR_EACH_IN(word, *words)
        words_split(&all, *word);
    FOR_EACH_IN(word, all) {
        if (text_equal(basename(*word), "ask-for-unit"))
            return true;
        runs_hugekeep |= text_equal(basename(*word), "hugekeep");
    }
    return runs_hugekeep && words_have(&all, "ask") && words_have(&all, "--reserve");
}
