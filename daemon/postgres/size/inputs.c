/* All that the size of a cluster's next start depends on: its settings, its binary and its libraries. */
#include <dirent.h>

#include "postgres/size/steps.h"

#define PRELOADS "shared_preload_libraries"

static Words preloaded_names(const Location *location, const Settings *settings)
{
    Values values = values_of(settings, location->version, NULL);
    Words names = { 0 };

    value_list(&values, PRELOADS, &names);
    return names;
}

/* As an item of PostgreSQL's lists: in double quotes, with its own doubled. */
static void write_item(FILE *list, const char *name)
{
    fputc('"', list);
    for (; *name; name++)
        fprintf(list, "%s%c", *name == '"' ? "\"" : "", *name);
    fputc('"', list);
}

/* The server takes a name such as ../ext/x from its data directory, and the probe runs in another. If
 * `settings` has such a name, this adds the same list to `options`, with that name made absolute. */
static void libraries_make_absolute(const Location *location, const Settings *settings, Settings *options)
{
    CLEANUP(words_free) Words names = preloaded_names(location, settings);
    AUTO_FREE char *text = NULL;
    size_t bytes;
    FILE *list = must(open_memstream(&text, &bytes));
    bool has_relative = false;

    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        bool is_relative = strchr(name, '/') && name[0] != '/' && name[0] != '$';
        if (i > 0)
            fputc(',', list);
        write_item(list, is_relative ? PATH("%s/%s", location->data_directory, name) : name);
        has_relative |= is_relative;
    }
    fclose(list);
    if (has_relative && location->data_directory[0])
        settings_add(options, PRELOADS, text, settings_find(settings, PRELOADS)->place);
}

static bool is_directory(const char *path)
{
    struct stat status;

    return stat(TREE(path), &status) == 0 && S_ISDIR(status.st_mode);
}

/* Only the server knows its $libdir. These are the places that it has in the usual builds. */
static Words likely_libdirs(const char *binary)
{
    Path bin = path_parent(tree_canonical(binary).text), prefix = path_parent(bin.text);
    Path alpine = path_format("../lib/%s", basename(bin.text));
    const char *folders[] = { "lib", "lib/postgresql", "lib/pgsql", "lib64", "lib64/pgsql", alpine.text };
    Words libdirs = { 0 };

    FOR_EACH(folder, folders, ARRAY_SIZE(folders))
        if (is_directory(PATH("%s/%s", prefix.text, *folder)))
            words_add_format(&libdirs, "%s/%s", prefix.text, *folder);
    return libdirs;
}

/* The server adds the suffix only where the name itself is no file. */
static void add_spellings(Words *paths, const char *path)
{
    words_add(paths, path);
    if (!file_exists(TREE(path)) || is_directory(path))
        words_add_format(paths, "%s.so", path);
}

static void add_expansions(Words *paths, const Words *libdirs, const char *path)
{
    const char *rest = text_after(path, "$libdir");

    if (!rest) {
        add_spellings(paths, path);
        return;
    }
    FOR_EACH_IN(libdir, *libdirs)
        add_spellings(paths, PATH("%s%s", *libdir, rest));
}

/* Each path that the server may try for a preloaded library, whether a file is there or not. */
static Words libraries_paths(const Location *location, const Settings *settings)
{
    CLEANUP(words_free) Words names = preloaded_names(location, settings);
    CLEANUP(words_free) Words libdirs = likely_libdirs(location->binary);
    const Setting *search_path = settings_find(settings, "dynamic_library_path");
    Words paths = { 0 };

    FOR_EACH_IN(name, names) {
        if (strchr(*name, '/')) {
            add_expansions(&paths, &libdirs, *name);
            continue;
        }
        AUTO_FREE char *directories = text_copy(search_path ? search_path->value : "$libdir");
        /* The server takes no relative directory here. */
        for (char *cursor = directories, *directory; (directory = strsep(&cursor, ":"));)
            if (directory[0] == '/' || directory[0] == '$')
                add_expansions(&paths, &libdirs, PATH("%s/%s", directory, *name));
    }
    return paths;
}

void inputs_free(SizeInputs *inputs)
{
    settings_free(&inputs->files);
    settings_free(&inputs->options);
    settings_free(&inputs->all);
}

#define INITDB_PLACE "initdb's default"

