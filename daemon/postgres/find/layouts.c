#include <dirent.h>
#include <fnmatch.h>

#include "base/file.h"
#include "child/child.h"
#include "kernel/mounts.h"
#include "postgres/conf/settings.h"
#include "postgres/find/steps.h"

/* In a binary's path, V stands for the major version, and * for the name of the folder above the data. */
typedef struct {
    const char *directory; /* a pattern */
    const char *binary;    /* tried first */
    bool has_service;      /* its package starts it through a unit or an init script that units.c reads */
} Layout;

static const Layout LAYOUTS[] = {
    { DEBIAN_CONF_ROOT "/[0-9]*/*", NULL, false },
    { "/var/lib/pgsql/[0-9]*/data", "/usr/pgsql-V/bin/postgres", true },   /* PGDG RPMs */
    { "/var/lib/pgsql/data", "/usr/bin/postgres", true },                  /* RHEL, Fedora, SUSE */
    { "/var/lib/postgres/data", "/usr/bin/postgres", true },               /* Arch */
    { "/var/lib/postgresql/[0-9]*/data", NULL, true },                     /* Alpine */
    { "/var/lib/postgresql/data", NULL, false },                           /* the Docker image */
    { "/var/lib/postgresql/[0-9]*/docker", NULL, false },                  /* the same, from 18 */
    { "/var/lib/pgpro/*-[0-9]*/data", "/opt/pgpro/*/bin/postgres", true }, /* Postgres Pro, also for 1C */
    { "/var/lib/edb/as[0-9]*/data", "/usr/edb/*/bin/edb-postgres", true }, /* EDB's RPMs */
};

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
    bool matches = fnmatch(LAYOUTS[0].directory, directory, FNM_PATHNAME) == 0;
    return matches ? directory + strlen(DEBIAN_CONF_ROOT "/") : NULL;
}

const char *layout_pattern(size_t index)
{
    return index < ARRAY_SIZE(LAYOUTS) ? LAYOUTS[index].directory : NULL;
}

bool layout_find_debian_conf(const char *data_directory, char ret[PATH_BYTES])
{
    CLEANUP(words_free) Words confs = { 0 };

    tree_glob(&confs, PATH("%s/postgresql.conf", LAYOUTS[0].directory));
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
        if (fnmatch(layout->directory, data_directory, FNM_PATHNAME) == 0)
            return layout;
    return NULL;
}

Path layout_name_of_instance(const char *name)
{
    Path debian = path_format("%s", name);
    char *separator = debian.text + strspn(debian.text, "0123456789.");

    if (*separator == '-')
        *separator = '/';
    return debian;
}

bool layout_has_service(const char *data_directory)
{
    const Layout *layout = layout_of(data_directory);
    return layout && layout->has_service;
}

static bool take_binary(const char *template, unsigned version, char ret[PATH_BYTES])
{
    Path path = with_version(template, version);
    return file_exists(TREE(path.text)) && text_set(ret, PATH_BYTES, path.text);
}

