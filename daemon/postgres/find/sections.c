/* What hugekeep.conf and the flags of `plan` say of clusters: which they add, and which they amend. */
#include "postgres/find/steps.h"

#define UNNAMED "default"
#define NOT_KNOWN SIZE_MAX

static void amend(Cluster *cluster, const ClusterConfig *section)
{
    ClusterConfig *config = &cluster->config;

    if (section->name)
        SET(cluster->name, section->name);
    if (section->postgres)
        SET(cluster->location.binary, section->postgres);
    if (section->postgresql_conf && !text_equal(cluster->location.conf, section->postgresql_conf)) {
        SET(cluster->location.conf, section->postgresql_conf);
        cluster->location.has_conf = true;
    }
    cluster->takes_unnamed |= !section->name;
    cluster->ours = true;
    if (!cluster->configured) {
        cluster->configured = true;
        *config = *section;
        return;
    }

    /* Two sections are about it, say one by name and one by directory. It gets room for the larger. */
    if (!config->options.count)
        config->options = section->options;
    if (section->postgres)
        config->postgres = section->postgres;
    if (section->postgresql_conf)
        config->postgresql_conf = section->postgresql_conf;
    if (section->shared_buffers_bytes > config->shared_buffers_bytes) {
        config->shared_buffers_bytes = section->shared_buffers_bytes;
        config->shared_buffers_place = section->shared_buffers_place;
    }
    config->extension_overhead_bytes =
        MAX(config->extension_overhead_bytes, section->extension_overhead_bytes);
    config->priority = config->priority ? config->priority : section->priority;
    config->enabled &= section->enabled;
}

/* A section, and the discovered cluster that it is about. */
typedef struct {
    const ClusterConfig *section;
    size_t known; /* an index, or NOT_KNOWN */
} Subject;

static void describe_place(Cluster *cluster, const ClusterConfig *section, const Cluster *known)
{
    Location *location = &cluster->location;
    const char *name = section->name ? section->name : "";
    Path debian_directory = path_format(DEBIAN_CONF_ROOT "/%s", name);

    if (known) {
        SET(cluster->name, known->name);
        SET(location->data_directory, known->location.data_directory);
        cluster->debian = known->debian;
    }
    if (section->postgresql_conf)
        SET(location->conf, section->postgresql_conf);
    else if (!section->data_directory && layout_debian_name(debian_directory.text))
        PRINT(location->conf, "%s/postgresql.conf", debian_directory.text);
    if (section->data_directory || name[0] == '/')
        SET(location->data_directory, section->data_directory ? section->data_directory : name);
    SET(location->binary, section->postgres);
    if (!location->data_directory[0] && !location->conf[0])
        SET(cluster->name, UNNAMED);
}

/* False if the section only amends the known cluster, which then needs no second look. */
static bool make_candidate(Look *look, Subject subject, Candidate *ret)
{
    const ClusterConfig *section = subject.section;
    const Cluster *known = subject.known == NOT_KNOWN ? NULL : &look->clusters.items[subject.known];
    Owner *user = &ret->cluster.owner;

    ret->has_owner = section->user && owner_find(section->user, user) == 0 && user->uid != 0;
    if (section->user && !ret->has_owner)
        words_add_format(&look->warnings,
                         "%s: user: \"%s\" is root or does not exist; using the owner of the data directory",
                         section->place, section->user);
    if (known && !section->data_directory && (!ret->has_owner || user->uid == known->owner.uid))
        return false;
    describe_place(&ret->cluster, section, known);
    return true;
}

/* [cluster 15/main] names another directory than the discovered 15/main has. The discovered one is then
 * dropped, which an empty name marks; or, while it runs, it goes by its directory. */
static void displace(Cluster *cluster)
{
    if (!cluster->configured)
        SET(cluster->name, cluster->location.usage.pid ? cluster->location.data_directory : "");
}

static void add_sections(Look *look, const Subject *subjects, size_t count)
{
    CLEANUP(candidates_free) Candidates candidates = { 0 };
    size_t kept = 0;

    for (size_t i = 0; i < count; i++) {
        Candidate candidate = { .origin = i };
        if (make_candidate(look, subjects[i], &candidate))
            *ADD_TO(candidates) = candidate;
        else
            amend(&look->clusters.items[subjects[i].known], subjects[i].section);
    }
    candidates_add(look, &candidates);

    FOR_EACH_IN(candidate, candidates)
        if (candidate->is_kept)
            amend(&look->clusters.items[candidate->index], subjects[candidate->origin].section);
    FOR_EACH_IN(candidate, candidates) {
        size_t known = subjects[candidate->origin].known;
        if (candidate->is_kept && known != NOT_KNOWN && known != candidate->index)
            displace(&look->clusters.items[known]);
    }
    FOR_EACH_IN(cluster, look->clusters)
        if (cluster->name[0])
            look->clusters.items[kept++] = *cluster;
    look->clusters.count = kept;
}

void sections_add_named(Look *look)
{
    const Config *config = look->config;
    AUTO_FREE Subject *subjects = must(calloc(config->cluster_count + 1, sizeof *subjects));
    size_t count = 0;

    FOR_EACH(section, config->clusters, config->cluster_count) {
        if (!section->name)
            continue;
        /* Other clusters are named by their directory, which anyone's server can name as its own. So for
         * those, the section finds the true owner by itself. */
        const Cluster *known = look_find_name(look, section->name);
        subjects[count++] =
            (Subject){ section, known && known->debian ? (size_t)(known - look->clusters.items) : NOT_KNOWN };
    }
    add_sections(look, subjects, count);
}