static int read_files(const Location *location, SizeInputs *inputs, Error *error)
{
    inputs->uses_conf = location->has_conf || location->exists;
    if (!inputs->uses_conf) {
        settings_add(&inputs->options, "shared_buffers", "128MB", INITDB_PLACE);
        return 0;
    }

    int r = settings_read_file(&inputs->files, location->conf, error);
    if (r < 0 || !location->exists)
        return r;
    r = settings_read_file(&inputs->files, PATH("%s/postgresql.auto.conf", location->data_directory), error);
    return r == -ENOENT ? 0 : r;
}

static int read_memory(const Location *location, SizeInputs *inputs, Error *error)
{
    settings_free(&inputs->all);
    settings_add_all(&inputs->all, &inputs->files);
    settings_add_all(&inputs->all, &inputs->options);
    return settings_memory(&inputs->all, location->version, &inputs->memory, error);
}

/* `version` is for settings_check_names(). */
static int add_arguments(SizeInputs *inputs, char *const *arguments, size_t count, const char *place,
                         unsigned version, Error *error)
{
    CLEANUP(settings_free) Settings given = { 0 };

    int r = settings_read_arguments(&given, arguments, count, place, error);
    if (r == 0)
        r = settings_check_names(&given, version, error);
    settings_add_all(&inputs->options, &given);
    return r;
}

/* A section's shared_buffers replaces initdb's default, and otherwise only raises what the cluster has. */
static void add_least_shared_buffers(const Cluster *cluster, SizeInputs *inputs)
{
    uint64_t bytes = round_up(cluster->config.shared_buffers_bytes, BLOCK_BYTES);

    if (!bytes || read_memory(&cluster->location, inputs, NULL) < 0)
        return;
    const Setting *given = settings_find(&inputs->options, "shared_buffers");
    if ((given && text_equal(given->place, INITDB_PLACE)) || bytes > inputs->memory.shared_buffers_bytes)
        settings_add(&inputs->options, "shared_buffers", MESSAGE("%" PRIu64 "kB", bytes >> 10),
                     cluster->config.shared_buffers_place);
}

static uint64_t find_wal_segment_bytes(const Location *location)
{
    DIR *wal = location->exists ? opendir(TREE(PATH("%s/pg_wal", location->data_directory))) : NULL;
    struct stat status = { 0 };

    if (!wal)
        return 0;
    for (struct dirent *entry; !status.st_size && (entry = readdir(wal));)
        if (strlen(entry->d_name) == 24 && strspn(entry->d_name, "0123456789ABCDEF") == 24)
            fstatat(dirfd(wal), entry->d_name, &status, 0);
    closedir(wal);

    uint64_t bytes = (uint64_t)status.st_size;
    return __builtin_popcountll(bytes) == 1 && bytes >= MiB(1) ? bytes : 0;
}

/* The -c flags of `plan`, which beat all else. */
static int add_imagined(const SizeQuery *query, SizeInputs *inputs, Error *error)
{
    const Location *location = &query->cluster->location;
    /* A binary may be a fork with settings of its own, and refuses a wrong name itself. */
    bool asks_binary = query->may_run_binary && location->binary[0];
    unsigned known_version = location->version ? location->version : VERSION_NEWEST;

    FOR_EACH_IN(setting, query->what_if->settings) {
        int r = add_arguments(inputs, (char *[]){ "-c", *setting }, 2, "-c", asks_binary ? 0 : known_version,
                              error);
        if (r < 0)
            return r;
    }
    if (query->what_if->keeps_least)
        add_least_shared_buffers(query->cluster, inputs);
    return 0;
}

int inputs_read(const SizeQuery *query, SizeInputs *inputs, Error *error)
{
    const Cluster *cluster = query->cluster;
    const Location *location = &cluster->location;
    const Words *configured = &cluster->config.options;

    int r = read_files(location, inputs, error);
    if (r == 0)
        r = options_next_start(cluster, &inputs->files, query->known_bytes, &inputs->options,
                               &inputs->has_passing_options, error);
    if (r == 0)
        r = add_arguments(inputs, configured->items, configured->count, cluster->config.place, 0, error);
    if (r < 0)
        return r;
    add_least_shared_buffers(cluster, inputs);
    if (cluster->is_imagined)
        r = add_imagined(query, inputs, error);
    inputs->wal_segment_bytes = find_wal_segment_bytes(location);
    if (r == 0)
        r = read_memory(location, inputs, error);
    if (r < 0)
        return r;
    libraries_make_absolute(location, &inputs->all, &inputs->options);
    /* Again, so that `all` has those names too. */
    return read_memory(location, inputs, error);
}

