/* From whatever is known of a cluster to its data directory, config, binary and postmaster. */
#include "base/clock.h"
#include "base/file.h"
#include "kernel/mounts.h"
#include "postgres/layouts.h"
#include "postgres/options.h"

static Path in_data(const Site *site, const char *name)
{
    return path_format("%s%s/%s", tree_root(), site->data_directory, name);
}

static void start_from_process(Site *site)
{
    char binary[PATH_BYTES] = "";

    site->problem = process_data_directory(site->usage.pid, site->data_directory);
    if (site->problem < 0 ||
        readlink(TREE(PATH("/proc/%d/exe", site->usage.pid)), binary, sizeof binary - 1) < 0)
        return;
    /* After a package upgrade, the next start runs the new file of that name. */
    if (text_ends_with(binary, " (deleted)"))
        *strrchr(binary, ' ') = '\0';
    SET(site->binary, binary);
}

/* The config may name the data directory, and "-D" may be a directory that holds nothing but the config. */
static void follow_conf(Site *site)
{
    CLEANUP(settings_free) Settings settings = { 0 };

    if (!site->conf[0] && file_exists(in_data(site, "postgresql.conf").text))
        PRINT(site->conf, "%s/postgresql.conf", site->data_directory);
    if (!site->conf[0])
        return;

    Path directory = path_parent(site->conf);
    const char *debian_name = layout_debian_name(directory.text);
    settings_read_file(&settings, site->conf, NULL);
    const Setting *named = settings_find(&settings, "data_directory");
    if (site->data_directory[0] && !text_equal(site->data_directory, directory.text))
        return;
    if (named && named->value[0] == '/')
        SET(site->data_directory, named->value);
    else if (debian_name)
        PRINT(site->data_directory, "/var/lib/postgresql/%s", debian_name);
    else if (file_exists(TREE(PATH("%s/PG_VERSION", directory.text))))
        SET(site->data_directory, directory.text);
    if (debian_name && !site->version)
        site->version = (unsigned)strtoul(debian_name, NULL, 10);
}

static void learn_from_last_start(Site *site)
{
    CLEANUP(words_free) Words arguments = { 0 };
    CLEANUP(settings_free) Settings last = { 0 };

    if (options_last_arguments(site, &arguments) < 0)
        return;
    settings_read_arguments(&last, arguments.items + 1, arguments.count - 1, "", NULL);

    /* A copied data directory brings along the postmaster.opts of its source. */
    const Setting *conf = settings_find(&last, "config_file"), *given = settings_find(&last, "-D");
    Path given_directory =
        tree_canonical(given && given->value[0] == '/' ? given->value : site->data_directory);
    bool is_own = site->usage.pid || text_equal(given_directory.text, site->data_directory);
    if (!site->conf[0] && is_own && conf && conf->value[0] == '/')
        SET(site->conf, conf->value);
    else if (!site->conf[0] && is_own && file_exists(TREE(PATH("%s/postgresql.conf", given_directory.text))))
        PRINT(site->conf, "%s/postgresql.conf", given_directory.text);
    if (!site->binary[0] && arguments.items[0][0] == '/' && file_exists(TREE(arguments.items[0])))
        SET(site->binary, arguments.items[0]);

    /* pg_upgrade starts both clusters with -b, and only the new one without fsync. */
    if (words_have(&arguments, "-b"))
        site->upgrade_role = settings_find(&last, "fsync") ? UPGRADE_TARGET : UPGRADE_SOURCE;
}

