#include "config/config.h"

#include <strings.h>

#include "base/clock.h"
#include "config/syntax.h"

typedef enum {
    SECTION_POOL,
    SECTION_KERNEL,
    SECTION_DISCOVERY,
    SECTION_CLUSTER,
    SECTION_RESERVE,
    SECTION_KINDS
} Section;

static const struct {
    const char *word;
    bool named;
} SECTIONS[SECTION_KINDS] = {
    { "pool", false }, { "kernel", false }, { "discovery", false }, { "cluster", true }, { "reserve", true },
};

typedef struct {
    const char *name;
    const char *default_value; /* an empty value in a file brings it back */
    const ValueType *type;
    Section section;
    size_t member; /* the offset of its value in the section's structure */
    size_t place;  /* the offset of a string that gets its "file:line", for messages; 0 if none does */
} Key;

#define GLOBAL(member) offsetof(Config, member)
#define CLUSTER(member) offsetof(ClusterConfig, member)
#define RESERVE(member) offsetof(ReserveConfig, member)

/* Every key. config.h tells how to add one, and syntax.h lists the types. */
static const Key KEYS[] = {
    { "max_memory", "75%", &TYPE_AMOUNT, SECTION_POOL, GLOBAL(policy.max_memory), 0 },
    { "keep_available", "5%", &TYPE_AMOUNT, SECTION_POOL, GLOBAL(policy.keep_available), 0 },
    { "adopt", "no", &TYPE_BOOLEAN, SECTION_POOL, GLOBAL(policy.adopt), 0 },
    { "follow", "yes", &TYPE_BOOLEAN, SECTION_POOL, GLOBAL(policy.follow), 0 },
    { "observe", "no", &TYPE_BOOLEAN, SECTION_POOL, GLOBAL(policy.observe), 0 },
    { "return_after", "15min", &TYPE_WAIT, SECTION_POOL, GLOBAL(policy.return_after_usec), 0 },
    { "on_demand", "pending", &TYPE_ON_DEMAND, SECTION_POOL, GLOBAL(policy.on_demand), 0 },
    { "drop_caches", "starting", &TYPE_DROP_CACHES, SECTION_POOL, GLOBAL(policy.drop_caches), 0 },
    { "nodes", "all", &TYPE_NODES, SECTION_POOL, GLOBAL(policy.nodes), GLOBAL(policy.nodes_place) },
    { "thp", "madvise", &TYPE_THP, SECTION_KERNEL, GLOBAL(policy.thp), 0 },
    { "thp_shmem", "advise", &TYPE_THP_SHMEM, SECTION_KERNEL, GLOBAL(policy.advises_shmem), 0 },
    { "shm_group", "auto", &TYPE_GROUP, SECTION_KERNEL, GLOBAL(policy.shm_group),
      GLOBAL(policy.shm_group_place) },
    { "enabled", "yes", &TYPE_BOOLEAN, SECTION_DISCOVERY, GLOBAL(discovery), 0 },
    { "users", "postgres", &TYPE_USERS, SECTION_DISCOVERY, GLOBAL(users), 0 },
    { "data_directory", "", &TYPE_PATH, SECTION_CLUSTER, CLUSTER(data_directory), 0 },
    { "postgresql_conf", "", &TYPE_PATH, SECTION_CLUSTER, CLUSTER(postgresql_conf), 0 },
    { "postgres", "", &TYPE_PATH, SECTION_CLUSTER, CLUSTER(postgres), 0 },
    { "user", "", &TYPE_USER, SECTION_CLUSTER, CLUSTER(user), 0 },
    { "options", "", &TYPE_OPTIONS, SECTION_CLUSTER, CLUSTER(options), 0 },
    { "shared_buffers", "", &TYPE_SIZE, SECTION_CLUSTER, CLUSTER(shared_buffers_bytes),
      CLUSTER(shared_buffers_place) },
    { "extension_overhead", "0", &TYPE_SIZE, SECTION_CLUSTER, CLUSTER(extension_overhead_bytes), 0 },
    { "priority", "0", &TYPE_INTEGER, SECTION_CLUSTER, CLUSTER(priority), 0 },
    { "enabled", "yes", &TYPE_BOOLEAN, SECTION_CLUSTER, CLUSTER(enabled), 0 },
    { "size", "", &TYPE_SIZE, SECTION_RESERVE, RESERVE(size_bytes), RESERVE(size_place) },
    { "page_size", "", &TYPE_PAGE_SIZE, SECTION_RESERVE, RESERVE(page_bytes), 0 },
};

typedef unsigned KeyLines[ARRAY_SIZE(KEYS)];

typedef struct {
    Syntax syntax;
    Config *config;
    Section section;
    void *target;    /* the section's structure; NULL before the first heading or key */
    size_t index;    /* its position among those of its kind */
    KeyLines *lines; /* by index: where this file has set each key */
} Parser;

static void set_default(const Key *key, void *target)
{
    AUTO_FREE char *text = text_copy(key->default_value);

    key->type->parse(text, (char *)target + key->member);
}

