/* The next start's segment: from the cluster's own binary, or failing that by estimate. */
#include <dirent.h>

#include "base/file.h"
#include "postgres/estimate.h"
#include "postgres/layouts.h"
#include "postgres/options.h"
#include "postgres/probe.h"
#include "postgres/trust.h"
#include "postgres/value.h"

#define WATCHES_MAX 32

const char *const FAULT_IDS[] = { "none",       "no-binary", "config-error", "probe-failed",
                                  "unreadable", "missing",   "untrusted",    NULL };

typedef struct {
    Settings files, options, all;
    bool uses_conf;
} Inputs;

static void inputs_free(Inputs *inputs)
{
    settings_free(&inputs->files);
    settings_free(&inputs->options);
    settings_free(&inputs->all);
}

static int read_files(const Site *site, Inputs *inputs, Error *error)
{
    int r = 0;

    inputs->uses_conf = site->has_conf || site->exists;
    if (inputs->uses_conf)
        r = settings_read_file(&inputs->files, site->conf, error);
    else
        settings_add(&inputs->options, "shared_buffers", "128MB", "initdb's default");
    if (r < 0 || !site->exists)
        return r;

    r = settings_read_file(&inputs->files, PATH("%s/postgresql.auto.conf", site->data_directory), error);
    return r == -ENOENT ? 0 : r;
}

static int read_memory(Inputs *inputs, Size *size)
{
    settings_free(&inputs->all);
    inputs->all = (Settings){ 0 };
    settings_add_all(&inputs->all, &inputs->files);
    settings_add_all(&inputs->all, &inputs->options);
    return settings_memory(&inputs->all, size->version, &size->memory, &size->message);
}

static int read_inputs(const SizeQuery *query, Inputs *inputs, Size *size)
{
    Error *error = &size->message;

    int r = read_files(query->site, inputs, error);
    if (r == 0)
        r = options_next_start(query->site, &inputs->files, &inputs->options, error);
    if (r == 0 && query->options)
        r = settings_read_arguments(&inputs->options, query->options->items, query->options->count,
                                    query->options_place, error);
    if (r < 0)
        return r;

    uint64_t least_blocks = pages_for(query->least_shared_buffers_bytes, BLOCK_BYTES);
    if (least_blocks && read_memory(inputs, size) == 0 &&
        (least_blocks * BLOCK_BYTES > size->memory.shared_buffers_bytes ||
         (!inputs->uses_conf && settings_find(&inputs->options, "shared_buffers") == inputs->options.items)))
        settings_add(&inputs->options, "shared_buffers",
                     PATH("%" PRIu64 "kB", least_blocks * (BLOCK_BYTES >> 10)), query->least_place);
    for (size_t i = 0; query->what_if && i < query->what_if->count && r == 0; i++)
        r = settings_read_arguments(&inputs->options, (char *[]){ "-c", query->what_if->items[i] }, 2, "-c",
                                    error);
    return r < 0 ? r : read_memory(inputs, size);
}

static void watch(const SizeQuery *query, const Inputs *inputs)
{
    const Words *directories = &inputs->files.directories;

    if (!query->watch_fd)
        return;
    /* For a directory that is yet to be made, the nearest one above it, until something happens there. */
    Path above = path_format("%s", query->site->postponed ? "" : query->site->data_directory);
    for (uint32_t once = 0;
         above.text[0] && inotify_add_watch(*query->watch_fd, TREE(above.text), WATCH_EVENTS | once) < 0 &&
         errno == ENOENT && above.text[1];
         once = IN_ONESHOT)
        above = path_parent(above.text);
    FOR_EACH(directory, directories->items, MIN(directories->count, WATCHES_MAX))
        inotify_add_watch(*query->watch_fd, TREE(*directory), WATCH_EVENTS);
}

