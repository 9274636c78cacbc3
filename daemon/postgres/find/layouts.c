#include "postgres/find/layouts.h"

#include <fnmatch.h>

#include "base/file.h"
#include "postgres/conf/settings.h"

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
