/* The table of flags, and the parsing and the help that come from it. */
#include <getopt.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/size.h"
#include "config/config.h"
#include "tool/cli/cli.h"

static const char *const FORMATS[] = { "text", "json", "cmdline", "sysctl", "kubernetes", "prometheus" };

typedef enum {
    TAKE_SWITCH,
    TAKE_TEXT,
    TAKE_PATH,
    TAKE_SIZE,
    TAKE_AMOUNT,
    TAKE_SECONDS,
    TAKE_DURATION,
    TAKE_VERSION,
    TAKE_SETTING,
    TAKE_FORMAT,
    SHOW_HELP,
    SHOW_VERSION
} Action;

typedef struct {
    const char *name;
    char letter;
    const char *argument;
    const char *commands; /* each between blanks; NULL for all */
    Action action;
    size_t offset;
    const char *help;
} Flag;

#define AT(member) offsetof(Options, member)

static const Flag FLAGS[] = {
    { "data-directory", 'D', "DIR", " plan ask ", TAKE_PATH, AT(what_if.data_directory),
      "the cluster in this directory" },
    { "postgresql-conf", 0, "FILE", " plan ", TAKE_PATH, AT(what_if.conf), "the cluster with this config" },
    { "postgres", 0, "BINARY", " plan ", TAKE_PATH, AT(what_if.binary), "ask this server binary" },
    { "set", 'c', "NAME=VALUE", " plan ", TAKE_SETTING, 0,
      "what if; alone, a cluster that does not exist yet" },
    { "fit", 0, "SIZE", " plan ", TAKE_AMOUNT, AT(fit),
      "the largest shared_buffers that fits this much, such as 8GB or 25%" },
    { "estimate", 0, NULL, " plan ", TAKE_SWITCH, AT(what_if.estimate), "run no binary" },
    { "pg-version", 0, "N", " plan ", TAKE_VERSION, 0, "as if the cluster had this major version" },
    { "memory", 0, "SIZE", " plan ", TAKE_SIZE, AT(memory_bytes), "as if the host had that much" },
    { "cluster", 0, "NAME", " plan ask release convert status check advise ", TAKE_TEXT, AT(cluster),
      "this cluster, as `status` names it, or the unit that starts it" },
    { "size", 0, "SIZE", " ask ", TAKE_SIZE, AT(size_bytes), "an allocation of this size, such as 8GB" },
    { "up-to", 0, "SIZE", " bench ", TAKE_SIZE, AT(size_bytes), "the largest working set (default: 1GB)" },
    { "verbose", 0, NULL, " bench ", TAKE_SWITCH, AT(verbose), "print every measurement" },
    { "page-size", 0, "SIZE", " ask ", TAKE_SIZE, AT(page_bytes), "on these pages (default: the kernel's)" },
    { "reserve", 0, NULL, " ask ", TAKE_SWITCH, AT(reserve), "have the daemon make it fit" },
    { "timeout", 0, "SECONDS", " ask ", TAKE_SECONDS, 0, "wait no longer than this (default: 60)" },
    { "for", 0, "DURATION", " advise ", TAKE_DURATION, AT(watch_usec),
      "count new backends for this long (default: 9s)" },
    { "daemonize", 0, NULL, " serve ", TAKE_SWITCH, AT(daemonize), "return once ready, and log to syslog" },
    { "huge-text", 0, NULL, " exec ", TAKE_SWITCH, AT(huge_text), "put the server's code on huge pages too" },
    { "tune", 0, NULL, " exec ", TAKE_SWITCH, AT(tune), "make new backends cheaper; implies --huge-text" },
    { "config", 0, "FILE", NULL, TAKE_PATH, AT(config_file), "read this file alone, not /etc/hugekeep" },
    { "runtime-dir", 0, "DIR", NULL, TAKE_PATH, AT(places.runtime_directory),
      "the socket and the lock (default: /run/hugekeep)" },
    { "state-dir", 0, "DIR", NULL, TAKE_PATH, AT(places.state_directory),
      "remembered clusters (default: /var/lib/hugekeep)" },
    { "root", 0, "DIR", NULL, TAKE_PATH, AT(root), "look at another tree; runs no binary" },
    { "format", 0, "FORMAT", NULL, TAKE_FORMAT, 0, "text|json" },
    { "json", 0, NULL, NULL, TAKE_FORMAT, 0, "the same as --format json" },
    { "help", 'h', NULL, NULL, SHOW_HELP, 0, "show this help" },
    { "version", 'V', NULL, NULL, SHOW_VERSION, 0, "show the version" },
};