static uint64_t wal_segment_bytes(const Site *site)
{
    DIR *wal = site->exists ? opendir(TREE(PATH("%s/pg_wal", site->data_directory))) : NULL;
    struct stat status = { 0 };

    if (!wal)
        return 0;
    for (struct dirent *entry; !status.st_size && (entry = readdir(wal));)
        if (strlen(entry->d_name) == 24 && strspn(entry->d_name, "0123456789ABCDEF") == 24)
            fstatat(dirfd(wal), entry->d_name, &status, 0);
    closedir(wal);
    return __builtin_popcountll((uint64_t)status.st_size) == 1 && (uint64_t)status.st_size >= MiB(1)
               ? (uint64_t)status.st_size
               : 0;
}

static uint64_t fingerprint(const Site *site, const Settings *all)
{
    struct stat binary = { 0 };
    uint64_t hash = hash_text(HASH_START, site->binary);

    stat(TREE(site->binary), &binary);
    const uint64_t facts[] = { binary.st_ino, (uint64_t)binary.st_ctime, site->version, site->exists,
                               wal_segment_bytes(site) };
    hash = hash_bytes(hash, facts, sizeof facts);
    FOR_EACH(setting, all->items, all->count)
        hash = hash_text(hash_text(hash, setting->name), setting->value);
    return hash >> 1 | 1; /* never 0, and fits a JSON integer */
}

static void take_estimate(const Site *site, const Inputs *inputs, Size *size)
{
    Estimate estimate;
    Error error;

    if (estimate_segment(&inputs->all, size->version, wal_segment_bytes(site), &estimate, &error) < 0) {
        if (size->fault != FAULT_CONFIG)
            size->message = error;
        size->fault = FAULT_CONFIG;
        return;
    }
    size->sizing = SIZING_ESTIMATE;
    size->segment_bytes = estimate.segment_bytes;
    size->extension_bytes = estimate.extension_bytes;
    SET(size->warning, estimate.warning);
}

static void add_search_path(Words *paths, const char *list)
{
    AUTO_FREE char *copy = text_copy(list ? list : "");

    /* A relative one is below the scratch directory, or PostgreSQL's own $libdir. */
    for (char *cursor = copy, *directory; (directory = strsep(&cursor, ":"));)
        if (directory[0] == '/')
            words_add(paths, directory);
}

static void add_libraries(Words *paths, const Site *site, const Settings *all)
{
    AUTO_FREE char *library_path = options_library_path(site);
    const Setting *search_path = settings_find(all, "dynamic_library_path");
    CLEANUP(words_free) Words libraries = { 0 };
    Values values = values_of(all, site->version, NULL);

    add_search_path(paths, library_path);
    add_search_path(paths, search_path ? search_path->value : NULL);
    value_list(&values, "shared_preload_libraries", &libraries);
    FOR_EACH(library, libraries.items, libraries.count) {
        if (**library != '/')
            continue;
        words_add(paths, *library);
        if (!file_exists(*library))
            words_add_format(paths, "%s.so", *library);
    }
}

static bool is_named(const char *path, const char *named)
{
    return named && text_equal(path, named);
}

/* Only the owner's own code: checks all that the probe runs or loads, and each file that has a say in that.
 */
static int check_trust(const SizeQuery *query, const Inputs *inputs, Error *error)
{
    const Site *site = query->site;
    CLEANUP(words_free) Words paths = { 0 };

    words_add(&paths, site->binary);
    if (!site->exists && !is_named(site->binary, query->named_binary))
        words_add(&paths, probe_reset_tool(site->binary).text);
    FOR_EACH(path, inputs->files.paths.items, inputs->files.paths.count)
        words_add(&paths, *path);
    options_add_files(site, &paths);
    add_libraries(&paths, site, &inputs->all);

    FOR_EACH(path, paths.items, paths.count)
        if (!is_named(*path, query->named_binary) && !is_named(*path, query->named_conf) &&
            trust_check(*path, error) < 0)
            return error_set(error, -EPERM, "its server was not run, since %s may not be its owner's own: %s",
                             *path, error->text);
    return 0;
}