static void set_defaults(Section section, void *target)
{
    FOR_EACH(key, KEYS, ARRAY_SIZE(KEYS))
        if (key->section == section)
            set_default(key, target);
}

void config_init(Config *config)
{
    *config = (Config){ .read_usec = now_usec() };
    for (Section section = 0; section < SECTION_KINDS; section++)
        if (!SECTIONS[section].named)
            set_defaults(section, config);
}

static char *current_place(const Parser *parser)
{
    return text_format("%s:%u", parser->syntax.path, parser->syntax.line);
}

static bool same_name(const char *a, const char *b)
{
    return a && b ? text_equal(a, b) : a == b;
}

static void enter_cluster(Parser *parser, const char *name)
{
    Config *config = parser->config;

    while (parser->index < config->cluster_count && !same_name(config->clusters[parser->index].name, name))
        parser->index++;
    if (parser->index == config->cluster_count) {
        ClusterConfig *cluster = APPEND(config->clusters, config->cluster_count);
        cluster->name = name ? text_copy(name) : NULL;
        cluster->place = current_place(parser);
        set_defaults(SECTION_CLUSTER, cluster);
    }
    parser->target = &config->clusters[parser->index];
}

static void enter_reserve(Parser *parser, const char *name)
{
    Config *config = parser->config;

    while (parser->index < config->reserve_count && !same_name(config->reserves[parser->index].name, name))
        parser->index++;
    if (parser->index == config->reserve_count) {
        ReserveConfig *reserve = APPEND(config->reserves, config->reserve_count);
        reserve->name = text_copy(name);
        reserve->place = current_place(parser);
        set_defaults(SECTION_RESERVE, reserve);
    }
    parser->target = &config->reserves[parser->index];
}

static int enter(Parser *parser, Section section, const char *name)
{
    parser->section = section;
    parser->target = parser->config;
    parser->index = 0;
    if (section == SECTION_CLUSTER)
        enter_cluster(parser, name);
    else if (section == SECTION_RESERVE)
        enter_reserve(parser, name);
    if (parser->index >= SECTIONS_MAX)
        return syntax_fail(&parser->syntax, "more than %d [%s] sections; remove some", SECTIONS_MAX,
                           SECTIONS[section].word);
    return 0;
}

static const char *name_slot(Section section)
{
    return SECTIONS[section].named ? " NAME" : "";
}

static int on_section(void *context, const char *word, char *name)
{
    Parser *parser = context;
    const Syntax *syntax = &parser->syntax;
    Section section = 0;

    for (Section other = 1; other < SECTION_KINDS; other++)
        if (text_distance(word, SECTIONS[other].word) < text_distance(word, SECTIONS[section].word))
            section = other;
    const char *known = SECTIONS[section].word;
    if (strcasecmp(word, known) != 0 && text_distance(word, known) > 3)
        return syntax_fail(syntax,
                           "unknown section [%.80s]; write [pool], [kernel], [discovery], [cluster NAME] or "
                           "[reserve NAME]",
                           word);
    if (strcasecmp(word, known) != 0)
        return syntax_fail(syntax, "unknown section [%.80s]; did you mean [%s%s]?", word, known,
                           name_slot(section));
    if (SECTIONS[section].named != (*name != '\0'))
        return syntax_fail(syntax, "[%s] %s name; write [%s%s]", known, *name ? "takes no" : "needs a", known,
                           name_slot(section));
    if (strlen(name) > SECTION_NAME_BYTES_MAX)
        return syntax_fail(syntax, "the section's name is longer than %d bytes; shorten it",
                           SECTION_NAME_BYTES_MAX);
    if (*name == '/')
        value_tidy_path(name);
    return enter(parser, section, name);
}

/* The key of that name, or else the one whose name is most like it, for "did you mean". Of two that are
 * equally near, the one of this section. */
static const Key *nearest_key(const char *name, Section section)
{
    const Key *nearest = KEYS;
    size_t least = SIZE_MAX;

    FOR_EACH(key, KEYS, ARRAY_SIZE(KEYS))
        if (key->section == section && text_equal(name, key->name))
            return key;
    FOR_EACH(key, KEYS, ARRAY_SIZE(KEYS)) {
        size_t distance = 2 * text_distance(name, key->name) + (key->section != section);
        if (distance < least) {
            least = distance;
            nearest = key;
        }
    }
    return nearest;
}

static int refuse_key(const Parser *parser, const char *name, const Key *nearest)
{
    const char *home = SECTIONS[nearest->section].word, *slot = name_slot(nearest->section);

    if (strcasecmp(name, nearest->name) == 0)
        return syntax_fail(&parser->syntax, "%s is a key of another section; move it under [%s%s]",
                           nearest->name, home, slot);
    if (text_distance(name, nearest->name) > strlen(nearest->name) / 2)
        return syntax_fail(
            &parser->syntax,
            "unknown key \"%.80s\"; hugekeep.conf(5) lists the keys. A server's own settings go in "
            "postgresql.conf, or in a line `options = -c NAME=VALUE` under [cluster NAME]",
            name);
    if (nearest->section == parser->section)
        return syntax_fail(&parser->syntax, "unknown key \"%.80s\"; did you mean %s?", name, nearest->name);
    return syntax_fail(&parser->syntax, "unknown key \"%.80s\"; did you mean %s, under [%s%s]?", name,
                       nearest->name, home, slot);
}