#define FIRST_LONG_ONLY 256

static bool applies(const Flag *flag, const Command *command)
{
    return !flag->commands || (command && strstr(flag->commands, MESSAGE(" %s ", command->name)));
}

static void print_flag(FILE *out, const Flag *flag, const Command *command)
{
    Message letter = { "" };
    const char *more = "";

    if (flag->letter)
        letter = message_format("-%c,", flag->letter);
    if (command && flag->action == TAKE_FORMAT && flag->argument)
        more = command->more_formats;
    fprintf(out, "  %-3s %-24s %s%s\n", letter.text,
            MESSAGE("--%s %s", flag->name, flag->argument ? flag->argument : ""), flag->help, more);
}

static void print_help(FILE *out, const Options *options)
{
    const Command *command = options->command;

    if (command) {
        fprintf(out, "Usage: hugekeep %s [OPTION]...%s\n%s\n", command->name,
                command->operands ? command->operands : "", command->summary);
    } else {
        fprintf(out, "Usage: hugekeep COMMAND [OPTION]...\nGives PostgreSQL its huge pages.\n\nCommands:\n");
        for (const Command *each = options->commands; each->name; each++)
            fprintf(out, "  %-9s %s\n", each->name, each->summary);
    }
    fprintf(out, "\nOptions:\n");
    FOR_EACH(flag, FLAGS, ARRAY_SIZE(FLAGS))
        if (applies(flag, command))
            print_flag(out, flag, command);
    if (!command)
        fprintf(out, "\n`hugekeep COMMAND --help` has a command's own options.\n"
                     "Exit codes: 0 done or fits, 1 short, 2 bad usage or config, 3 any other failure.\n");
}

static const char *keep_path(Options *options, const char *path)
{
    AUTO_FREE char *directory = path[0] == '/' ? NULL : getcwd(NULL, 0);

    while (text_after(path, "./"))
        path += 2;
    words_add_format(&options->strings, "%s%s%s", directory ? directory : "", directory ? "/" : "", path);
    char *kept = options->strings.items[options->strings.count - 1];
    for (size_t length = strlen(kept); length > 1 && kept[length - 1] == '/'; length--)
        kept[length - 1] = '\0';
    return kept;
}

static int take_format(Options *options, const char *name, Error *error)
{
    Message offered = message_format("text|json%s", options->command ? options->command->more_formats : "");

    for (size_t i = 0; i < ARRAY_SIZE(FORMATS); i++)
        if (text_equal(name, FORMATS[i]) && strstr(offered.text, name)) {
            options->format = (Format)i;
            return 0;
        }
    return error_set(error, -EINVAL, "is not one of %s", offered.text);
}