static void take_probe(const SizeQuery *query, const Inputs *inputs, Size *size)
{
    const Site *site = query->site;
    AUTO_FREE char *library_path = options_library_path(site);
    Probe probe = {
        .binary = site->binary,
        .version = size->version,
        .data_directory = site->exists ? site->data_directory : NULL,
        .conf = inputs->uses_conf ? site->conf : NULL,
        .options = &inputs->options,
        .timeout_usec = query->timeout_usec,
        .library_path = library_path,
    };

    /* No server runs as root, and its stand-in may not be able to read root's files. */
    if (geteuid() == 0) {
        probe.conf = probe.data_directory = NULL;
        probe.options = &inputs->all;
        owner_become(query->stand_in);
    }
    if (!site->exists)
        probe.version = probe_version(&probe);
    if (!site->exists && probe.version && site->version && probe.version != site->version) {
        size->fault = FAULT_NO_BINARY;
        error_set(&size->message, 0, "%s is not PostgreSQL %u", site->binary, site->version);
        return;
    }
    size->version = probe.version ? probe.version : size->version;

    const Setting *preloads = settings_find(&inputs->all, "shared_preload_libraries");
    bool split = query->split_extensions && preloads && preloads->value[0];
    uint64_t bytes = 0, bare_bytes = 0;
    int r = probe_segment(&probe, &bytes, split ? &bare_bytes : NULL, &size->message);
    if (r < 0) {
        size->fault = r == -EINVAL ? FAULT_CONFIG : FAULT_PROBE;
        return;
    }
    size->sizing = SIZING_EXACT;
    size->segment_bytes = bytes;
    size->extension_bytes = bare_bytes ? size_sub(bytes, bare_bytes) : 0;
}

static void size_as_owner(void *report, const void *argument)
{
    const SizeQuery *query = argument;
    const Site *site = query->site;
    Size *size = report;
    CLEANUP(inputs_free) Inputs inputs = { 0 };

    int r = read_inputs(query, &inputs, size);
    watch(query, &inputs);
    if (r < 0) {
        size->fault = r == -EACCES ? FAULT_UNREADABLE : FAULT_CONFIG;
        return;
    }
    const Setting *shared_buffers = settings_find(&inputs.all, "shared_buffers");
    SET(size->place, shared_buffers ? shared_buffers->place : "PostgreSQL's default");
    size->fingerprint = fingerprint(site, &inputs.all);
    size->unchanged = size->fingerprint == query->known_fingerprint;
    if (size->unchanged)
        return;

    if (query->may_run_binary && site->binary[0]) {
        if (check_trust(query, &inputs, &size->message) < 0)
            size->fault = FAULT_UNTRUSTED;
        else
            take_probe(query, &inputs, size);
    } else if (query->may_run_binary) {
        size->fault = FAULT_NO_BINARY;
        error_set(&size->message, 0,
                  "no server binary was found; name one with `postgres =` or --postgres for the exact size");
    }
    if (size->sizing != SIZING_EXACT)
        take_estimate(site, &inputs, size);
}

void cluster_size(Owner owner, const SizeQuery *query, Size *ret)
{
    *ret = (Size){ .version = query->site->version };
    int r = errand_run(owner, &(Errand){ size_as_owner, query, ret, sizeof *ret,
                                         query->timeout_usec + SECONDS(4), query->watch_fd });

    TRUST_TEXT(ret->message.text);
    TRUST_TEXT(ret->warning);
    TRUST_TEXT(ret->place);
    trust_bool(&ret->unchanged);
    trust_bool(&ret->memory.sysv);
    bool is_sane = (unsigned)ret->sizing <= SIZING_ESTIMATE && (unsigned)ret->fault < FAULT_COUNT &&
                   (unsigned)ret->memory.huge_pages <= HUGE_PAGES_ON &&
                   ret->segment_bytes <= SIZE_BYTES_MAX && (!ret->unchanged || query->known_fingerprint);
    if (r == 0 && is_sane)
        return;

    *ret = (Size){ .version = query->site->version, .fault = FAULT_PROBE };
    error_set(&ret->message, 0, "reading its config as %s %s", owner_name(owner.uid).text,
              r == -ETIME ? "took too long" : "failed");
}
