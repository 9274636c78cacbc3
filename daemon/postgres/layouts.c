#include "postgres/layouts.h"

#include <fnmatch.h>

#include "base/clock.h"
#include "base/file.h"
#include "kernel/mounts.h"

/* In paths and units, V stands for the major version. */
typedef struct {
    const char *directory; /* a pattern */
    const char *binary;    /* tried first */
    const char *unit;
} Layout;

static const Layout LAYOUTS[] = {
    { DEBIAN_CONF_ROOT "/[0-9]*/*", NULL, NULL },
    { "/var/lib/pgsql/[0-9]*/data", "/usr/pgsql-V/bin/postgres", "postgresql-V.service" }, /* PGDG RPMs */
    { "/var/lib/pgsql/data", "/usr/bin/postgres", "postgresql.service" },    /* RHEL, Fedora, SUSE */
    { "/var/lib/postgres/data", "/usr/bin/postgres", "postgresql.service" }, /* Arch */
    { "/var/lib/postgresql/[0-9]*/data", NULL, NULL },                       /* Alpine */
    { "/var/lib/postgresql/data", NULL, NULL },                              /* the Docker image */
    { "/var/lib/postgresql/[0-9]*/docker", NULL, NULL },                     /* the same, from 18 */
};

static const char *const VERSIONED_BINARIES[] = {
    "/usr/lib/postgresql/V/bin/postgres",
    "/usr/lib/postgresqlV/bin/postgres",
    "/usr/libexec/postgresqlV/postgres",
    "/usr/pgsql-V/bin/postgres",
};
static const char *const PLAIN_BINARIES[] = { "/usr/bin/postgres", "/usr/local/pgsql/bin/postgres",
                                              "/usr/local/bin/postgres" };

/* Files in which a distribution lets the administrator move the data directory. */
static const struct {
    const char *pattern, *key;
} MOVED[] = {
    { "/etc/sysconfig/postgresql", "POSTGRES_DATADIR=" },
    { "/etc/conf.d/postgresql", "data_dir=" },
    { "/etc/systemd/system/postgresql*.service", "Environment=PGDATA=" },
    { "/etc/systemd/system/postgresql*.service.d/*.conf", "Environment=PGDATA=" },
};

typedef struct {
    size_t count;
    struct {
        char directory[255];
        bool own;
    } entries[1024];
} Scan;

typedef struct {
    bool booting;
    const int *watch_fd;
} ScanQuery;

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

static void add_moved(Words *directories, const char *path, const char *key)
{
    AUTO_FREE char *text = NULL;
    if (file_read(TREE(path), &text, NULL) < 0)
        return;

    for (char *cursor = text, *line; (line = strsep(&cursor, "\n"));) {
        CLEANUP(words_free) Words words = { 0 };
        const char *value =
            words_split(&words, line) == 0 && words.count ? text_after(words.items[0], key) : NULL;
        const char *in_home = value ? text_after(value, "~postgres") : NULL;
        if (in_home)
            words_add_format(directories, "/var/lib/pgsql%s", in_home);
        else if (value && value[0] == '/')
            words_add(directories, value);
    }
}

static void watch_debian(int watch_fd)
{
    CLEANUP(words_free) Words directories = { 0 };

    words_add(&directories, DEBIAN_CONF_ROOT);
    tree_glob(&directories, DEBIAN_CONF_ROOT "/[0-9]*");
    tree_glob(&directories, LAYOUTS[0].directory);
    for (size_t i = 0; i < MIN(directories.count, 1024); i++)
        inotify_add_watch(watch_fd, TREE(directories.items[i]), WATCH_EVENTS);
}

static bool holds_cluster(const char *directory)
{
    bool debian = layout_debian_name(directory);

    /* start.conf stays while an editor has postgresql.conf out of the way. */
    return file_exists(TREE(PATH("%s/%s", directory, debian ? "postgresql.conf" : "PG_VERSION"))) ||
           errno == EACCES || (debian && file_exists(TREE(PATH("%s/start.conf", directory))));
}

static void scan_as_user(void *report, const void *argument)
{
    const ScanQuery *query = argument;
    Scan *scan = report;
    CLEANUP(words_free) Words directories = { 0 };

    if (query->watch_fd)
        watch_debian(*query->watch_fd);
    FOR_EACH(layout, LAYOUTS, ARRAY_SIZE(LAYOUTS))
        if (!query->booting || path_is_at_hand(layout->directory))
            tree_glob(&directories, layout->directory);
    FOR_EACH(moved, MOVED, ARRAY_SIZE(MOVED)) {
        CLEANUP(words_free) Words files = { 0 };
        tree_glob(&files, moved->pattern);
        FOR_EACH(file, files.items, files.count)
            add_moved(&directories, *file, moved->key);
    }

    FOR_EACH(directory, directories.items, directories.count) {
        struct stat status;
        if (scan->count == ARRAY_SIZE(scan->entries) || (query->booting && !path_is_at_hand(*directory)))
            continue;
        if (stat(TREE(*directory), &status) < 0 || !holds_cluster(*directory))
            continue;
        scan->entries[scan->count].own = status.st_uid == geteuid();
        scan->count += SET(scan->entries[scan->count].directory, *directory);
    }
}

void layouts_scan(Owner user, bool booting, const int *watch_fd, Words *ret_own, Words *ret_others)
{
    AUTO_FREE Scan *scan = must(calloc(1, sizeof *scan));
    ScanQuery query = { booting, watch_fd };

    errand_run(user, &(Errand){ scan_as_user, &query, scan, sizeof *scan, SECONDS(5), watch_fd });
    FOR_EACH(entry, scan->entries, MIN(scan->count, ARRAY_SIZE(scan->entries))) {
        TRUST_TEXT(entry->directory);
        trust_bool(&entry->own);
        if (entry->directory[0] == '/')
            words_add(entry->own ? ret_own : ret_others, entry->directory);
    }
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

static bool take_binary(const char *template, unsigned version, char ret[PATH_BYTES])
{
    Path path = with_version(template, version);
    return file_exists(TREE(path.text)) && text_set(ret, PATH_BYTES, path.text);
}

bool layout_find_binary(const char *data_directory, unsigned version, char ret[PATH_BYTES])
{
    const Layout *layout = layout_of(data_directory);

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

static bool is_enabled(const char *unit_pattern)
{
    CLEANUP(words_free) Words links = { 0 };

    tree_glob(&links, PATH("/etc/systemd/system/*.wants/%s*", unit_pattern));
    tree_glob(&links, PATH("/etc/systemd/system/*.requires/%s*", unit_pattern));
    return links.count > 0;
}

Dormancy layout_dormancy(const Site *site)
{
    Path conf_directory = path_parent(site->conf);
    if (layout_debian_name(conf_directory.text))
        return starts_by_start_conf(conf_directory.text) ? AWAKE : DORMANT_START_CONF;

    const Layout *layout = layout_of(site->data_directory);
    if (!layout || !layout->unit)
        return AWAKE;
    Path unit = with_version(layout->unit, site->version);
    bool has_unit = file_exists(TREE(PATH("/usr/lib/systemd/system/%s", unit.text)));
    return has_unit && !is_enabled(unit.text) && !is_enabled("*patroni") ? DORMANT_UNIT : AWAKE;
}