static int take_value(Options *options, const Flag *flag, const char *value, Error *error)
{
    void *member = (char *)options + flag->offset;
    char *end;
    double number = strtod(value, &end);

    switch (flag->action) {
    case TAKE_TEXT:
    case TAKE_PATH:
        *(const char **)member = flag->action == TAKE_PATH ? keep_path(options, value) : value;
        if (!value[0] || strlen(*(const char **)member) >= PATH_BYTES)
            return error_set(error, -EINVAL, value[0] ? "is too long" : "is empty");
        return 0;
    case TAKE_SIZE:
        if (size_parse(value, member) < 0 || !*(uint64_t *)member)
            return error_set(error, -EINVAL,
                             "is not a size above 0; write a number and a unit, such as 512MB or 8GB");
        return 0;
    case TAKE_AMOUNT:
        if (!config_parse_amount(value, member) || !amount_bytes(*(Amount *)member, GiB(1)))
            return error_set(error, -EINVAL,
                             "is not a size above 0; write a number and a unit, such as 8GB, or a share of "
                             "RAM, such as 25%%");
        return 0;
    case TAKE_DURATION:
        if (duration_parse(value, member) < 0 || !*(uint64_t *)member || *(uint64_t *)member > SECONDS(3600))
            return error_set(
                error, -EINVAL,
                "is not a time from 1s to 1h; write a whole number and a unit, such as 30s or 5min");
        return 0;
    case TAKE_SECONDS:
        if ((*end && !text_equal(end, "s")) || !(number > 0 && number <= 86400))
            return error_set(error, -EINVAL, "is not a number of seconds above 0, such as 60");
        options->timeout_usec = (uint64_t)(number * 1e6) + 1;
        return 0;
    case TAKE_VERSION:
        if (*end || !(number >= 10 && number < 100))
            return error_set(error, -EINVAL, "is not a major version from 10 up, such as 17");
        options->what_if.version = (unsigned)number;
        return 0;
    case TAKE_SETTING:
        if (!strchr(value, '=') || value[0] == '=')
            return error_set(error, -EINVAL, "is not NAME=VALUE, such as shared_buffers=8GB");
        words_add(&options->what_if.settings, value);
        return 0;
    case TAKE_FORMAT:
        return take_format(options, flag->argument ? value : "json", error);
    default:
        *(bool *)member = true;
        return 0;
    }
}

static int usage_exit_code(const Options *options)
{
    return options->command ? options->command->usage_exit_code : EXIT_USAGE;
}

static int take_flag(Options *options, const Flag *flag, const char *value)
{
    Error error;

    if (flag->action == SHOW_HELP)
        print_help(stdout, options);
    if (flag->action == SHOW_VERSION)
        puts("hugekeep " VERSION);
    if (flag->action == SHOW_HELP || flag->action == SHOW_VERSION)
        return EXIT_DONE;
    if (options->command && !applies(flag, options->command))
        return fail(usage_exit_code(options), "--%s is not for `%s`, but for:%.*s", flag->name,
                    options->command->name, (int)strlen(flag->commands) - 1, flag->commands);
    if (take_value(options, flag, value ? value : "", &error) < 0)
        return fail(usage_exit_code(options), "%s: \"%s\" %s",
                    flag->letter ? MESSAGE("-%c", flag->letter) : MESSAGE("--%s", flag->name), value,
                    error.text);
    return EXIT_UNDECIDED;
}

/* The next flag; NULL at an operand or the end, and with `*ret_problem` set for one that is wrong. */
static const Flag *next_flag(int argc, char **argv, const char **ret_problem)
{
    struct option longs[ARRAY_SIZE(FLAGS) + 1] = { 0 };
    char letters[2 * ARRAY_SIZE(FLAGS) + 3] = "+:", *letter = letters + 2;

    for (size_t i = 0; i < ARRAY_SIZE(FLAGS); i++) {
        longs[i] = (struct option){ FLAGS[i].name, FLAGS[i].argument != NULL, NULL,
                                    FLAGS[i].letter ? FLAGS[i].letter : FIRST_LONG_ONLY + (int)i };
        if (FLAGS[i].letter)
            letter += sprintf(letter, "%c%s", FLAGS[i].letter, FLAGS[i].argument ? ":" : "");
    }
    int found = getopt_long(argc, argv, letters, longs, NULL);
    *ret_problem = NULL;
    if (found == ':')
        *ret_problem = "needs a value";
    else if (found == '?')
        *ret_problem = "is not an option";
    for (size_t i = 0; i < ARRAY_SIZE(FLAGS); i++)
        if (longs[i].val == found)
            return &FLAGS[i];
    return NULL;
}