static int set_key(Parser *parser, const Key *key, char *raw_value)
{
    char *value = syntax_value(raw_value, key->type->style), shown[80];

    if (!value)
        return syntax_fail(&parser->syntax, "%s: the value has an open quote; close it", key->name);
    if (key->place) {
        char **place = (char **)((char *)parser->target + key->place);
        free(*place);
        *place = *value ? current_place(parser) : NULL;
    }
    if (!*value && !key->type->may_be_empty) {
        set_default(key, parser->target);
        return 0;
    }
    const char *cut = (size_t)snprintf(shown, sizeof shown, "%s", value) < sizeof shown ? "" : "...";
    const char *problem = key->type->parse(value, (char *)parser->target + key->member);
    return problem ? syntax_fail(&parser->syntax, "%s: \"%s%s\" %s", key->name, shown, cut, problem) : 0;
}

static int on_setting(void *context, const char *name, char *raw_value)
{
    Parser *parser = context;
    const Key *key = nearest_key(name, parser->section);

    if (key->section != parser->section || strcasecmp(name, key->name) != 0)
        return refuse_key(parser, name, key);
    /* Keys before any heading describe a cluster with no name. */
    int r = parser->target ? 0 : enter(parser, SECTION_CLUSTER, NULL);
    if (r < 0)
        return r;

    unsigned *line = &parser->lines[parser->index][key - KEYS];
    if (*line)
        return syntax_fail(&parser->syntax, "%s is set twice, on line %u and on line %u; remove one",
                           key->name, *line, parser->syntax.line);
    *line = parser->syntax.line;
    return set_key(parser, key, raw_value);
}

bool text_is_patroni_config(const char *text)
{
    static const char *const keys[] = { "scope:", "restapi:", "bootstrap:", "postgresql:", "data_dir:" };
    size_t found = 0;

    FOR_EACH(key, keys, ARRAY_SIZE(keys))
        found += strstr(text, *key) != NULL;
    return found >= 2;
}

int config_add_source(Config *config, const char *path, const char *text, size_t bytes, Error *error)
{
    ConfigSource *source = APPEND(config->sources, config->source_count);
    *source = (ConfigSource){ .path = text_copy(path), .text = must(calloc(bytes + 1, 1)), .bytes = bytes };
    memcpy(source->text, text, bytes);

    AUTO_FREE KeyLines *lines = must(calloc(SECTIONS_MAX, sizeof *lines));
    Parser parser = { .config = config, .section = SECTION_CLUSTER, .lines = lines };
    parser.syntax = (Syntax){
        .path = path, .error = error, .on_section = on_section, .on_setting = on_setting, .context = &parser
    };
    int r = syntax_read(&parser.syntax, source->text, bytes);
    if (r < 0 && text_is_patroni_config(source->text))
        syntax_fail(&parser.syntax,
                    "this is Patroni's config, and hugekeep does not read it. It finds a running member by "
                    "itself. For a member that has not started yet, write a [cluster NAME] section in "
                    "/etc/hugekeep/hugekeep.conf, with this file's data_dir as its data_directory");
    return r;
}

int config_finish(Config *config, Error *error)
{
    FOR_EACH(reserve, config->reserves, config->reserve_count)
        if (!reserve->size_place)
            return error_set(error, -EINVAL, "%s: this [reserve] has no size; add one, as in size = 4GB",
                             reserve->place);

    FOR_EACH(cluster, config->clusters, config->cluster_count)
        FOR_EACH(earlier, config->clusters, cluster - config->clusters)
            if (cluster->data_directory && same_name(cluster->data_directory, earlier->data_directory))
                return error_set(
                    error, -EINVAL,
                    "%s: this cluster has the same data_directory as the one at %s; merge the two",
                    cluster->place, earlier->place);
    return 0;
}

void config_free(Config *config)
{
    FOR_EACH(cluster, config->clusters, config->cluster_count) {
        free(cluster->name);
        free(cluster->place);
        free(cluster->data_directory);
        free(cluster->postgresql_conf);
        free(cluster->postgres);
        free(cluster->user);
        words_free(&cluster->options);
        free(cluster->shared_buffers_place);
    }
    FOR_EACH(reserve, config->reserves, config->reserve_count) {
        free(reserve->name);
        free(reserve->place);
        free(reserve->size_place);
    }
    FOR_EACH(source, config->sources, config->source_count) {
        free(source->path);
        free(source->text);
    }
    free(config->policy.nodes_place);
    free(config->policy.thp);
    free(config->policy.shm_group);
    free(config->policy.shm_group_place);
    words_free(&config->users);
    free(config->clusters);
    free(config->reserves);
    free(config->sources);
    *config = (Config){ 0 };
}
