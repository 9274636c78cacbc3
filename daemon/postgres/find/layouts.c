/* Where distributions keep clusters and their binaries.
 *
 * To add a distribution, add a row to LAYOUTS. If its servers are in none of the places that are listed below
 * that table, give the row a `binary` with a V or a *, or add a plain path to PLAIN_BINARIES. A server of
 * another name also goes in base/server_name.h. In tests/system, discovery.bats or other-systems.bats has a
 * case for each layout, and isolate.sh hides its top directory. hugekeep-clusters(7) lists them. */
#include <dirent.h>
#include <fnmatch.h>

#include "postgres/conf/settings.h"
#include "postgres/find/steps.h"

typedef struct {
    const char *top;       /* a plain directory, which one child lists; rows may share it */
    const char *directory; /* below that, a pattern for the one that holds postgresql.conf */
    const char *binary;    /* tried first if it has a V, the major, or a *, the folder above the data */
    bool has_unit;         /* its package starts it through a unit or an init script that init/ reads */
} Layout;

static const Layout LAYOUTS[] = {
    { DEBIAN_CONF_ROOT, "[0-9]*/*", NULL, false },                            /* Debian, Ubuntu */
    { "/var/lib/pgsql", "[0-9]*/data", "/usr/pgsql-V/bin/postgres", true },   /* PGDG RPMs */
    { "/var/lib/pgsql", "data", "/usr/bin/postgres", true },                  /* RHEL, Fedora, SUSE */
    { "/var/lib/postgres", "data", "/usr/bin/postgres", true },               /* Arch */
    { "/var/lib/postgresql", "[0-9]*/data", NULL, true },                     /* Alpine */
    { "/var/lib/postgresql", "data", NULL, false },                           /* the Docker image */
    { "/var/lib/postgresql", "[0-9]*/docker", NULL, false },                  /* the same, from 18 */
    { "/var/lib/pgpro", "*-[0-9]*/data", "/opt/pgpro/*/bin/postgres", true }, /* Postgres Pro, also for 1C */
    { "/var/lib/edb", "as[0-9]*/data", "/usr/edb/*/bin/edb-postgres", true }, /* EDB's RPMs */
};

#define DEBIAN_PATTERN DEBIAN_CONF_ROOT "/[0-9]*/*"

static const char *const VERSIONED_BINARIES[] = {
    "/usr/lib/postgresql/V/bin/postgres",
    "/usr/lib/postgresqlV/bin/postgres",
    "/usr/libexec/postgresqlV/postgres",
    "/usr/pgsql-V/bin/postgres",
};
static const char *const PLAIN_BINARIES[] = { "/usr/bin/postgres", "/usr/local/pgsql/bin/postgres",
                                              "/usr/local/bin/postgres" };

static Path with_version(const char *template, unsigned version)
{
    const char *v = strchr(template, 'V');
    return v ? path_format("%.*s%u%s", (int)(v - template), template, version, v + 1)
             : path_format("%s", template);
}

const char *layout_debian_name(const char *directory)
{
    bool matches = fnmatch(DEBIAN_PATTERN, directory, FNM_PATHNAME) == 0;
    return matches ? directory + strlen(DEBIAN_CONF_ROOT "/") : NULL;
}

bool layout_is_debian_conf(const char *conf)
{
    return layout_debian_name(path_parent(conf).text) != NULL;
}

static Path pattern_of(const Layout *layout)
{
    return path_format("%s/%s", layout->top, layout->directory);
}

bool layout_find_debian_conf(const char *data_directory, char ret[PATH_BYTES])
{
    CLEANUP(words_free) Words confs = { 0 };

    tree_glob(&confs, DEBIAN_PATTERN "/postgresql.conf");
    FOR_EACH(conf, confs.items, confs.count) {
        CLEANUP(settings_free) Settings settings = { 0 };
        settings_read_file(&settings, *conf, NULL);
        const Setting *named = settings_find(&settings, "data_directory");
        if (named && text_equal(tree_canonical(named->value).text, data_directory))
            return text_set(ret, PATH_BYTES, *conf);
    }
    return false;
}

static const Layout *layout_of(const char *data_directory)
{
    FOR_EACH(layout, LAYOUTS, ARRAY_SIZE(LAYOUTS))
        if (fnmatch(pattern_of(layout).text, data_directory, FNM_PATHNAME) == 0)
            return layout;
    return NULL;
}