bool layout_find_binary(const char *data_directory, unsigned version, char ret[PATH_BYTES])
{
    const Layout *layout = layout_of(data_directory);

    /* Another build's server would give another size. */
    const char *star = layout && layout->binary ? strchr(layout->binary, '*') : NULL;
    if (star) {
        Path path = path_format("%.*s%s%s", (int)(star - layout->binary), layout->binary,
                                basename(path_parent(data_directory).text), star + 1);
        return file_exists(TREE(path.text)) && text_set(ret, PATH_BYTES, path.text);
    }
    if (layout && layout->binary && strchr(layout->binary, 'V') && take_binary(layout->binary, version, ret))
        return true;
    for (unsigned major = version ? version : 40; major >= (version ? version : 10); major--)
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

/* Every layout's pattern is below one of these. Each has a child of its own, since each can hang by itself.
 */
static const char *const TOPS[] = { DEBIAN_CONF_ROOT,      "/var/lib/pgsql", "/var/lib/postgres",
                                    "/var/lib/postgresql", "/var/lib/pgpro", "/var/lib/edb" };

typedef struct {
    uid_t reader;
    size_t count; /* may be more than there is room for */
    struct {
        char path[252];
        int error; /* why it could not be read; 0 for a directory that may hold a cluster */
    } entries[ENTRIES_MAX];
} Listing;

typedef struct {
    const ScanQuery *query;
    const char *top;
} Part;

static void add_entry(Listing *listing, const char *path, int error)
{
    if (listing->count < ENTRIES_MAX)
        listing->entries[listing->count].error =
            SET(listing->entries[listing->count].path, path) ? error : -ENAMETOOLONG;
    listing->count++;
}

/* Whether a layout's pattern matches the path (0), or something below it (1); else -1. */
static int match_layouts(const char *path)
{
    const char *pattern;
    int best = -1;

    for (size_t i = 0; (pattern = layout_pattern(i)); i++) {
        if (fnmatch(pattern, path, FNM_PATHNAME) == 0)
            return 0;
        for (Path above = path_parent(pattern); above.text[1]; above = path_parent(above.text))
            if (fnmatch(above.text, path, FNM_PATHNAME) == 0)
                best = 1;
    }
    return best;
}

static void list_directory(const Part *part, const char *directory, Listing *listing)
{
    bool is_debian = text_equal(part->top, DEBIAN_CONF_ROOT);
    struct dirent **entries = NULL;

    if (part->query->skips_late_paths && !path_is_at_hand(directory))
        return;
    if (is_debian)
        child_watch(directory, false);
    int count = scandir(TREE(directory), &entries, NULL, alphasort);
    if (count < 0 && errno != ENOENT && errno != ENOTDIR)
        add_entry(listing, directory, -errno);

    FOR_EACH(entry, entries, MAX(count, 0)) {
        Path path = path_format("%s/%s", directory, (*entry)->d_name);
        int depth = (*entry)->d_name[0] == '.' || (*entry)->d_type == DT_REG ? -1 : match_layouts(path.text);
        if (depth == 0)
            add_entry(listing, path.text, 0);
        else if (depth == 1)
            list_directory(part, path.text, listing);
        free(*entry);
    }
    free(entries);
}

static void list_top(void *result, const void *argument)
{
    const Part *part = argument;
    Listing *listing = result;

    if (part->query->skips_late_paths && !path_is_at_hand(part->top))
        return;
    child_claim(part->top, 0);
    Owner owner = ownership_walk(part->top);
    if (!*tree_root() && owner_become(owner.uid ? owner : part->query->reader) < 0)
        abort();
    listing->reader = geteuid();
    list_directory(part, part->top, listing);
}

Reason scan_closed_directory(const char *directory, const char *user)
{
    Path remedy = path_format("Run `chmod a+rx %s` as root.", path_quote(directory).text);

    /* A monitoring user is not meant to get into the servers' directories. */
    if (geteuid() != 0)
        SET(remedy.text, "Run this as root, or start the daemon.");
    return reason_make(REASON_UNREADABLE, remedy.text,
                       "cannot read %s as %s: %s, so a cluster there may be missed", directory, user,
                       strerror(EACCES));
}

static void add_unseen(Scan *scan, const char *path, int error, uid_t reader)
{
    Reason *problem = ADD_TO(scan->problems);

    words_add(&scan->unseen, path);
    if (error == -EACCES)
        *problem = scan_closed_directory(path, owner_name(reader).text);
    else if (error == -ETIME)
        *problem = reason_make(REASON_NO_ANSWER, "Mend or unmount the file system that is mounted there.",
                               "cannot read %s: no answer in time, so a cluster there may be missed", path);
    else
        *problem =
            reason_make(REASON_UNREADABLE, "Mend that, or give each cluster there a [cluster] section.",
                        "cannot read %s: %s, so a cluster there may be missed", path, file_problem(error));
}

static void take_listing(Scan *scan, const Child *child, const char *top)
{
    Listing *listing = child->result;

    FOR_EACH(entry, listing->entries, MIN(listing->count, ENTRIES_MAX)) {
        SANITIZE_TEXT(entry->path);
        if (entry->path[0] != '/')
            continue;
        if (entry->error)
            add_unseen(scan, entry->path, entry->error, listing->reader);
        else if (!words_have(&scan->directories, entry->path))
            words_add(&scan->directories, entry->path);
    }
    if (child->error < 0 || listing->count > ENTRIES_MAX)
        add_unseen(scan, top, child->error < 0 ? child->error : -E2BIG, 0);
    scan->was_late |= child->error == -ETIME;
}

Scan scan_layouts(const ScanQuery *query, Inheritance inheritance)
{
    Part parts[ARRAY_SIZE(TOPS)];
    Child children[ARRAY_SIZE(parts)];
    AUTO_FREE Listing *listings = must(calloc(ARRAY_SIZE(parts), sizeof *listings));
    Scan scan = { 0 };

    for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
        parts[i] = (Part){ query, TOPS[i] };
        children[i] = (Child){ .run = list_top,
                               .argument = &parts[i],
                               .result = &listings[i],
                               .result_bytes = sizeof listings[i],
                               .patience_usec = query->patience_usec };
    }
    children_run(children, ARRAY_SIZE(children), inheritance);
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
        take_listing(&scan, &children[i], parts[i].top);
    return scan;
}

void scan_free(Scan *scan)
{
    words_free(&scan->directories);
    words_free(&scan->unseen);
    free(scan->problems.items);
}
