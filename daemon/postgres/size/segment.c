/* The child that sizes one cluster: by its own binary, or failing that by estimate. */
#include "postgres/size/estimate.h"
#include "postgres/size/steps.h"

#define WATCHES_MAX 32

static Reason problem(ReasonId id, const char *cause)
{
    static const char *const remedies[REASON_COUNT] = {
        [REASON_NO_BINARY] = ("Install its PostgreSQL, or name the server with `postgres =` in the cluster's "
                              "section of hugekeep.conf"),
        [REASON_CONFIG_ERROR] = "Correct that, since PostgreSQL cannot start with that config",
        [REASON_PROBE_FAILED] =
            ("hugekeep runs the server's program briefly to learn the size, and a real start may fail in the "
             "same way. If no cause is given here, run that program with --version. If that fails, reinstall "
             "it, or name another with `postgres =` in the cluster's section of hugekeep.conf. If it works, "
             "find the faulty library by taking each out of shared_preload_libraries in turn"),
        [REASON_UNREADABLE] =
            ("Let the cluster's owner read it, or name the right owner with `user =` in the "
             "cluster's section of hugekeep.conf"),
        [REASON_NO_ANSWER] = "Repair the file system that its config, its binary or its libraries are on",
    };
    return reason_make(id, MESSAGE("%s. Then run " RUN_APPLY ".", remedies[id]), "%s", cause);
}

static Reason probe_problem(int r, const char *cause)
{
    if (r == -ENOSPC || r == -EDQUOT)
        return reason_make(REASON_PROBE_FAILED,
                           "Free some space there, since hugekeep needs a few small files to size a cluster. "
                           "Then run " RUN_APPLY ".",
                           "%s", cause);
    return problem(r == -EINVAL ? REASON_CONFIG_ERROR : REASON_PROBE_FAILED, cause);
}

/* The start is sure to fail only if the owner or root was refused: another user may be kept from an included
 * file that the server can read. */
static void refuse_config(Size *size, const SizeQuery *query, const char *cause)
{
    size->problem = problem(REASON_CONFIG_ERROR, cause);
    size->start_fails = geteuid() == query->cluster->owner.uid || geteuid() == 0;
}

static void refuse_inputs(Size *size, const SizeQuery *query, int r, const Error *error)
{
    if (r == -EACCES)
        size->problem = problem(REASON_UNREADABLE, error->text);
    else if (r == -E2BIG)
        size->problem = reason_make(REASON_CONFIG_ERROR, "Then run " RUN_APPLY ".", "%s", error->text);
    else
        refuse_config(size, query, error->text);
}

static void watch_data_directory(const Location *location)
{
    Path above = path_format("%s", location->data_directory);
    bool only_once = false;

    if (location->postponed || !above.text[0])
        return;
    /* For a directory that is yet to be made, the nearest one above it, until something happens there. */
    while (child_watch(above.text, only_once) == -ENOENT && above.text[1]) {
        above = path_parent(above.text);
        only_once = true;
    }
    /* A restore ends with the control file. */
    if (!location->exists)
        child_watch(PATH("%s/global", location->data_directory), false);
}

void watch_as_owner(void *nothing, const void *location)
{
    (void)nothing;
    watch_data_directory(location);
}

static void watch(const Location *location, const SizeInputs *inputs)
{
    const Words *directories = &inputs->files.directories;

    watch_data_directory(location);
    FOR_EACH(directory, directories->items, MIN(directories->count, WATCHES_MAX))
        child_watch(*directory, false);
}

static int take_estimate(const SizeInputs *inputs, Size *size, Error *error)
{
    Estimate estimate;

    int r = estimate_segment(&inputs->all, size->version, inputs->wal_segment_bytes, &estimate, error);
    if (r < 0)
        return r;
    size->segment_bytes = estimate.segment_bytes;
    size->extension_bytes = estimate.extension_bytes;
    size->has_extension_bytes = true;
    SET(size->warning, estimate.warning);
    SET(size->largest_rest, estimate.largest_rest);
    size->sizing = SIZING_ESTIMATE;
    return 0;
}

/* PostgreSQL refuses huge_pages = on with System V memory, but its minor releases from before November 2021
 * ignore the setting. Those get as far as the shmget() that the probe fails. */
static bool ignores_huge_pages_on_sysv(Probe probe)
{
    uint64_t bytes;
    Error error;

    probe.tries_huge_sysv = true;
    return probe_segment(&probe, &bytes, NULL, &error) < 0 && strstr(error.text, "shmget(");
}

