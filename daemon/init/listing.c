/* Picks the units that may start a server from the hundreds that a host has. */
#include "child/child.h"
#include "init/init.h"

static void add_listed(UnitListing *listing, const ListedUnit *listed)
{
    if (listing->count < UNITS_MAX)
        listing->items[listing->count] = *listed;
    listing->count++;
}

/* This spares nearly all units the parser. */
static bool mentions_server(const UnitFiles *unit)
{
    FOR_EACH_IN(path, unit->files) {
        AUTO_FREE char *text = NULL;
        if (file_read(TREE(*path), &text, NULL) == 0 && text_mentions_server(text))
            return true;
    }
    return text_mentions_server(unit->name);
}

/* False for a unit that starts no server. `is_whole` if all its files could be read. */
static bool find_kind(const char *name, const UnitFile *unit, bool is_whole, UnitKind *ret)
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
    return text_after(name, "postgresql") && !unit->is_oneshot &&
           (is_in_doubt || unit->start.count || environment_get(&unit->environment, "PGDATA"));
}

static void add_if_server(UnitListing *listing, const UnitFiles *files)
{
    CLEANUP(unit_file_free) UnitFile unit = { 0 };
    ListedUnit listed = { .is_enabled = files->is_enabled && !files->is_masked,
                          .is_masked = files->is_masked };
    const char *unread;

    bool is_whole = unit_file_read(&unit, files->name, &files->files, &unread) == 0;
    if (!find_kind(files->name, &unit, is_whole, &listed.kind))
        return;
    SET(listed.name, files->name);
    words_join(listed.aliases, sizeof listed.aliases, &files->aliases);
    if (!words_join(listed.files, sizeof listed.files, &files->files))
        SET(listed.files, UNTOLD);
    if (unit.user[0])
        owner_find(unit.user, &listed.user);
    add_listed(listing, &listed);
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

    child_lock_place(ADMINISTRATORS_UNITS, 0);
    CLEANUP(unit_list_free) UnitList units = unit_path_list(wanted);
    FOR_EACH_IN(unit, units) {
        if (strstr(unit->name, "patroni") && unit->is_enabled && !unit->is_masked)
            add_listed(listing, &(ListedUnit){ UNIT_PATRONI, .is_enabled = true });
        if (mentions_server(unit))
            add_if_server(listing, unit);
    }
    add_script(listing, UNIT_SUSE, SUSE_SETTINGS);
    add_script(listing, UNIT_ALPINE, ALPINE_SETTINGS);
}