Path layout_name_of_instance(const char *name)
{
    const char *instance = text_after(name, "postgresql@");
    Path debian = path_format("%s", instance ? instance : name);

    if (instance && text_ends_with(instance, ".service"))
        *strrchr(debian.text, '.') = '\0';
    char *separator = debian.text + strspn(debian.text, "0123456789.");

    if (*separator != '-')
        return path_format("%s", name);
    *separator = '/';
    return debian;
}

bool layout_names(const char *data_directory)
{
    return layout_of(data_directory) != NULL;
}

bool layout_has_unit(const char *data_directory)
{
    const Layout *layout = layout_of(data_directory);
    return layout && layout->has_unit;
}

static bool take_binary(const char *template, unsigned version, char ret[PATH_BYTES])
{
    Path path = with_version(template, version);
    return file_exists(TREE(path.text)) && text_set(ret, PATH_BYTES, path.text);
}

bool layout_find_binary(const char *data_directory, unsigned version, char ret[PATH_BYTES])
{
    const Layout *layout = layout_of(data_directory);

    /* Where the folder names an edition, only that edition's server will do: another would give another size.
     */
    const char *star = layout && layout->binary ? strchr(layout->binary, '*') : NULL;
    if (star) {
        Path path = path_format("%.*s%s%s", (int)(star - layout->binary), layout->binary,
                                basename(path_parent(data_directory).text), star + 1);
        return file_exists(TREE(path.text)) && text_set(ret, PATH_BYTES, path.text);
    }
    if (layout && layout->binary && strchr(layout->binary, 'V') && take_binary(layout->binary, version, ret))
        return true;
    unsigned newest = version ? version : 40, oldest = version ? version : 10;
    for (unsigned major = newest; major >= oldest; major--)
        FOR_EACH(binary, VERSIONED_BINARIES, ARRAY_SIZE(VERSIONED_BINARIES)) {
            /* Beside PGDG's packages, the distribution's own cluster still runs on its own binary. */
            bool is_foreign = layout && layout->binary && text_after(*binary, "/usr/pgsql-");
            if (!is_foreign && take_binary(*binary, major, ret))
                return true;
        }
    FOR_EACH(binary, PLAIN_BINARIES, ARRAY_SIZE(PLAIN_BINARIES))
        if (take_binary(*binary, version, ret))
            return true;
    return false;
}

static bool starts_by_start_conf(const char *directory)
{
    AUTO_FREE char *text = NULL;
    if (file_read(TREE(PATH("%s/start.conf", directory)), &text, NULL) < 0)
        return true;

    for (char *cursor = text, *line; (line = strsep(&cursor, "\n"));) {
        const char *word = text_trim(strsep(&line, "#"));
        if (*word)
            return !text_equal(word, "manual") && !text_equal(word, "disabled");
    }
    return true;
}

Dormancy layout_dormancy(const Location *location)
{
    Path conf_directory = path_parent(location->conf);

    if (layout_debian_name(conf_directory.text) && !starts_by_start_conf(conf_directory.text))
        return DORMANT_START_CONF;
    return AWAKE;
}

#define ENTRIES_MAX 1024

/* What a child finds below one top. */
typedef struct {
    uid_t reader;
    size_t count; /* may be more than there is room for */
    struct {
        char path[252];
        int error; /* why it could not be read; 0 for a directory that may hold a cluster */
    } entries[ENTRIES_MAX];
} Listing;

typedef struct {
    const char *top;
    Owner reader; /* who lists it if it is root's */
} ListingQuery;

static void add_entry(Listing *listing, const char *path, int error)
{
    if (listing->count < ENTRIES_MAX)
        listing->entries[listing->count].error =
            SET(listing->entries[listing->count].path, path) ? error : -ENAMETOOLONG;
    listing->count++;
}

static bool is_above_a_layout(const char *path)
{
    FOR_EACH(layout, LAYOUTS, ARRAY_SIZE(LAYOUTS))
        for (Path above = path_parent(pattern_of(layout).text); above.text[1];
             above = path_parent(above.text))
            if (fnmatch(above.text, path, FNM_PATHNAME) == 0)
                return true;
    return false;
}