static int take_flags(int argc, char **argv, Options *options)
{
    const char *problem = NULL;

    for (const Flag *flag; (flag = next_flag(argc, argv, &problem));) {
        int exit_code = take_flag(options, flag, optarg);
        if (exit_code != EXIT_UNDECIDED)
            return exit_code;
    }
    if (!problem)
        return EXIT_UNDECIDED;

    bool is_letter = optopt > 0 && optopt < FIRST_LONG_ONLY;
    Message help =
        options->command ? message_format("%s --help", options->command->name) : message_format("--help");
    return fail(usage_exit_code(options), "%s %s; see `hugekeep %s`",
                is_letter ? MESSAGE("-%c", optopt) : argv[optind - 1], problem, help.text);
}

/* Finds the command before any flag is taken, since flags may come before it, and what they mean depends on
 * it. */
static int find_command(int argc, char **argv, Options *options)
{
    const Command *nearest = options->commands;
    const char *problem = NULL;

    optind = 0;
    while (next_flag(argc, argv, &problem))
        continue;
    const char *name = problem ? NULL : argv[optind];
    optind = 0;
    if (!name)
        return EXIT_UNDECIDED;

    for (const Command *command = options->commands; command->name; command++)
        if (text_distance(name, command->name) < text_distance(name, nearest->name))
            nearest = command;
    if (!text_equal(name, nearest->name))
        return fail(EXIT_USAGE, "\"%s\" is not a command; did you mean %s? `hugekeep --help` lists them",
                    name, nearest->name);
    options->command = nearest;
    return EXIT_UNDECIDED;
}

static int choose_places(Options *options)
{
    Places *places = &options->places;
    const char *from_environment = getenv("HUGEKEEP_RUNTIME_DIR");

    if (options->root) {
        AUTO_FREE char *root = realpath(options->root, NULL);
        if (!root || !file_exists(PATH("%s/.", root)))
            return fail(usage_exit_code(options), "--root %s: %s", options->root, strerror(errno));
        tree_set_root(root);

        /* A cluster's paths may be given from outside the tree or from inside it. */
        const char **paths[] = { &options->what_if.data_directory, &options->what_if.conf,
                                 &options->what_if.binary };
        FOR_EACH(path, paths, ARRAY_SIZE(paths)) {
            const char *inside = **path ? text_after(**path, options->root) : NULL;
            if (inside && inside[0] == '/')
                **path = inside;
        }
    }
    places->has_own_config = options->config_file != NULL;
    if (!places->runtime_directory && from_environment && from_environment[0])
        places->runtime_directory = keep_path(options, from_environment);
    if (!places->state_directory)
        places->state_directory = places->runtime_directory ? places->runtime_directory
                                                            : keep_path(options, TREE("/var/lib/hugekeep"));
    if (!places->runtime_directory)
        places->runtime_directory = keep_path(options, TREE(RUNTIME_DIRECTORY));
    return EXIT_UNDECIDED;
}

int options_parse(int argc, char **argv, const Command *commands, Options *ret)
{
    *ret = (Options){ .commands = commands, .timeout_usec = SECONDS(60), .watch_usec = SECONDS(9) };
    opterr = 0;

    int exit_code = find_command(argc, argv, ret);
    if (exit_code == EXIT_UNDECIDED)
        exit_code = take_flags(argc, argv, ret);
    if (exit_code != EXIT_UNDECIDED)
        return exit_code;
    if (!ret->command) {
        print_help(stderr, ret);
        return EXIT_USAGE;
    }

    /* From here the command's name stands where the program's did. */
    argc -= optind;
    argv += optind;
    optind = 0;
    exit_code = take_flags(argc, argv, ret);
    if (exit_code != EXIT_UNDECIDED)
        return exit_code;
    ret->operands = argv + optind;
    if (ret->operands[0] && !ret->command->operands)
        return fail(usage_exit_code(ret), "`%s` takes no \"%s\"; see `hugekeep %s --help`",
                    ret->command->name, ret->operands[0], ret->command->name);
    return choose_places(ret);
}

void options_free(Options *options)
{
    words_free(&options->what_if.settings);
    words_free(&options->strings);
}
