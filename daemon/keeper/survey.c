/* Which clusters there are: the discovered ones as the config amends them, and the one that is asked for. */
#include "base/file.h"
#include "keeper/round.h"
#include "postgres/layouts.h"

#define UNNAMED "default"

bool focus_is_pointed(const Focus *focus)
{
    return focus && (focus->data_directory || focus->conf || focus->binary || focus->what_if.count);
}

static Cluster *find_by_name(const Round *round, const char *name)
{
    Cluster *found = NULL;

    FOR_EACH(cluster, round->clusters, round->cluster_count)
        if (text_equal(cluster->name, name) && (!found || cluster->ours > found->ours))
            found = cluster;
    return found;
}

static Cluster *find_by_directory(const Round *round, const char *directory)
{
    Cluster *found = NULL;

    FOR_EACH(cluster, round->clusters, round->cluster_count) {
        bool is_callers = round->request && cluster->owner.uid == round->request->uid;
        if (text_equal(cluster->site.data_directory, directory) &&
            (!found || is_callers || cluster->ours > found->ours))
            found = cluster;
    }
    return found;
}

/* Also by its data directory, and by Debian's name or unit instance ("15-main") where a section renamed it.
 */
static Cluster *find_as_asked(const Round *round, const char *name)
{
    Cluster *found = find_by_name(round, name);
    if (found || name[0] == '/')
        return found ? found : find_by_directory(round, name);

    Path debian = path_format("%s", name);
    char *separator = debian.text + strspn(debian.text, "0123456789.");
    if (*separator == '-')
        *separator = '/';
    FOR_EACH(cluster, round->clusters, round->cluster_count)
        if (cluster->configured &&
            text_equal(cluster->site.conf, PATH(DEBIAN_CONF_ROOT "/%s/postgresql.conf", debian.text)))
            return cluster;
    return find_by_name(round, debian.text);
}

static void amend(Cluster *cluster, const ClusterConfig *section)
{
    ClusterConfig *config = &cluster->config;

    if (section->name)
        SET(cluster->name, section->name);
    if (section->postgres)
        SET(cluster->site.binary, section->postgres);
    if (section->postgresql_conf && !text_equal(cluster->site.conf, section->postgresql_conf)) {
        SET(cluster->site.conf, section->postgresql_conf);
        cluster->site.has_conf = true;
    }
    cluster->takes_unnamed |= !section->name;
    cluster->ours = true;
    if (!cluster->configured) {
        cluster->configured = true;
        *config = *section;
        return;
    }

    /* Described twice: room for both descriptions. */
    if (!config->options.count)
        config->options = section->options;
    if (section->shared_buffers_bytes > config->shared_buffers_bytes) {
        config->shared_buffers_bytes = section->shared_buffers_bytes;
        config->shared_buffers_place = section->shared_buffers_place;
    }
    config->extension_overhead_bytes =
        MAX(config->extension_overhead_bytes, section->extension_overhead_bytes);
    config->priority = config->priority ? config->priority : section->priority;
    config->enabled &= section->enabled;
}

static void remove_cluster(Round *round, Cluster *cluster)
{
    memmove(cluster, cluster + 1,
            (size_t)(round->clusters + --round->cluster_count - cluster) * sizeof *cluster);
}

/* `known` is the discovered cluster that the section is about, or NULL. */
static void add_section(Round *round, const ClusterConfig *section, Cluster *known)
{
    Cluster candidate = { 0 };
    const char *name = section->name ? section->name : "";
    bool has_user =
        section->user && owner_find(section->user, &candidate.owner) == 0 && candidate.owner.uid != 0;

    if (section->user && !has_user)
        words_add_format(&round->warnings,
                         "%s: user: \"%s\" is root or does not exist; using the owner of the data directory",
                         section->place, section->user);
    if (known && !section->data_directory && (!has_user || candidate.owner.uid == known->owner.uid)) {
        amend(known, section);
        return;
    }

    if (known) {
        SET(candidate.name, known->name);
        SET(candidate.site.data_directory, known->site.data_directory);
        candidate.debian = known->debian;
    }
    Path debian_directory = path_format(DEBIAN_CONF_ROOT "/%s", name);
    if (section->postgresql_conf)
        SET(candidate.site.conf, section->postgresql_conf);
    else if (!section->data_directory && layout_debian_name(debian_directory.text))
        PRINT(candidate.site.conf, "%s/postgresql.conf", debian_directory.text);
    if (section->data_directory || name[0] == '/')
        SET(candidate.site.data_directory, section->data_directory ? section->data_directory : name);
    SET(candidate.site.binary, section->postgres);
    if (!candidate.site.data_directory[0] && !candidate.site.conf[0])
        SET(candidate.name, UNNAMED);

    ptrdiff_t known_at = known ? known - round->clusters : -1;
    Cluster *cluster = candidate_add(round, &candidate, has_user);
    amend(cluster, section);
    if (known_at < 0 || cluster == &round->clusters[known_at])
        return;

    /* The section has taken its name for another directory; while it runs, it goes by its own. */
    known = &round->clusters[known_at];
    if (known->site.usage.pid)
        SET(known->name, known->site.data_directory);
    else
        remove_cluster(round, known);
}