static void list_directory(const char *directory, Listing *listing)
{
    struct dirent **entries = NULL;

    if (child_must_postpone(directory))
        return;
    if (path_is_below(directory, DEBIAN_CONF_ROOT))
        child_watch(directory, false);
    int count = scandir(TREE(directory), &entries, NULL, alphasort);
    if (count < 0 && errno != ENOENT && errno != ENOTDIR)
        add_entry(listing, directory, -errno);

    for (int i = 0; i < count; i++) {
        AUTO_FREE struct dirent *entry = entries[i];
        Path path = path_format("%s/%s", directory, entry->d_name);
        if (entry->d_name[0] == '.' || entry->d_type == DT_REG)
            continue;
        if (layout_of(path.text))
            add_entry(listing, path.text, 0);
        else if (is_above_a_layout(path.text))
            list_directory(path.text, listing);
    }
    free(entries);
}

static void list_top(void *result, const void *argument)
{
    const ListingQuery *query = argument;
    Listing *listing = result;

    if (child_must_postpone(query->top))
        return;
    child_lock_place(query->top, 0);
    Owner owner = ownership_walk(query->top);
    child_become(owner.uid ? owner : query->reader);
    listing->reader = geteuid();
    list_directory(query->top, listing);
}

Reason closed_directory_problem(const char *directory, const char *user)
{
    Message remedy = message_format("Run `chmod a+rx %s` as root.", path_quote(directory).text);

    /* A monitoring user is not meant to get into the servers' directories. */
    if (geteuid() != 0)
        SET(remedy.text, "Run this as root.");
    return reason_make(REASON_UNREADABLE, remedy.text,
                       "cannot read %s as user %s: %s, so a cluster there may be missed", directory, user,
                       strerror(EACCES));
}

static void add_unseen(Look *look, Words *unseen, const char *path, int error, uid_t reader)
{
    Reason *problem = ADD_TO(look->problems);

    words_add(unseen, path);
    if (error == -EACCES)
        *problem = closed_directory_problem(path, owner_name(reader).text);
    else if (error == -ETIME)
        *problem = reason_make(REASON_NO_ANSWER, "Repair or unmount the file system that hangs there.",
                               "cannot read %s: no answer in time, so a cluster there may be missed", path);
    else
        *problem = reason_make(
            REASON_UNREADABLE, "Make it readable, or give each cluster there a [cluster] section.",
            "cannot read %s: %s, so a cluster there may be missed", path, file_problem(error));
}

static void take_listing(Look *look, const Child *child, Words *directories, Words *unseen)
{
    const ListingQuery *query = child->argument;
    Listing *listing = child->result;

    FOR_EACH(entry, listing->entries, MIN(listing->count, ENTRIES_MAX)) {
        SANITIZE_TEXT(entry->path);
        if (entry->path[0] != '/')
            continue;
        if (entry->error)
            add_unseen(look, unseen, entry->path, entry->error, listing->reader);
        else if (!words_have(directories, entry->path))
            words_add(directories, entry->path);
    }
    if (child->error < 0 || listing->count > ENTRIES_MAX)
        add_unseen(look, unseen, query->top, child->error < 0 ? child->error : -E2BIG, 0);
}

/* Each top has a child of its own, since each can hang by itself. */
void layouts_scan(Look *look, Words *directories, Words *unseen)
{
    ListingQuery queries[ARRAY_SIZE(LAYOUTS)];
    AUTO_FREE Listing *listings = must(calloc(ARRAY_SIZE(LAYOUTS), sizeof *listings));
    CLEANUP(children_free) Children children = { 0 };
    CLEANUP(words_free) Words tops = { 0 };
    Owner reader = default_owner(look->config);

    FOR_EACH(layout, LAYOUTS, ARRAY_SIZE(LAYOUTS))
        if (!words_have(&tops, layout->top))
            words_add(&tops, layout->top);
    for (size_t i = 0; i < tops.count; i++) {
        bool is_awaited = false;
        FOR_EACH_IN(path, look->awaited_paths)
            is_awaited |= path_is_below(*path, tops.items[i]);
        queries[i] = (ListingQuery){ tops.items[i], reader };
        *ADD_TO(children) = (Child){ .run = list_top,
                                     .argument = &queries[i],
                                     .result = &listings[i],
                                     .result_bytes = sizeof listings[i],
                                     .patience_usec = look_patience(look, is_awaited) };
    }
    look_run_children(look, children.items, children.count);
    FOR_EACH_IN(child, children)
        take_listing(look, child, directories, unseen);
}
