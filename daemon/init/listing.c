#include "child/child.h"
#include "init/init.h"

static void add_service(ServiceListing *listing, const Service *service)
{
    if (listing->count < SERVICES_MAX)
        listing->items[listing->count] = *service;
    listing->count++;
}

/* This spares nearly all units the parser. `cleared` has drop-ins that others share, and that name none. */
static bool mentions_server(const UnitFiles *unit, Words *cleared)
{
    if (text_mentions_server(unit->name))
        return true;
    FOR_EACH_IN(path, unit->files) {
        AUTO_FREE char *text = NULL;
        bool is_drop_in = path != unit->files.items;
        if (is_drop_in && words_have(cleared, *path))
            continue;
        if (unit_path_read(*path, &text) == 0 && text_mentions_server(text))
            return true;
        if (is_drop_in)
            words_add(cleared, *path);
    }
    return false;
}

static bool find_kind(const char *name, const UnitFile *unit, bool is_whole, ServiceKind *ret)
{
    FOR_EACH_IN(command, unit->start) {
        const char *program = command->words.items[0];
        /* Debian's clusters are found by their layout, and start.conf says whether they start. */
        if (text_equal(basename(program), "pg_ctlcluster"))
            return false;
        *ret = sysconfig_is_suse_script(program) ? SERVICE_SUSE : SERVICE_UNIT;
        if (*ret == SERVICE_SUSE || command_may_start_server(&command->words))
            return true;
    }
    /* What could not be read may be the very ExecStart=. */
    bool is_in_doubt = !is_whole || unit->error.text[0];
    *ret = is_in_doubt ? SERVICE_UNIT : SERVICE_SCRIPT;
    return text_after(name, "postgresql") && !unit->is_oneshot &&
           (is_in_doubt || unit->start.count || environment_get(&unit->environment, "PGDATA"));
}

static void add_if_server(ServiceListing *listing, const UnitFiles *files)
{
    CLEANUP(unit_file_free) UnitFile unit = { 0 };
    Service service = { .is_enabled = files->is_enabled && !files->is_masked, .is_masked = files->is_masked };
    const char *unread;

    bool is_whole = unit_file_read(&unit, files->name, &files->files, &unread) == 0;
    if (!find_kind(files->name, &unit, is_whole, &service.kind))
        return;
    SET(service.name, files->name);
    words_join(service.aliases, sizeof service.aliases, &files->aliases);
    if (!words_join(service.files, sizeof service.files, &files->files))
        SET(service.files, UNTOLD);
    if (unit.user[0])
        owner_find(unit.user, &service.user);
    add_service(listing, &service);
}

/* Whether such a script runs at boot is not looked into. */
static void add_script(ServiceListing *listing, ServiceKind kind, const char *settings)
{
    Service service = { kind, .is_enabled = true };

    FOR_EACH(listed, listing->items, MIN(listing->count, SERVICES_MAX))
        if (listed->kind == kind)
            return;
    SET(service.name, settings);
    if (file_exists(TREE(settings)))
        add_service(listing, &service);
}

void services_list(void *result, const void *wanted)
{
    CLEANUP(words_free) Words cleared = { 0 };
    ServiceListing *listing = result;

    child_claim(ADMINISTRATORS_UNITS, 0);
    CLEANUP(unit_list_free) UnitList units = unit_path_list(wanted);
    FOR_EACH_IN(unit, units) {
        if (strstr(unit->name, "patroni") && unit->is_enabled && !unit->is_masked)
            add_service(listing, &(Service){ SERVICE_PATRONI, .is_enabled = true });
        if (mentions_server(unit, &cleared))
            add_if_server(listing, unit);
    }
    add_script(listing, SERVICE_SUSE, SUSE_SETTINGS);
    add_script(listing, SERVICE_ALPINE, ALPINE_SETTINGS);
}
