/* The command line and the library path of a cluster's next start. */
#include <jansson.h>

#include "postgres/size/estimate.h"
#include "postgres/size/steps.h"

/* A number for comparing two starts: the estimated size, but any start that uses huge pages weighs more than
 * any that does not. 0 for settings that PostgreSQL would refuse. */
static uint64_t weight_with(const Location *location, const Settings *files, const Settings *options)
{
    CLEANUP(settings_free) Settings all = { 0 };
    Estimate estimate;
    MemorySettings memory;

    settings_add_all(&all, files);
    settings_add_all(&all, options);
    if (estimate_segment(&all, location->version, 0, &estimate, NULL) < 0 ||
        settings_memory(&all, location->version, &memory, NULL) < 0)
        return 0;
    return estimate.segment_bytes + (memory.huge_pages == HUGE_PAGES_OFF || memory.sysv ? 0 : SIZE_BYTES_MAX);
}

/* The next start may or may not be given `more`: `pg_ctl restart` repeats the last options, and `pg_ctl
 * start` does not. Then the larger of the two starts is the one to be ready for. */
static void add_unless_smaller(const Location *location, const Settings *files, Settings *options,
                               const Settings *more)
{
    CLEANUP(settings_free) Settings with = { 0 };

    settings_add_all(&with, options);
    settings_add_all(&with, more);
    if (more->count && weight_with(location, files, &with) >= weight_with(location, files, options))
        settings_add_all(options, more);
}

/* Patroni passes some limits on the command line, and writes their pending values to postgresql.conf. */
static void add_patroni_limits(const Location *location, const Settings *files, const Settings *last,
                               Settings *options)
{
    CLEANUP(settings_free) Settings pending = { 0 };

    settings_read_file(&pending, location->conf, NULL);
    FOR_EACH(old, last->items, last->count) {
        const Setting *next = settings_find(&pending, old->name) ? settings_find(&pending, old->name) : old;
        settings_add(options, next->name, next->value, next->place);
    }
    /* A standby keeps its old limits until the primary has lowered its own. After a stop or a crash, Patroni
     * brings a leader up as a standby too. */
    FOR_EACH_IN(old, *last) {
        const Setting *next = settings_find(options, old->name);
        if (text_after(old->name, "max_") && strtol(old->value, NULL, 10) > strtol(next->value, NULL, 10))
            settings_add(options, old->name, old->value, old->place);
    }
    if (location->usage.pid)
        return;

    /* While the server is down, a change reaches only this file. */
    CLEANUP(settings_free) Settings dynamic = { 0 };
    Path path = path_format("%s/patroni.dynamic.json", location->data_directory);
    AUTO_FREE char *text = NULL;
    json_auto_t *root = file_read(TREE(path.text), &text, NULL) == 0 ? json_loads(text, 0, NULL) : NULL;
    const char *name;
    json_t *value;
    json_object_foreach(json_object_get(json_object_get(root, "postgresql"), "parameters"), name, value) {
        AUTO_FREE char *scalar = json_dumps(value, JSON_ENCODE_ANY);
        if (scalar && !json_is_null(value) && !json_is_object(value) && !json_is_array(value))
            settings_add(&dynamic, name, json_is_string(value) ? json_string_value(value) : scalar,
                         path.text);
    }
    if (weight_with(location, files, &dynamic) > weight_with(location, files, options))
        add_unless_smaller(location, files, options, &dynamic);
}

/* Appends a file beside a Debian cluster's postgresql.conf. Fails only where pg_ctlcluster would. */
static int read_debian_file(const Location *location, const char *name, Settings *settings, Error *error)
{
    if (!layout_is_debian_conf(location->conf))
        return 0;
    return settings_read_debian_file(settings, PATH("%s/%s", path_parent(location->conf).text, name), error);
}

static int add_pg_ctl_options(const Location *location, Settings *options, Error *error)
{
    CLEANUP(settings_free) Settings environment = { 0 };
    CLEANUP(settings_free) Settings pg_ctl = { 0 };
    CLEANUP(words_free) Words words = { 0 };
    CLEANUP(words_free) Words arguments = { 0 };

    if (read_debian_file(location, "environment", &environment, error) < 0 ||
        read_debian_file(location, "pg_ctl.conf", &pg_ctl, error) < 0)
        return -EINVAL;
    const Setting *line = settings_find(&pg_ctl, "pg_ctl_options");
    if (!line)
        return 0;
    int r = words_split(&words, line->value);
    for (size_t i = 0; i < words.count && r == 0; i++) {
        const char *word = words.items[i], *given = text_after(word, "--options=");
        if (!given)
            given = text_equal(word, "--options") ? "" : text_after(word, "-o");
        if (given && !*given && i + 1 < words.count)
            given = words.items[++i];
        if (given)
            r = words_split(&arguments, given);
    }
    if (r < 0)
        return error_set(error, r, "%s: pg_ctl_options has a quote that is not closed", line->place);
    return settings_read_arguments(options, arguments.items, arguments.count, line->place, error);
}

