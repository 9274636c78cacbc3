/* From whatever is known of a cluster to its data directory, config, binary and postmaster. */
#include "postgres/conf/settings.h"
#include "postgres/find/steps.h"

static Path in_data(const Location *location, const char *name)
{
    return tree_path(PATH("%s/%s", location->data_directory, name));
}

/* All of a stranger's places count as one, so that no user can collect many stuck children. */
static void lock_place(const Cluster *cluster, const char *path)
{
    child_lock_place(cluster->is_stranger ? "" : path, cluster->owner.uid);
}

/* Names the directory above the cluster's own that keeps the owner from `file`, if there is one. */
static void note_unreadable(Location *location, const char *file)
{
    location->problem = -EACCES;
    location->has_files = true;
    for (Path above = path_parent(path_parent(file).text); above.text[1]; above = path_parent(above.text))
        if (access(TREE(above.text), X_OK) < 0 && errno == EACCES)
            SET(location->closed_directory, above.text);
}

static void start_from_process(Location *location, const Cluster *cluster)
{
    char binary[PATH_BYTES] = "";

    location->problem = process_data_directory(location->usage.pid, location->data_directory);
    if (location->problem < 0)
        return;
    lock_place(cluster, location->data_directory);
    location->problem = process_confirm_directory(location->usage.pid, location->data_directory);
    if (location->problem < 0 ||
        readlink(proc_path(location->usage.pid, "exe").text, binary, sizeof binary - 1) < 0)
        return;
    /* After a package upgrade, the next start runs the new file of that name. */
    if (text_ends_with(binary, " (deleted)"))
        *strrchr(binary, ' ') = '\0';
    SET(location->binary, binary);
}

/* The config may name the data directory, and "-D" may be a directory that holds nothing but the config. */
static void follow_conf(Location *location)
{
    CLEANUP(settings_free) Settings settings = { 0 };

    if (!location->conf[0] && file_exists(in_data(location, "postgresql.conf").text))
        PRINT(location->conf, "%s/postgresql.conf", location->data_directory);
    if (!location->conf[0])
        return;

    Path directory = path_parent(location->conf);
    const char *debian_name = layout_debian_name(directory.text);
    if (settings_read_file(&settings, location->conf, NULL) == -EACCES && !location->data_directory[0]) {
        note_unreadable(location, location->conf);
        return;
    }
    const Setting *named = settings_find(&settings, "data_directory");
    if (location->data_directory[0] && !text_equal(location->data_directory, directory.text))
        return;
    if (named && named->value[0] == '/')
        SET(location->data_directory, named->value);
    else if (debian_name)
        PRINT(location->data_directory, "/var/lib/postgresql/%s", debian_name);
    else if (file_exists(TREE(PATH("%s/PG_VERSION", directory.text))))
        SET(location->data_directory, directory.text);
    if (debian_name && !location->version)
        location->version = (unsigned)strtoul(debian_name, NULL, 10);
}

int locate_last_arguments(const Location *location, Words *ret)
{
    if (location->usage.pid && process_arguments(location->usage.pid, ret) == 0)
        return 0;

    AUTO_FREE char *text = NULL;
    int r = file_read(TREE(PATH("%s/postmaster.opts", location->data_directory)), &text, NULL);
    if (r < 0)
        return r;

    /* The server writes `binary "one" "two"` and escapes nothing. */
    char *cursor = text_trim(text), *end = strstr(cursor, " \"");
    if (end && text_ends_with(end + 2, "\""))
        end[strlen(end) - 1] = '\0';
    for (size_t gap = 2; end; gap = 3, end = strstr(cursor, "\" \"")) {
        *end = '\0';
        words_add(ret, cursor);
        cursor = end + gap;
    }
    words_add(ret, cursor);
    return 0;
}

static void learn_from_last_start(Location *location)
{
    CLEANUP(words_free) Words arguments = { 0 };
    CLEANUP(settings_free) Settings last = { 0 };

    if (locate_last_arguments(location, &arguments) < 0)
        return;
    settings_read_arguments(&last, arguments.items + 1, arguments.count - 1, "", NULL);

    /* A copied data directory brings along the postmaster.opts of its source. */
    const Setting *conf = settings_find(&last, "config_file"), *given = settings_find(&last, "-D");
    Path given_directory =
        tree_canonical(given && given->value[0] == '/' ? given->value : location->data_directory);
    bool is_own = location->usage.pid || text_equal(given_directory.text, location->data_directory);
    if (!location->conf[0] && is_own && conf && conf->value[0] == '/')
        SET(location->conf, conf->value);
    else if (!location->conf[0] && is_own &&
             file_exists(TREE(PATH("%s/postgresql.conf", given_directory.text))))
        PRINT(location->conf, "%s/postgresql.conf", given_directory.text);
    if (!location->binary[0] && arguments.items[0][0] == '/' && file_exists(TREE(arguments.items[0])))
        SET(location->binary, arguments.items[0]);

    /* pg_upgrade starts both clusters with -b, and only the new one without fsync. */
    if (words_have(&arguments, "-b"))
        location->upgrade_role = settings_find(&last, "fsync") ? UPGRADE_TARGET : UPGRADE_SOURCE;
}

