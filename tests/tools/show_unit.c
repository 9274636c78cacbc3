/* show_unit NAME: how hugekeep reads a service, one "Property=value" a line, to compare with `systemctl
 * show`. "Variable" and "Argument" are what the first command of ExecStart= is run with. */
#include "base/clock.h"
#include "child/child.h"
#include "init/init.h"

#define OUTPUT_BYTES 65536

static void print_all(const char *property, const Words *words, size_t first)
{
    for (size_t i = first; i < words->count; i++)
        printf("%s=%s\n", property, words->items[i]);
}

static void print_variables(const char *property, const Words *environment)
{
    FOR_EACH_IN(variable, *environment) {
        AUTO_FREE char *name = must(strndup(*variable, variable_length(*variable)));
        if (environment_get(environment, name) == *variable + strlen(name) + 1)
            printf("%s=%s\n", property, *variable);
    }
}

static const char *file_state(const UnitFiles *files)
{
    if (files->is_masked)
        return "masked";
    return files->is_enabled ? "enabled" : "disabled";
}

static void show(const UnitFiles *files)
{
    CLEANUP(unit_file_free) UnitFile unit = { 0 };
    CLEANUP(variables_free) Variables variables = { 0 };
    ListedUnit listed = { .kind = UNIT_PLAIN };
    const char *unread;

    unit_file_read(&unit, files->name, &files->files, &unread);
    printf("Id=%s\nUnitFileState=%s\n", files->name, file_state(files));
    print_all("DropInPaths", &files->files, 1);
    print_variables("Environment", &unit.environment);
    if (!unit.start.count)
        return;
    print_all("ExecStart", &unit.start.items[0].words, 0);

    variables_read(&listed, &unit, &variables);
    print_variables("Variable", &variables.environment);
    CLEANUP(words_free) Words arguments = unit_command_expand(unit.start.items, &variables.environment);
    print_all("Argument", &arguments, 1);
}

static void show_in_child(void *result, const void *argument)
{
    const Words *wanted = argument;
    CLEANUP(unit_list_free) UnitList units = unit_path_list(wanted);

    stdout = must(fmemopen(result, OUTPUT_BYTES - 1, "w"));
    FOR_EACH_IN(unit, units)
        if (text_equal(unit->name, wanted->items[0]) || words_have(&unit->aliases, wanted->items[0]))
            show(unit);
    fflush(stdout);
}

/* The readers expect to be in a child. */
int main(int argc, char **argv)
{
    static char output[OUTPUT_BYTES];
    Child child = { .run = show_in_child,
                    .argument = &(Words){ argv + 1, 1 },
                    .result = output,
                    .result_bytes = sizeof output,
                    .patience_usec = SECONDS(60) };

    if (argc != 2)
        return 2;
    children_run(&child, 1, NO_INHERITANCE);
    fputs(output, stdout);
    return child.error < 0 || !output[0];
}