/* Keys before any section are about "the host's one cluster". One that runs or is due to start (3) goes
 * before a dormant one (2), and that before one that is not made yet (1). One that cannot be meant has 0. */
static int rank_as_the_one(const Cluster *cluster)
{
    const Location *location = &cluster->location;

    if (!cluster_is_managed(cluster))
        return 0;
    if (!location->exists && !location->postponed && location->problem == 0 && !cluster->configured)
        return 1;
    return location->usage.pid || location->dormancy == AWAKE ? 3 : 2;
}

/* The names of all that have the highest rank, and the index of the last of them. */
static Words find_the_one(const Look *look, size_t *ret_index)
{
    Words names = { 0 };
    int best = 1;

    FOR_EACH_IN(cluster, look->clusters) {
        if (rank_as_the_one(cluster) > best)
            words_free(&names);
        if (rank_as_the_one(cluster) >= best) {
            best = rank_as_the_one(cluster);
            words_add(&names, cluster->name);
            *ret_index = (size_t)(cluster - look->clusters.items);
        }
    }
    return names;
}

static int add_unnamed(Look *look, const ClusterConfig *section, bool is_strict, Error *error)
{
    Subject subject = { section, NOT_KNOWN };
    CLEANUP(words_free) Words names = { 0 };

    if (!section->data_directory && !section->postgresql_conf)
        names = find_the_one(look, &subject.known);
    if (names.count < 2) {
        add_sections(look, &subject, 1);
        return 0;
    }

    Reason problem = reason_make(
        REASON_AMBIGUOUS_CONFIG,
        MESSAGE("Put them under [cluster NAME], as with a line `[cluster %s]` above them. Then run " RUN_APPLY
                ".",
                names.items[0]),
        "%s: keys before any section describe the host's one cluster, but it has %zu (%s, %s%s)",
        section->place, names.count, names.items[0], names.items[1], names.count > 2 ? ", ..." : "");
    if (is_strict)
        return error_set(error, -EINVAL, "%s", reason_text(&problem).text);

    /* The host has gained a second cluster. The one that these keys applied to before keeps them. */
    *ADD_TO(look->problems) = problem;
    FOR_EACH_IN(record, look->state->records) {
        Cluster *first = record->identity.takes_unnamed ? look_find_name(look, record->identity.name) : NULL;
        if (first)
            amend(first, section);
    }
    return 0;
}

int sections_add_unnamed(Look *look, bool is_strict, Error *error)
{
    FOR_EACH(section, look->config->clusters, look->config->cluster_count)
        if (!section->name)
            return add_unnamed(look, section, is_strict, error);
    return 0;
}

static bool section_is_about(const ClusterConfig *section, const Cluster *cluster, const WhatIf *what_if)
{
    if (section->data_directory)
        return text_equal(section->data_directory, cluster->location.data_directory) ||
               (what_if->data_directory && text_equal(section->data_directory, what_if->data_directory));
    if (section->postgresql_conf)
        return text_equal(section->postgresql_conf, cluster->location.conf);
    return !section->name || text_equal(section->name, cluster->name);
}

void sections_imagine(Cluster *cluster, const WhatIf *what_if)
{
    Location *location = &cluster->location;

    cluster->is_imagined = true;
    location->dormancy = AWAKE;
    if (!what_if->version || what_if->version == location->version)
        return;
    location->version = what_if->version;
    cluster->has_other_version = location->exists;
    if (!what_if->binary && !layout_find_binary("", what_if->version, location->binary))
        location->binary[0] = '\0';
}

/* The flags win over the config. */
static void take_flags(Cluster *cluster, const WhatIf *what_if)
{
    Location *location = &cluster->location;

    if (what_if->binary)
        SET(location->binary, what_if->binary);
    if (what_if->conf)
        SET(location->conf, what_if->conf);
    sections_imagine(cluster, what_if);
    cluster->ours = cluster->config.enabled = true;
}

int sections_add_what_if(Look *look, Error *error)
{
    const WhatIf *what_if = look->what_if;
    Candidate candidate = { .cluster.location.version = what_if->data_directory ? 0 : what_if->version };

    SET(candidate.cluster.location.data_directory, what_if->data_directory);
    SET(candidate.cluster.location.conf, what_if->conf);
    SET(candidate.cluster.location.binary, what_if->binary);
    candidates_add(look, &(Candidates){ &candidate, 1 });

    Cluster *cluster = &look->clusters.items[candidate.index];
    const Location *location = &cluster->location;
    bool is_described = what_if->conf || what_if->binary || what_if->settings.count || what_if->version;
    if (what_if->conf && !location->has_conf && location->problem == 0)
        return error_set(error, -EINVAL, "--postgresql-conf %s: there is no such file", what_if->conf);
    if (!location->exists && !location->has_conf && location->problem == 0 && !is_described)
        return error_set(
            error, -EINVAL,
            "-D %s: no cluster is there; to plan for one that is yet to be made, add its settings with -c",
            what_if->data_directory);

    Path conf_directory = path_parent(location->conf);
    if (layout_debian_name(conf_directory.text))
        SET(cluster->name, layout_debian_name(conf_directory.text));
    if (!cluster->name[0])
        SET(cluster->name, "new");
    FOR_EACH(section, look->config->clusters, look->config->cluster_count)
        if (section_is_about(section, cluster, what_if))
            amend(cluster, section);
    take_flags(cluster, what_if);
    return 0;
}