static uint64_t hash_file(uint64_t hash, const char *path)
{
    struct stat status = { 0 };

    stat(TREE(path), &status);
    const uint64_t facts[] = { status.st_ino, (uint64_t)status.st_size, (uint64_t)status.st_ctime };
    return hash_bytes(hash, facts, sizeof facts);
}

uint64_t inputs_fingerprint(const Location *location, const SizeInputs *inputs)
{
    CLEANUP(words_free) Words libraries = libraries_paths(location, &inputs->all);
    const uint64_t facts[] = { location->version, location->exists, inputs->wal_segment_bytes };
    uint64_t hash = hash_file(hash_text(HASH_START, location->binary), location->binary);

    hash = hash_bytes(hash, facts, sizeof facts);
    FOR_EACH_IN(setting, inputs->all)
        hash = hash_text(hash_text(hash, setting->name), setting->value);
    /* So that a library that is removed or replaced is noticed. */
    FOR_EACH_IN(library, libraries)
        hash = hash_file(hash, *library);
    return hash >> 1 | 1;
}

static void add_search_path(Words *paths, const char *list)
{
    AUTO_FREE char *copy = text_copy(list ? list : "");

    for (char *cursor = copy, *directory; (directory = strsep(&cursor, ":"));)
        if (directory[0] == '/')
            words_add(paths, directory);
}

static void add_libraries(Words *paths, const Cluster *cluster, const SizeInputs *inputs)
{
    AUTO_FREE char *library_path = options_library_path(cluster);
    const Setting *search_path = settings_find(&inputs->all, "dynamic_library_path");
    CLEANUP(words_free) Words libraries = libraries_paths(&cluster->location, &inputs->all);

    add_search_path(paths, library_path);
    add_search_path(paths, search_path ? search_path->value : NULL);
    words_add_all(paths, &libraries);
}

/* A file that root names runs as the data directory's owner. Whoever can change a link on the way to that
 * directory chooses that owner, and could have a file of their own run as anyone. */
static void add_ways_to_data(Words *paths, const SizeQuery *query, const SizeInputs *inputs)
{
    const Setting *in_conf = settings_find(&inputs->files, "data_directory");
    const ClusterConfig *config = &query->cluster->config;
    /* As it is spelt, links and all. A section may have its directory for a name. */
    const char *named = config->data_directory ? config->data_directory : config->name;

    if (query->what_if->data_directory)
        named = query->what_if->data_directory;
    if (named && named[0] == '/')
        words_add(paths, named);
    if (in_conf && in_conf->value[0] == '/')
        words_add(paths, in_conf->value);
}

static bool is_named(const char *path, const char *named)
{
    return named && text_equal(path, named);
}

Reason inputs_check_trust(const SizeQuery *query, const SizeInputs *inputs)
{
    const Cluster *cluster = query->cluster;
    const Location *location = &cluster->location;
    /* Root's config, or the caller of `plan`, vouches for the files that it names. */
    const char *named_binary = query->what_if->binary ? query->what_if->binary : cluster->config.postgres;
    const char *named_conf = query->what_if->conf ? query->what_if->conf : cluster->config.postgresql_conf;
    CLEANUP(words_free) Words paths = { 0 };

    const ServerUnit *unit = cluster->unit;
    if (!unit && !cluster->configured)
        unit = cluster->found_by;
    if (unit && unit->start.distrust.id != REASON_NONE)
        return unit->start.distrust;
    words_add(&paths, location->binary);
    /* Root's own files are probed as a cluster that is not made yet. */
    if (!location->exists || geteuid() == 0)
        words_add(&paths, probe_reset_tool(location->binary).text);
    words_add_all(&paths, &inputs->files.paths);
    options_add_files(location, &paths);
    add_libraries(&paths, cluster, inputs);
    if (named_binary || named_conf)
        add_ways_to_data(&paths, query, inputs);

    FOR_EACH_IN(path, paths) {
        if (is_named(*path, named_binary) || is_named(*path, named_conf))
            continue;
        Reason distrust = trust_check(*path);
        if (distrust.id != REASON_NONE)
            return distrust;
    }
    return (Reason){ 0 };
}