static void read_data_directory(Location *location, pid_t likely_pid)
{
    char version[16];
    struct stat status;

    SET(location->data_directory, tree_canonical(location->data_directory).text);
    if (file_read_line(in_data(location, "PG_VERSION").text, version, sizeof version) == -EACCES)
        note_unreadable(location, PATH("%s/PG_VERSION", location->data_directory));
    location->has_files |= version[0] || location->problem < 0;
    if (version[0]) {
        /* Another major lives here now, so the binary that we knew is of no use. */
        if (location->version && location->version != strtoul(version, NULL, 10))
            location->binary[0] = '\0';
        location->version = (unsigned)strtoul(version, NULL, 10);
    }
    /* A base backup copies the control file last. Under --root, nothing needs it. */
    location->exists =
        version[0] && (*tree_root() || file_exists(in_data(location, "global/pg_control").text));
    if (!location->exists && file_exists(in_data(location, "global/pg_control.old").text))
        location->dormancy = DORMANT_UPGRADED;

    location->usage = usage_of_directory(location->data_directory, likely_pid);
    if (stat(TREE(location->data_directory), &status) == 0) {
        location->has_other_owner = getuid() && status.st_uid && status.st_uid != getuid();
        if (location->exists)
            location->inode = hash_bytes(status.st_dev, &status.st_ino, sizeof status.st_ino) >> 1;
    }
    if (stat(in_data(location, "postmaster.opts").text, &status) == 0)
        location->last_start_usec = SECONDS(status.st_mtim.tv_sec) + (uint64_t)status.st_mtim.tv_nsec / 1000;
    /* A start in the future, by a clock that is not set yet, wraps around to long ago. */
    location->started_this_boot =
        location->usage.pid ||
        (location->last_start_usec &&
         clock_usec(CLOCK_REALTIME) - location->last_start_usec < clock_usec(CLOCK_BOOTTIME));
    learn_from_last_start(location);

    if (!location->conf[0] && (file_exists(in_data(location, "postgresql.conf").text) ||
                               !layout_find_debian_conf(location->data_directory, location->conf)))
        PRINT(location->conf, "%s/postgresql.conf", location->data_directory);
    location->patroni = file_exists(in_data(location, "patroni.dynamic.json").text) ||
                        file_exists(TREE(PATH("%s/postgresql.base.conf", path_parent(location->conf).text)));
}

/* start.conf stays while an editor has postgresql.conf out of the way. */
static void check_debian_files(Location *location)
{
    Path directory = path_parent(location->conf);

    if (!layout_debian_name(directory.text))
        return;
    child_watch(directory.text, false);
    location->has_files = location->has_conf || file_exists(TREE(PATH("%s/start.conf", directory.text)));
    if (access(TREE(location->conf), R_OK) < 0 && errno == EACCES && location->problem == 0)
        note_unreadable(location, location->conf);
}

static bool is_postponed(Location *location, const char *path)
{
    location->postponed = child_must_postpone(path);
    return location->postponed;
}

void locate_as_owner(Location *location, const Cluster *cluster)
{
    pid_t likely_pid = location->usage.pid;

    if (likely_pid)
        start_from_process(location, cluster);
    if (location->problem < 0) {
        location->usage = (Usage){ 0 };
        return;
    }
    if (is_postponed(location, location->conf) || is_postponed(location, location->data_directory))
        return;

    if (!likely_pid)
        lock_place(cluster, location_path(location));
    if (!location->data_directory[0] || !file_exists(in_data(location, "PG_VERSION").text)) {
        follow_conf(location);
        lock_place(cluster, location_path(location));
    }
    if (location->data_directory[0] && !is_postponed(location, location->data_directory))
        read_data_directory(location, likely_pid);

    location->has_conf = location->conf[0] && (file_exists(TREE(location->conf)) || errno != ENOENT);
    check_debian_files(location);
    if (!location->binary[0])
        layout_find_binary(location->data_directory, location->version, location->binary);
    if (location->dormancy == AWAKE && !location->patroni)
        location->dormancy = layout_dormancy(location);
}

void location_sanitize(Location *location, int error)
{
    bool *flags[] = { &location->has_files,        &location->exists,    &location->has_conf,
                      &location->has_other_owner,  &location->postponed, &location->patroni,
                      &location->started_this_boot };

    SANITIZE_TEXT(location->data_directory);
    SANITIZE_TEXT(location->conf);
    SANITIZE_TEXT(location->binary);
    SANITIZE_TEXT(location->closed_directory);
    FOR_EACH(flag, flags, ARRAY_SIZE(flags))
        sanitize_bool(*flag);
    usage_sanitize(&location->usage);
    if ((unsigned)location->dormancy > DORMANT_UPGRADED)
        location->dormancy = AWAKE;
    if (location->problem > 0 || location->problem < -4095)
        location->problem = -EIO;
    if (error == 0)
        return;

    /* A server that it was told of still runs, but what it had seen of that may be out of date. */
    location->problem = error;
    location->has_files = true;
    location->usage = (Usage){ .pid = location->usage.pid,
                               .touches_huge_pages = location->usage.touches_huge_pages,
                               .nodes = NODES_ALL };
}

static void observe_as_owner(void *result, const void *argument)
{
    const Cluster *cluster = argument;
    Location *location = result;

    child_lock_place(location->data_directory, cluster->owner.uid);
    location->usage = usage_of_directory(location->data_directory, location->usage.pid);
}

void look_observe(Look *look)
{
    CLEANUP(children_free) Children children = { 0 };

    FOR_EACH_IN(cluster, look->clusters) {
        Location *location = &cluster->location;
        if (cluster->ours && location->data_directory[0] && !location->postponed &&
            location->problem != -ETIME)
            *ADD_TO(children) = (Child){ .owner = cluster->owner,
                                         .run = observe_as_owner,
                                         .argument = cluster,
                                         .result = location,
                                         .result_bytes = sizeof *location,
                                         .patience_usec = BRIEF_USEC };
    }
    children_run(children.items, children.count, look->inheritance);
    FOR_EACH_IN(child, children)
        location_sanitize(child->result, child->error);
}