static void take_probe(const SizeQuery *query, const SizeInputs *inputs, Size *size)
{
    const Location *location = &query->cluster->location;
    AUTO_FREE char *library_path = options_library_path(query->cluster);
    Probe probe = {
        .binary = location->binary,
        .version = size->version,
        .data_directory = location->exists ? location->data_directory : NULL,
        .conf = inputs->uses_conf ? location->conf : NULL,
        .options = &inputs->options,
        .deadline_usec = now_usec() + PROBE_USEC,
        .library_path = library_path,
    };
    Error error;

    /* A lock of its own, so that a probe that hangs keeps no one from reading the cluster's files. */
    child_lock_place(MESSAGE("probe %s", location_path(location)), query->cluster->owner.uid);
    /* No server runs as root, and the user who does may not be able to read root's files. */
    if (geteuid() == 0) {
        probe.conf = probe.data_directory = NULL;
        probe.options = &inputs->all;
        child_become(query->default_owner);
    }
    if (!location->exists && probe_version(&probe, &probe.version, &error) < 0) {
        size->problem = problem(REASON_PROBE_FAILED, error.text);
        return;
    }
    if (!location->exists && location->version && probe.version != location->version) {
        size->problem = problem(REASON_NO_BINARY,
                                MESSAGE("%s is not PostgreSQL %u", location->binary, location->version));
        return;
    }
    size->version = probe.version;

    const Setting *preloads = settings_find(&inputs->all, "shared_preload_libraries");
    bool split = query->split_extensions && preloads && preloads->value[0];
    uint64_t bytes = 0, bare_bytes = 0;
    int r = probe_segment(&probe, &bytes, split ? &bare_bytes : NULL, &error);
    if (r < 0) {
        size->problem = probe_problem(r, error.text);
        size->start_fails = r == -EINVAL;
        return;
    }
    if (size->memory.sysv && size->memory.huge_pages == HUGE_PAGES_ON && ignores_huge_pages_on_sysv(probe))
        size->memory.huge_pages = HUGE_PAGES_TRY;
    size->segment_bytes = bytes;
    size->extension_bytes = bare_bytes ? size_sub(bytes, bare_bytes) : 0;
    size->has_extension_bytes = split ? bare_bytes != 0 : query->split_extensions;
    size->warning[0] = '\0';
    size->sizing = SIZING_EXACT;
}

void size_as_owner(void *result, const void *argument)
{
    const SizeQuery *query = argument;
    const Location *location = &query->cluster->location;
    Size *size = result;
    CLEANUP(inputs_free) SizeInputs inputs = { 0 };
    Error error;

    size->version = location->version;
    child_lock_place(location_path(location), query->cluster->owner.uid);
    int r = inputs_read(query, &inputs, &error);
    watch(location, &inputs);
    if (r < 0) {
        refuse_inputs(size, query, r, &error);
        return;
    }

    const Setting *shared_buffers = settings_find(&inputs.all, "shared_buffers");
    SET(size->place, shared_buffers ? shared_buffers->place : "PostgreSQL's default");
    size->memory = inputs.memory;
    size->max_connections = estimate_connections(&inputs.all);
    size->has_passing_options = inputs.has_passing_options;
    if (query->may_run_binary && !location->binary[0])
        size->problem = problem(REASON_NO_BINARY, "no server binary was found");
    else if (query->may_run_binary)
        size->problem = inputs_check_trust(query, &inputs);

    /* A chmod that makes a file trusted changes no setting, and yet has to bring a new probe. */
    size->fingerprint = inputs_fingerprint(location, &inputs);
    if (size->problem.id == REASON_UNTRUSTED)
        size->fingerprint = hash_text(size->fingerprint, size->problem.cause) >> 1 | 1;
    size->is_unchanged = size->fingerprint == query->known_fingerprint;
    if (size->is_unchanged)
        return;

    /* First, so that it is there even if the probe never returns. */
    r = take_estimate(&inputs, size, &error);
    if (query->may_run_binary && size->problem.id == REASON_NONE)
        take_probe(query, &inputs, size);
    if (r < 0 && size->sizing != SIZING_EXACT && size->problem.id != REASON_CONFIG_ERROR)
        refuse_config(size, query, error.text);
}

static bool is_sane(const Size *size, const SizeQuery *query)
{
    ReasonId id = size->problem.id;

    return (unsigned)size->sizing <= SIZING_ESTIMATE &&
           (id == REASON_NONE || (id >= REASON_NO_BINARY && id <= REASON_NO_ANSWER)) &&
           (unsigned)size->memory.huge_pages <= HUGE_PAGES_ON && size->segment_bytes <= SIZE_BYTES_MAX &&
           size->fingerprint <= INT64_MAX && (!size->is_unchanged || query->known_fingerprint);
}

void size_sanitize(Size *size, const SizeQuery *query, int error)
{
    bool *flags[] = { &size->memory.sysv, &size->start_fails, &size->is_unchanged, &size->has_extension_bytes,
                      &size->has_passing_options };

    SANITIZE_TEXT(size->problem.cause);
    SANITIZE_TEXT(size->problem.remedy);
    SANITIZE_TEXT(size->warning);
    SANITIZE_TEXT(size->place);
    SANITIZE_TEXT(size->largest_rest);
    FOR_EACH(flag, flags, ARRAY_SIZE(flags))
        sanitize_bool(*flag);
    if (!is_sane(size, query)) {
        *size = (Size){ .version = query->cluster->location.version };
        error = -ECHILD;
    }
    /* The settings of `plan -c` are in no file, so there is nothing to apply. */
    if (query->cluster->is_imagined && size->problem.id == REASON_CONFIG_ERROR)
        PRINT(size->problem.remedy, "%sCorrect it, and plan again.",
              size->start_fails ? "PostgreSQL cannot start with that config. " : "");
    if (query->cluster->is_imagined && size->problem.id == REASON_NO_BINARY)
        SET(size->problem.remedy,
            "For an exact size, install that version, or name its server with --postgres.");
    if (error == 0 || size->is_unchanged)
        return;

    /* Its estimate stays, if it got that far. */
    size->sizing = size->sizing == SIZING_NONE ? SIZING_NONE : SIZING_ESTIMATE;
    size->start_fails = false;
    OwnerName owner = owner_name(query->cluster->owner.uid);
    if (error == -ETIME)
        size->problem =
            problem(REASON_NO_ANSWER, MESSAGE("sizing it as %s gave no answer in time", owner.text));
    else
        size->problem = problem(REASON_PROBE_FAILED, MESSAGE("sizing it as %s failed", owner.text));
}
