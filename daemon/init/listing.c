/* Picks the units that may start a server from the hundreds that a host has. */
#include "base/size.h"
#include "child/child.h"
#include "init/init.h"

static void add_listed(UnitListing *listing, const ListedUnit *listed)
{
    if (listing->count < UNITS_MAX)
        listing->items[listing->count] = *listed;
    listing->count++;
}

static bool text_may_name_directory(const char *text)
{
    return strcasestr(text, "pgdata") || strstr(text, "-D");
}

/* This spares nearly all units the parser. */
static bool is_worth_parsing(const UnitFiles *unit)
{
    FOR_EACH_IN(path, unit->files) {
        AUTO_FREE char *text = NULL;
        if (file_read(TREE(*path), &text, NULL) < 0)
            continue;
        if (text_mentions_server(text) || strstr(text, ".include"))
            return true;
        if (unit->is_enabled && (text_may_name_directory(text) || strstr(text, "EnvironmentFile")))
            return true;
    }
    return text_mentions_server(unit->name);
}

static bool words_may_name_directory(const Words *words)
{
    FOR_EACH_IN(word, *words)
        if (text_may_name_directory(*word))
            return true;
    return false;
}

/* Each listed unit costs a child, so root's own environment files in /etc are looked into here. Any other may
 * hang, or is not for root to read. */
static bool file_may_name_directory(const char *path)
{
    AUTO_FREE char *text = NULL;

    if (!path_is_below(path, "/etc") || strpbrk(path, "*?[") || child_must_postpone(path) ||
        (!*tree_root() && trust_check(path).id != REASON_NONE))
        return true;
    return file_read(TREE(path), &text, NULL) == 0 && text_may_name_directory(text);
}

static bool may_name_directory(const UnitFile *unit)
{
    FOR_EACH_IN(command, unit->start)
        if (words_may_name_directory(&command->words))
            return true;
    FOR_EACH_IN(file, unit->environment_files)
        if (file_may_name_directory(*file + (**file == '-')))
            return true;
    return words_may_name_directory(&unit->environment);
}

/* False for a unit that starts no server. `is_whole` if all its files could be read. */
static bool find_kind(const UnitFiles *files, const UnitFile *unit, bool is_whole, UnitKind *ret)
{
    FOR_EACH_IN(command, unit->start) {
        const char *program = command->words.items[0];
        /* Debian's clusters are found by their layout, and start.conf says whether they start. */
        if (text_equal(basename(program), "pg_ctlcluster"))
            return false;
        *ret = sysconfig_is_suse_script(program) ? UNIT_SUSE : UNIT_PLAIN;
        if (*ret == UNIT_SUSE || command_may_start_server(&command->words))
            return true;
    }
    /* What could not be read may be the very ExecStart=. */
    bool is_in_doubt = !is_whole || unit->error.text[0];
    *ret = is_in_doubt ? UNIT_PLAIN : UNIT_SCRIPT;
    if (text_after(files->name, "postgresql") && !unit->is_oneshot)
        return is_in_doubt || unit->start.count || environment_get(&unit->environment, "PGDATA");
    /* So may the file that cannot be included. */
    if (unit->included.count && unit->error.text[0] && words_may_name_directory(&unit->environment))
        return true;
    *ret = UNIT_OTHER;
    return files->is_enabled && unit_file_lasts(unit) && may_name_directory(unit);
}

static void add_if_server(UnitListing *listing, UnitListing *others, const UnitFiles *files)
{
    CLEANUP(unit_file_free) UnitFile unit = { 0 };
    ListedUnit listed = { .is_enabled = files->is_enabled, .is_masked = files->is_masked };
    const char *unread;

    bool is_whole = unit_file_read(&unit, files->name, &files->files, &unread) == 0;
    if (!find_kind(files, &unit, is_whole, &listed.kind))
        return;
    SET(listed.name, files->name);
    words_join(listed.aliases, sizeof listed.aliases, &files->aliases);
    if (!words_join(listed.files, sizeof listed.files, &files->files))
        SET(listed.files, UNTOLD);
    if (unit.user[0])
        owner_find(unit.user, &listed.user);
    add_listed(listed.kind == UNIT_OTHER ? others : listing, &listed);
}

/* SUSE's or Alpine's init script, where its settings exist and no unit runs it. It counts as enabled, since
 * whether it runs at boot is not looked into. */
static void add_script(UnitListing *listing, UnitKind kind, const char *settings)
{
    ListedUnit listed = { kind, .is_enabled = true };

    FOR_EACH(known, listing->items, MIN(listing->count, UNITS_MAX))
        if (known->kind == kind)
            return;
    SET(listed.name, settings);
    if (file_exists(TREE(settings)))
        add_listed(listing, &listed);
}

void units_list(void *result, const void *wanted)
{
    UnitListing *listing = result;
    AUTO_FREE UnitListing *others = must(calloc(1, sizeof *others));

    child_lock_place(ADMINISTRATORS_UNITS, 0);
    CLEANUP(unit_list_free) UnitList units = unit_path_list(wanted);
    FOR_EACH_IN(unit, units) {
        if (strstr(unit->name, "patroni") && unit->is_enabled)
            add_listed(listing, &(ListedUnit){ UNIT_PATRONI, .is_enabled = true });
        if (is_worth_parsing(unit))
            add_if_server(listing, others, unit);
    }
    add_script(listing, UNIT_SUSE, SUSE_SETTINGS);
    add_script(listing, UNIT_ALPINE, ALPINE_SETTINGS);
    /* Most of these have nothing to do with PostgreSQL, so they get only the room that is left. */
    FOR_EACH(other, others->items, MIN(others->count, size_sub(UNITS_MAX, listing->count)))
        add_listed(listing, other);
}

/* Each instance of a template is a member. The other units count as one together, since an exporter's may be
 * among them. */
size_t units_count_active_patroni(void)
{
    CLEANUP(words_free) Words links = { 0 };
    size_t instances = 0;

    tree_glob(&links, ACTIVE_UNITS "/" ACTIVE_PATRONI_PATTERN);
    FOR_EACH_IN(link, links)
        instances += strstr(*link, "patroni@") != NULL;
    return MAX(instances, MIN(links.count, 1));
}
