/* What a unit's file and drop-ins say under [Service]. */
#include "init/init.h"

typedef struct {
    const char *unit, *path;
    unsigned number;
    const char *key, *value;
} Line;

static void commands_free(UnitCommands *commands)
{
    FOR_EACH_IN(command, *commands)
        words_free(&command->words);
    free(commands->items);
    *commands = (UnitCommands){ 0 };
}

void unit_file_free(UnitFile *unit)
{
    commands_free(&unit->start);
    commands_free(&unit->start_pre);
    words_free(&unit->environment);
    words_free(&unit->unset_environment);
    words_free(&unit->environment_files);
    words_free(&unit->included);
}

static void add_expanded(Words *words, const char *word, const Line *line)
{
    AUTO_FREE char *expanded = unit_expand_specifiers(word, line->unit);
    words_add(words, expanded);
}

static void add_command(UnitCommands *commands, char *const *words, size_t count, const Line *line)
{
    size_t prefixes = strspn(words[0], "@-:+!");
    UnitCommand *command = ADD_TO(*commands);

    command->expands_variables = !memchr(words[0], ':', prefixes);
    PRINT(command->place, "%s:%u", line->path, line->number);
    add_expanded(&command->words, words[0] + prefixes, line);
    /* After "@", the second word is only what the process is called. */
    for (size_t i = memchr(words[0], '@', prefixes) ? 2 : 1; i < count; i++)
        add_expanded(&command->words, text_equal(words[i], "\\;") ? ";" : words[i], line);
}

static void take_commands(UnitCommands *commands, const Line *line, Error *error)
{
    CLEANUP(words_free) Words words = { 0 };

    if (!line->value[0])
        commands_free(commands);
    if (unit_split(&words, line->value, ESCAPES_LENIENT) < 0) {
        /* With "-", systemd leaves the command out and goes on. */
        if (memchr(line->value, '-', strspn(line->value, "@-:+!")))
            return;
        error_set(error, -EINVAL, "%s:%u: %s= has a quote that is not closed", line->path, line->number,
                  line->key);
    }
    for (size_t first = 0, end = 0; first < words.count; first = ++end) {
        while (end < words.count && !text_equal(words.items[end], ";"))
            end++;
        if (end > first)
            add_command(commands, words.items + first, end - first, line);
    }
}

/* systemd keeps what comes before a word that it cannot read. */
static void take_variables(Words *variables, const Line *line, bool needs_values)
{
    CLEANUP(words_free) Words words = { 0 };

    if (!line->value[0])
        words_free(variables);
    unit_split(&words, line->value, ESCAPES_STRICT);
    FOR_EACH_IN(word, words) {
        AUTO_FREE char *expanded = unit_expand_specifiers(*word, line->unit);
        if (is_assignment(expanded) || (!needs_values && !expanded[variable_length(expanded)]))
            words_add(variables, expanded);
    }
}

static void take_line(UnitFile *unit, const Line *line)
{
    const char *key = line->key;
    AUTO_FREE char *value = unit_expand_specifiers(line->value, line->unit);

    if (text_equal(key, "ExecStart"))
        take_commands(&unit->start, line, &unit->error);
    else if (text_equal(key, "ExecStartPre"))
        take_commands(&unit->start_pre, line, &unit->error);
    else if (text_equal(key, "Environment"))
        take_variables(&unit->environment, line, true);
    else if (text_equal(key, "UnsetEnvironment"))
        take_variables(&unit->unset_environment, line, false);
    else if (text_equal(key, "EnvironmentFile") && !value[0])
        words_free(&unit->environment_files);
    else if (text_equal(key, "EnvironmentFile") && value[value[0] == '-'] == '/')
        words_add(&unit->environment_files, value);
    else if (text_equal(key, "User"))
        SET(unit->user, value);
    else if (text_equal(key, "WorkingDirectory"))
        SET(unit->working_directory, value + (value[0] == '-'));
    else if (text_equal(key, "StateDirectory"))
        SET(unit->state_directory, value);
    else if (text_equal(key, "Type"))
        unit->is_oneshot = text_equal(value, "oneshot");
    else if (text_equal(key, "RemainAfterExit"))
        unit->remains_after_exit = (value[0] && strchr("1yYtT", value[0])) || strcasecmp(value, "on") == 0;
    else if (text_equal(key, "RootDirectory"))
        unit->has_root_directory = value[0] && !text_equal(value, "/");
    else if (text_equal(key, "RootImage"))
        unit->has_root_image = value[0];
}

/* Old releases of systemd, such as RHEL 8's, take `.include FILE` in a unit's own file. */
static void include(UnitFile *unit, const Line *line)
{
    Path path = line->value[0] == '/' ? path_format("%s", line->value)
                                      : path_format("%s/%s", path_parent(line->path).text, line->value);
    AUTO_FREE char *text = NULL;

    words_add(&unit->included, path.text);
    int r = file_read(TREE(path.text), &text, NULL);
    if (r < 0)
        error_set(&unit->error, r, "%s:%u: cannot include %s: %s", line->path, line->number, path.text,
                  file_problem(r));
    else
        unit_file_apply(unit, line->unit, path.text, text);
}

static void apply(UnitFile *unit, const char *name, const char *path, char *text, bool may_include)
{
    UnitLines lines = { 0 };
    bool is_in_service = false;

    lines.rest = text;
    for (char *value; (value = unit_next_line(&lines));) {
        if (value[0] == '[') {
            is_in_service = text_equal(value, "[Service]");
            continue;
        }
        if (may_include && text_after(value, ".include ")) {
            include(unit, &(Line){ name, path, lines.number, "", text_trim(strchr(value, ' ')) });
            continue;
        }
        char *key = strsep(&value, "=");
        if (is_in_service && value)
            take_line(unit, &(Line){ name, path, lines.number, text_trim(key), text_trim(value) });
    }
}

void unit_file_apply(UnitFile *unit, const char *name, const char *path, char *text)
{
    apply(unit, name, path, text, false);
}

int unit_file_read(UnitFile *unit, const char *name, const Words *paths, const char **ret_unread)
{
    int result = 0;

    FOR_EACH_IN(path, *paths) {
        AUTO_FREE char *text = NULL;
        int r = file_read(TREE(*path), &text, NULL);
        if (r == 0) {
            apply(unit, name, *path, text, path == paths->items);
        } else if (r != -ENOENT) {
            result = r;
            *ret_unread = *path;
        }
    }
    return result;
}

Words unit_command_expand(const UnitCommand *command, const Words *environment)
{
    Words words = { 0 };

    FOR_EACH_IN(word, command->words)
        if (command->expands_variables && words.count)
            unit_expand_variables(&words, *word, environment);
        else
            words_add(&words, *word);
    return words;
}
