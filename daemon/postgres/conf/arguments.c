/* A postmaster's command line. getopt() is of no use here: its state is global, and it reorders. */
#include "postgres/conf/settings.h"

typedef struct {
    char letter;
    bool takes_value;
    const char *name;  /* NULL if nothing that we look at is set */
    const char *value; /* of an option that takes none */
} Option;

/* Those of 10 to 18 together. */
static const Option options[] = {
    { 'B', true, "shared_buffers", NULL },
    { 'D', true, "-D", NULL },
    { 'N', true, "max_connections", NULL },
    { 'S', true, "work_mem", NULL },
    { 'W', true, "post_auth_delay", NULL },
    { 'h', true, "listen_addresses", NULL },
    { 'k', true, "unix_socket_directories", NULL },
    { 'p', true, "port", NULL },
    { 'E', false, "log_statement", "all" },
    { 'F', false, "fsync", "false" },
    { 'O', false, "allow_system_table_mods", "true" },
    { 'P', false, "ignore_system_indexes", "true" },
    { 'e', false, "datestyle", "euro" },
    { 'i', false, "listen_addresses", "*" },
    { 'l', false, "ssl", "true" },
    { 's', false, "log_statement_stats", "true" },
    { '-', true, NULL, NULL },
    { 'c', true, NULL, NULL },
    { 'd', true, NULL, NULL },
    { 'f', true, NULL, NULL },
    { 'o', true, NULL, NULL },
    { 'r', true, NULL, NULL },
    { 't', true, NULL, NULL },
    { 'T', false, NULL, NULL },
    { 'b', false, NULL, NULL },
    { 'j', false, NULL, NULL },
    { 'n', false, NULL, NULL },
};

static const Option *option_find(char letter)
{
    FOR_EACH(option, options, ARRAY_SIZE(options))
        if (option->letter == letter)
            return option;
    return NULL;
}

static bool is_other_program(const char *argument)
{
    static const char *const modes[] = { "--single",          "--boot", "--check",
                                         "--describe-config", "--help", "--version" };

    FOR_EACH(mode, modes, ARRAY_SIZE(modes))
        if (text_equal(argument, *mode))
            return true;
    return false;
}

static int add_assignment(Settings *settings, const char *assignment, const char *place, Error *error)
{
    AUTO_FREE char *name = text_copy(assignment);
    char *equals = strchr(name, '=');

    if (!equals || equals == name)
        return error_set(error, -EINVAL, "%s: \"%.80s\" sets nothing; write -c name=value", place,
                         assignment);
    *equals = '\0';
    for (char *dash = name; (dash = strchr(dash, '-'));)
        *dash = '_';
    settings_add(settings, name, equals + 1, place);
    return 0;
}

/* One argument may hold several options: -iF, -iB1024. Returns 1 if `next` was taken as a value. */
static int read_options(Settings *settings, const char *argument, const char *next, const char *place,
                        Error *error)
{
    for (const char *letter = argument + 1; *letter; letter++) {
        const Option *option = option_find(*letter);

        if (strchr("CV?", *letter) || is_other_program(argument))
            return error_set(error, -ENOEXEC, "%s: %.80s starts no server; remove it", place, argument);
        if (!option)
            return error_set(error, -EINVAL, "%s: postgres has no option -%c; see postgres --help", place,
                             *letter);

        const char *value = option->value;
        if (option->takes_value)
            value = letter[1] ? letter + 1 : next;
        if (option->takes_value && !value)
            return error_set(error, -EINVAL, "%s: -%c lacks its value; add one after it", place, *letter);
        if (option->name)
            settings_add(settings, option->name, value, place);
        if (option->takes_value) {
            int r = strchr("c-", *letter) ? add_assignment(settings, value, place, error) : 0;
            return r < 0 ? r : !letter[1];
        }
    }
    return 0;
}

int settings_read_arguments(Settings *settings, char *const *arguments, size_t count, const char *place,
                            Error *error)
{
    bool options_ended = false;

    for (size_t i = 0; i < count; i++) {
        const char *argument = arguments[i];

        if (options_ended || argument[0] != '-' || !argument[1])
            return error_set(error, -EINVAL, "%s: \"%.80s\" is not an option; write -c name=value", place,
                             argument);
        options_ended = text_equal(argument, "--");
        if (options_ended)
            continue;
        int r = read_options(settings, argument, i + 1 < count ? arguments[i + 1] : NULL, place, error);
        if (r < 0)
            return r;
        i += r;
    }
    return 0;
}