static void read_data_directory(Site *site, pid_t likely_pid)
{
    char version[16];
    struct stat status;

    SET(site->data_directory, tree_canonical(site->data_directory).text);
    if (file_read_line(in_data(site, "PG_VERSION").text, version, sizeof version) == -EACCES)
        site->problem = -EACCES;
    if (version[0]) {
        /* Another major lives here now, so the binary that we knew is of no use. */
        if (site->version && site->version != strtoul(version, NULL, 10))
            site->binary[0] = '\0';
        site->version = (unsigned)strtoul(version, NULL, 10);
    }
    /* A base backup copies the control file last. Under --root, nothing needs it. */
    site->exists = version[0] && (*tree_root() || file_exists(in_data(site, "global/pg_control").text));
    if (!site->exists && file_exists(in_data(site, "global/pg_control.old").text))
        site->dormancy = DORMANT_UPGRADED;

    site->usage = usage_observe(site->data_directory, likely_pid);
    if (stat(TREE(site->data_directory), &status) == 0) {
        site->has_other_owner = getuid() && status.st_uid && status.st_uid != getuid();
        if (site->exists)
            site->inode = hash_bytes(status.st_dev, &status.st_ino, sizeof status.st_ino) >> 1;
    }
    if (stat(in_data(site, "postmaster.opts").text, &status) == 0)
        site->last_start_usec = SECONDS(status.st_mtim.tv_sec) + (uint64_t)status.st_mtim.tv_nsec / 1000;
    /* A start in the future, by a clock that is not set yet, wraps around to long ago. */
    site->started_this_boot =
        site->usage.pid || (site->last_start_usec &&
                            clock_usec(CLOCK_REALTIME) - site->last_start_usec < clock_usec(CLOCK_BOOTTIME));
    learn_from_last_start(site);

    if (!site->conf[0] && (file_exists(in_data(site, "postgresql.conf").text) ||
                           !layout_find_debian_conf(site->data_directory, site->conf)))
        PRINT(site->conf, "%s/postgresql.conf", site->data_directory);
    site->patroni = file_exists(in_data(site, "patroni.dynamic.json").text) ||
                    file_exists(TREE(PATH("%s/postgresql.base.conf", path_parent(site->conf).text)));
}

static void locate_as_owner(void *report, const void *argument)
{
    Site *site = report;
    bool booting = *(const bool *)argument;
    pid_t likely_pid = site->usage.pid;

    if (likely_pid)
        start_from_process(site);
    site->usage = (Usage){ 0 };
    if (site->problem < 0)
        return;

    site->postponed = booting && (!path_is_at_hand(site->conf) || !path_is_at_hand(site->data_directory));
    if (site->postponed)
        return;
    if (!site->data_directory[0] || !file_exists(in_data(site, "PG_VERSION").text))
        follow_conf(site);
    site->postponed = booting && !path_is_at_hand(site->data_directory);
    if (site->data_directory[0] && !site->postponed)
        read_data_directory(site, likely_pid);

    site->has_conf = site->conf[0] && (file_exists(TREE(site->conf)) || errno != ENOENT);
    if (!site->binary[0])
        layout_find_binary(site->data_directory, site->version, site->binary);
    if (site->dormancy == AWAKE && !site->patroni)
        site->dormancy = layout_dormancy(site);
}

int cluster_locate(Owner owner, bool booting, uint64_t timeout_usec, Site *site)
{
    int r = errand_run(owner, &(Errand){ locate_as_owner, &booting, site, sizeof *site, timeout_usec, NULL });

    TRUST_TEXT(site->data_directory);
    TRUST_TEXT(site->conf);
    TRUST_TEXT(site->binary);
    bool *flags[] = { &site->exists,  &site->has_conf,          &site->postponed,
                      &site->patroni, &site->started_this_boot, &site->has_other_owner };
    FOR_EACH(flag, flags, ARRAY_SIZE(flags))
        trust_bool(*flag);
    usage_trust(&site->usage);
    if ((unsigned)site->dormancy > DORMANT_UPGRADED)
        site->dormancy = AWAKE;
    if (r < 0 || site->problem > 0 || site->problem < -4095)
        site->problem = r < 0 ? r : -EIO;
    return site->problem;
}

static void observe_as_owner(void *report, const void *argument)
{
    const Site *site = argument;
    *(Usage *)report = usage_observe(site->data_directory, site->usage.pid);
}

void cluster_observe(Owner owner, Site *site)
{
    Usage usage = { 0 };

    if (!site->data_directory[0] || site->postponed || site->problem == -ETIME ||
        errand_run(owner,
                   &(Errand){ observe_as_owner, site, &usage, sizeof usage, LOCATE_TIMEOUT_USEC, NULL }) < 0)
        return;
    usage_trust(&usage);
    site->usage = usage;
}