static int rank_as_the_one(const Cluster *cluster)
{
    if (!cluster->ours || !cluster->config.enabled)
        return 0;
    if (!cluster->site.exists && !cluster->site.postponed && cluster->site.problem == 0 &&
        !cluster->configured)
        return 1;
    return cluster->site.usage.pid || cluster->site.dormancy == AWAKE ? 3 : 2;
}

static int add_unnamed(Round *round, const ClusterConfig *section, Error *error)
{
    CLEANUP(words_free) Words names = { 0 };
    Cluster *one = NULL;
    int best = 1;

    FOR_EACH(cluster, round->clusters,
             section->data_directory || section->postgresql_conf ? 0 : round->cluster_count) {
        if (rank_as_the_one(cluster) > best)
            words_free(&names);
        if (rank_as_the_one(cluster) >= best) {
            best = rank_as_the_one(cluster);
            words_add(&names, cluster->name);
            one = cluster;
        }
    }
    if (names.count < 2) {
        add_section(round, section, one);
        return 0;
    }

    error_set(error, 0,
              "%s: keys before any section describe the host's one cluster, but it has %zu (%s, %s%s); put "
              "them under [cluster NAME]",
              section->place, names.count, names.items[0], names.items[1], names.count > 2 ? ", ..." : "");
    if (!round->keeper->is_daemon && round->mode == PLAN_FULL)
        return -EINVAL;

    /* A second cluster must not cost the first its pages. */
    words_add(&round->warnings, error->text);
    FOR_EACH(record, round->state.records, round->state.count)
        if (record->takes_unnamed && find_by_name(round, record->name))
            amend(find_by_name(round, record->name), section);
    return 0;
}

static void add_named(Round *round)
{
    const Config *config = round->keeper->config;

    FOR_EACH(section, config->clusters, config->cluster_count) {
        Cluster *known = section->name ? find_by_name(round, section->name) : NULL;
        /* Anyone can claim a directory, so for such a name the section finds the true owner by itself. */
        if (section->name)
            add_section(round, section, known && known->debian && !known->configured ? known : NULL);
    }
}

static bool section_is_about(const ClusterConfig *section, const Cluster *cluster, const Focus *focus)
{
    if (section->data_directory)
        return text_equal(section->data_directory, cluster->site.data_directory) ||
               (focus->data_directory && text_equal(section->data_directory, focus->data_directory));
    if (section->postgresql_conf)
        return text_equal(section->postgresql_conf, cluster->site.conf);
    return !section->name || text_equal(section->name, cluster->name);
}

static int add_pointed(Round *round, Error *error)
{
    const Focus *focus = round->focus;
    const Config *config = round->keeper->config;
    Cluster candidate = { .site.version = focus->data_directory ? 0 : focus->version };

    SET(candidate.site.data_directory, focus->data_directory);
    SET(candidate.site.conf, focus->conf);
    SET(candidate.site.binary, focus->binary);
    Cluster *cluster = candidate_add(round, &candidate, false);
    Site *site = &cluster->site;

    bool is_described = focus->conf || focus->binary || focus->what_if.count || focus->version;
    if (focus->conf && !site->has_conf)
        return error_set(error, -EINVAL, "--postgresql-conf %s: there is no such file", focus->conf);
    if (!site->exists && !site->has_conf && !is_described)
        return error_set(
            error, -EINVAL,
            "-D %s: no cluster is there; to plan for one that is yet to be made, add its settings with -c",
            focus->data_directory);

    Path conf_directory = path_parent(site->conf);
    if (layout_debian_name(conf_directory.text) || !cluster->name[0])
        SET(cluster->name, cluster->name[0] ? layout_debian_name(conf_directory.text) : "new");
    FOR_EACH(section, config->clusters, config->cluster_count)
        if (section_is_about(section, cluster, focus))
            amend(cluster, section);
    if (focus->binary)
        SET(site->binary, focus->binary);
    if (focus->conf)
        SET(site->conf, focus->conf);
    if (focus->version && focus->version != site->version && (focus->estimate || !site->exists)) {
        site->version = focus->version;
        if (!focus->binary)
            layout_find_binary("", focus->version, site->binary);
    }
    site->dormancy = AWAKE;
    cluster->ours = cluster->config.enabled = true;
    return 0;
}

