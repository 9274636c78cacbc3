/* Any bytes as a unit, an environment file and a shell script, through to the server's arguments. */
#include <assert.h>

#include "base/file.h"
#include "init/init.h"
#include "init/syntax.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* That is how they travel from the child that reads them to the one that sizes. */
static void check_round_trip(const Words *arguments)
{
    CLEANUP(words_free) Words again = { 0 };
    char line[2 * PATH_BYTES];

    if (!words_join(line, sizeof line, arguments))
        return;
    int r = words_split(&again, line);
    assert(r == 0 && again.count == arguments->count);
    for (size_t i = 0; i < again.count; i++)
        assert(text_equal(again.items[i], arguments->items[i]));
}

static void follow(const UnitCommand *command, Words *environment)
{
    CLEANUP(words_free) Words words = unit_command_expand(command, environment);
    CLEANUP(server_command_free) ServerCommand server = { 0 };

    assert(words.count > 0);
    command_asks(&words);
    if (command_find_server(&words, environment, &server))
        check_round_trip(&server.arguments);
    else
        command_runs_unknown(&words, environment);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = must(strndup((const char *)data, size));
    AUTO_FREE char *name = must(strndup(text, strcspn(text, "\n")));
    CLEANUP(unit_file_free) UnitFile unit = { 0 };
    UnitName parts;

    environment_read(&unit.environment, text);
    shell_read(&unit.environment, text);
    unit_file_apply(&unit, unit_name_parse(name, &parts) ? name : "pg@a-b.service", "unit", text);
    FOR_EACH_IN(variable, unit.environment)
        assert(is_assignment(*variable));
    FOR_EACH_IN(variable, unit.unset_environment)
        environment_unset(&unit.environment, *variable);
    FOR_EACH_IN(command, unit.start)
        follow(command, &unit.environment);
    return 0;
}
