/* The variables that a unit starts with, from files that may be root's secret or a user's own. */
#include "child/child.h"
#include "init/init.h"

/* One EnvironmentFile=, or a script's settings. */
typedef struct {
    const char *pattern;
    bool is_optional, is_shell;
    bool is_read;
    Words texts;
} Input;

void variables_free(Variables *variables)
{
    words_free(&variables->environment);
    words_free(&variables->files);
}

Reason variables_unread(const char *path, int error)
{
    const char *remedy = "Make that file readable. Then run " RUN_APPLY ".";

    if (error == -ENOENT)
        return reason_make(REASON_MISSING, "Create it, or put a `-` before its path in EnvironmentFile=.",
                           "%s is not there", path);
    if (error == -EACCES && getuid() != 0)
        remedy = "Let the unit's user read that file, or make root the owner of it and of the directories "
                 "above it, so that hugekeep reads it as root.";
    return reason_make(REASON_UNREADABLE, remedy, "cannot read %s as user %s: %s", path,
                       owner_name(geteuid()).text, file_problem(error));
}

static bool is_roots_own(const char *path, Variables *variables)
{
    Reason distrust = trust_check(path);

    if (distrust.id != REASON_NONE)
        variables->roots_distrust = distrust;
    return distrust.id == REASON_NONE;
}

/* The places that all programs write to would keep the daemon awake. */
static void watch_directory_of(const char *path)
{
    Path directory = path_parent(path);

    if (!path_is_below(path, "/run") && !path_is_below(path, "/var/run") &&
        !text_equal(directory.text, "/tmp"))
        child_watch(directory.text, false);
}

static Words find_matches(const char *pattern)
{
    Words paths = { 0 };

    if (strpbrk(pattern, "*?["))
        tree_glob(&paths, pattern);
    /* The attempt to read it tells why there is none. */
    if (!paths.count)
        words_add(&paths, pattern);
    return paths;
}

static void read_input(const ListedUnit *listed, Input *input, bool only_roots_own, Variables *variables)
{
    if (child_must_postpone(input->pattern)) {
        variables->problem = reason_make(REASON_MISSING, "Mount it; the daemon then looks at it by itself.",
                                         "%s is not mounted yet, or is on the network", input->pattern);
        return;
    }
    child_lock_place(input->pattern, listed->reader.uid);
    if (only_roots_own && !is_roots_own(input->pattern, variables))
        return;
    CLEANUP(words_free) Words paths = find_matches(input->pattern);
    FOR_EACH_IN(path, paths)
        if (only_roots_own && !is_roots_own(*path, variables))
            return;

    input->is_read = true;
    words_add(&variables->files, input->pattern);
    FOR_EACH_IN(path, paths) {
        AUTO_FREE char *text = NULL;
        /* Another program's directory may be a busy one too. */
        if (listed->kind != UNIT_OTHER)
            watch_directory_of(*path);
        words_add(&variables->files, *path);
        int r = file_read(TREE(*path), &text, NULL);
        if (r == 0)
            words_add(&input->texts, text);
        else if (!input->is_optional || (r != -ENOENT && r != -ENOTDIR && r != -EISDIR))
            variables->problem = variables_unread(*path, r);
    }
}

/* Those that systemd sets by itself, and that a path may be made of. */
static void add_implied(Words *environment, const ListedUnit *listed, const UnitFile *unit)
{
    if (listed->user.uid) {
        words_add_format(environment, "HOME=%s", owner_home(listed->user.uid).text);
        words_add_format(environment, "USER=%s", owner_name(listed->user.uid).text);
    }
    if (unit->state_directory[0])
        words_add_format(environment, "STATE_DIRECTORY=/var/lib/%s", unit->state_directory);
}

void variables_read(const ListedUnit *listed, const UnitFile *unit, Variables *ret)
{
    UnitKind kind = listed->kind;
    LIST_OF(Input) inputs = { 0 };

    FOR_EACH_IN(file, unit->environment_files)
        *ADD_TO(inputs) = (Input){ *file + (**file == '-'), .is_optional = **file == '-' };
    if (kind == UNIT_SUSE || kind == UNIT_ALPINE)
        *ADD_TO(inputs) = (Input){ kind == UNIT_SUSE ? SUSE_SETTINGS : ALPINE_SETTINGS, .is_optional = true,
                                   .is_shell = true };

    /* Another tree is read as the caller. */
    if (geteuid() == 0 && !*tree_root()) {
        FOR_EACH_IN(input, inputs)
            read_input(listed, input, true, ret);
        child_become(listed->reader);
    }

    add_implied(&ret->environment, listed, unit);
    words_add_all(&ret->environment, &unit->environment);
    FOR_EACH_IN(input, inputs) {
        if (!input->is_read)
            read_input(listed, input, false, ret);
        FOR_EACH_IN(text, input->texts)
            if (input->is_shell)
                shell_read(&ret->environment, *text);
            else
                environment_read(&ret->environment, *text);
        words_free(&input->texts);
    }
    FOR_EACH_IN(variable, unit->unset_environment)
        environment_unset(&ret->environment, *variable);
    free(inputs.items);
}