/* Makes the asked directory one of the clusters, and spells it as they do. */
static int add_asked_directory(Round *round, Path *directory, Error *error)
{
    const Request *request = round->request;
    bool is_root = request->uid == 0 || request->uid == geteuid();

    if (find_by_directory(round, directory->text))
        return 0;
    if (directory->text[0] != '/')
        return error_set(error, -EINVAL, "the data directory \"%s\" is not an absolute path",
                         directory->text);
    if (!may_reserve(round->keeper->config, request->uid))
        return error_set(error, -EPERM,
                         "%s is no known cluster, and only those who may reserve can have it looked at",
                         directory->text);

    Cluster candidate = { .owner = owner_of_path(directory->text) };
    if (!is_root && candidate.owner.uid != request->uid)
        return error_set(error, -EPERM, "%s is not a directory of %s's", directory->text,
                         owner_name(request->uid).text);
    SET(candidate.site.data_directory, directory->text);
    const Cluster *cluster = candidate_add(round, &candidate, candidate.owner.uid != 0);
    if (!cluster->site.exists && !cluster->configured && cluster->site.problem == 0)
        return error_set(error, -ESRCH, "%s is not a PostgreSQL data directory", directory->text);
    SET(directory->text, cluster->site.data_directory);
    return 0;
}

static int find_asked(Round *round, const char *directory, Error *error)
{
    const Request *request = round->request;

    if (request->cluster[0] || directory[0]) {
        round->asked =
            directory[0] ? find_by_directory(round, directory) : find_as_asked(round, request->cluster);
        if (!round->asked)
            return error_set(error, -ESRCH, "there is no cluster \"%s%s\"; `hugekeep status` lists them",
                             request->cluster, directory);
        return 0;
    }
    FOR_EACH(cluster, round->clusters, round->cluster_count)
        if (request->pid && cluster->site.usage.pid == request->pid && cluster->owner.uid == request->uid &&
            cluster->ours && cluster->config.enabled) {
            round->asked = cluster;
            round->asked_by_itself = true;
        }
    return 0;
}

/* `pg_upgrade --check` leaves the same mark as an upgrade. Only a successor that has run since tells them
 * apart. */
static void retire_upgraded(const Round *round, Cluster *old)
{
    FOR_EACH(cluster, round->clusters, old->site.upgrade_role == UPGRADE_SOURCE ? round->cluster_count : 0)
        if (cluster->owner.uid == old->owner.uid && cluster->site.version > old->site.version &&
            cluster->site.upgrade_role == UPGRADE_NONE &&
            cluster->site.last_start_usec > old->site.last_start_usec)
            old->site.dormancy = DORMANT_UPGRADED;
}

static int compare_names(const void *a, const void *b)
{
    return strverscmp(((const Cluster *)a)->name, ((const Cluster *)b)->name);
}

int round_survey(Round *round, Error *error)
{
    if (focus_is_pointed(round->focus))
        return add_pointed(round, error);

    const Config *config = round->keeper->config;
    Path directory = path_format("%s", round->request ? round->request->data_directory : "");

    if (config->discovery)
        discover(round);
    add_named(round);
    /* Before the unnamed keys, which may be about this very cluster. */
    int r = round->request && directory.text[0] ? add_asked_directory(round, &directory, error) : 0;
    FOR_EACH(cluster, round->clusters, round->cluster_count)
        retire_upgraded(round, cluster);
    FOR_EACH(section, config->clusters, config->cluster_count)
        if (r == 0 && !section->name)
            r = add_unnamed(round, section, error);
    if (r < 0)
        return r;

    FOR_EACH(cluster, round->clusters, round->cluster_count) {
        round->booting &= !cluster->site.started_this_boot;
        if (round->focus && !cluster->site.version)
            cluster->site.version = round->focus->version;
    }
    if (round->clusters)
        qsort(round->clusters, round->cluster_count, sizeof(Cluster), compare_names);
    return round->request ? find_asked(round, directory.text, error) : 0;
}

static bool same_use(const Host *a, const Host *b)
{
    for (size_t p = 0; p < a->pool_count; p++)
        if (pool_in_use(&a->pools[p]) != pool_in_use(&b->pools[p]))
            return false;
    return true;
}

/* A server that maps its segment between our look at it and our look at the pool would be counted twice,
 * once as a neighbour. So the clusters are looked at between two readings that agree. */
int round_observe(Round *round, Error *error)
{
    for (int tries = 4;; tries--) {
        Host before = round->host;
        int r = kernel_read_host(round->keeper->kernel, &round->host, error);
        if (r < 0 || !tries || same_use(&before, &round->host))
            return r;
        FOR_EACH(cluster, round->clusters, round->cluster_count)
            if (cluster->ours)
                cluster_observe(cluster->owner, &cluster->site);
    }
}