/* Whether the running server's command line is for this run only. An administrator may start it once with
 * -c huge_pages=off, and that must not cost the next ordinary start its pages. So a command line that turns
 * huge pages off is left out. One that only lowers the need may be how the server always runs. It is left out
 * where the ordinary start could not do without its pages, where the cluster was known to need more, and on
 * Debian, whose tools never repeat a command line. */
static bool is_passing(const Location *location, const Settings *files, const Settings *options,
                       const Settings *last, uint64_t known_bytes)
{
    CLEANUP(settings_free) Settings with = { 0 };

    settings_add_all(&with, options);
    settings_add_all(&with, last);
    uint64_t weight = weight_with(location, files, &with),
             ordinary_weight = weight_with(location, files, options);
    if (weight >= ordinary_weight)
        return false;

    MemorySettings memory = { 0 };
    settings_memory(files, location->version, &memory, NULL);
    if ((weight < SIZE_BYTES_MAX && ordinary_weight >= SIZE_BYTES_MAX) || memory.huge_pages == HUGE_PAGES_ON)
        return true;
    return layout_is_debian_conf(location->conf) || (known_bytes && known_bytes + SIZE_BYTES_MAX > weight);
}

/* An enabled unit gives the whole command line. Where it is disabled, something else may start the server,
 * and may repeat the last command line. */
static int add_unit_arguments(const Cluster *cluster, const Settings *files, const Settings *last,
                              Settings *options, Error *error)
{
    const Start *start = &cluster->unit->start;
    CLEANUP(words_free) Words arguments = { 0 };

    words_split(&arguments, start->arguments);
    int r = settings_read_arguments(options, arguments.items, arguments.count, start->place, error);
    if (!cluster->unit->listed.is_enabled)
        add_unless_smaller(&cluster->location, files, options, last);
    return r;
}

int options_next_start(const Cluster *cluster, const Settings *files, uint64_t known_bytes, Settings *options,
                       bool *ret_passing, Error *error)
{
    const Location *location = &cluster->location;
    CLEANUP(words_free) Words arguments = { 0 };
    CLEANUP(settings_free) Settings last = { 0 };
    Message place = location->usage.pid ? message_format("its command line")
                                        : message_format("%s/postmaster.opts", location->data_directory);

    if (location->exists && locate_last_arguments(location, &arguments) == 0)
        settings_read_arguments(&last, arguments.items + 1, arguments.count - 1, place.text, NULL);
    if (location->patroni) {
        add_patroni_limits(location, files, &last, options);
        return 0;
    }

    /* `pg_ctl restart` repeats the last command line, and `pg_ctl start` does not. */
    *ret_passing = location->usage.pid && is_passing(location, files, options, &last, known_bytes);
    if (cluster->unit) {
        int r = add_unit_arguments(cluster, files, &last, options, error);
        *ret_passing = *ret_passing && is_passing(location, files, options, &last, known_bytes);
        return r;
    }
    if (location->usage.pid && !*ret_passing)
        settings_add_all(options, &last);
    else if (!location->usage.pid && !layout_is_debian_conf(location->conf))
        add_unless_smaller(location, files, options, &last);
    return add_pg_ctl_options(location, options, error);
}

static char *given_library_path(const Cluster *cluster)
{
    const Location *location = &cluster->location;
    CLEANUP(settings_free) Settings environment = { 0 };
    AUTO_FREE char *text = NULL;
    size_t bytes = 0;

    if (cluster->unit && cluster->unit->start.library_path[0])
        return text_copy(cluster->unit->start.library_path);
    read_debian_file(location, "environment", &environment, NULL);
    const Setting *setting = settings_find(&environment, "ld_library_path");
    if (setting)
        return text_copy(setting->value);
    if (location->usage.pid && file_read(PATH("/proc/%d/environ", location->usage.pid), &text, &bytes) == 0)
        for (size_t at = 0; at < bytes; at += strlen(text + at) + 1)
            if (text_after(text + at, "LD_LIBRARY_PATH="))
                return text_copy(strchr(text + at, '=') + 1);
    return text_copy(getenv("LD_LIBRARY_PATH") ? getenv("LD_LIBRARY_PATH") : "");
}

char *options_library_path(const Cluster *cluster)
{
    AUTO_FREE char *given = given_library_path(cluster);
    char *kept = NULL;

    for (char *cursor = given, *directory; (directory = strsep(&cursor, ":;"));)
        if (directory[0] == '/') {
            AUTO_FREE char *before = kept;
            kept = before ? text_format("%s:%s", before, directory) : text_copy(directory);
        }
    return kept;
}

void options_add_files(const Location *location, Words *paths)
{
    CLEANUP(settings_free) Settings debian = { 0 };

    if (location->data_directory[0])
        words_add_format(paths, "%s/postmaster.opts", location->data_directory);
    if (location->patroni)
        words_add_format(paths, "%s/patroni.dynamic.json", location->data_directory);
    read_debian_file(location, "pg_ctl.conf", &debian, NULL);
    read_debian_file(location, "environment", &debian, NULL);
    FOR_EACH(path, debian.paths.items, debian.paths.count)
        words_add(paths, *path);
}
