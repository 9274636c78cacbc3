#include <ftw.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include "base/file.h"
#include "config/config.h"

#include <cmocka.h>

static Config config;
static Error error;
static char tree[64];

static int read_bytes(const char *text, size_t bytes)
{
    config_free(&config);
    config_init(&config);
    int r = config_add_source(&config, "a.conf", text, bytes, &error);
    return r < 0 ? r : config_finish(&config, &error);
}

static void read_good(const char *text)
{
    if (read_bytes(text, strlen(text)) < 0)
        fail_msg("%.200s: %s", text, error.text);
}

static void assert_error_has(const char *part)
{
    if (!strstr(error.text, part))
        fail_msg("no \"%s\" in: %s", part, error.text);
}

static void assert_words(const Words *words, const char *expected)
{
    char joined[256] = "", *out = joined;

    FOR_EACH(word, words->items, words->count)
        out += sprintf(out, "<%s>", *word);
    assert_string_equal(joined, expected);
}

static void assert_defaults(void)
{
    assert_int_equal(amount_bytes(config.policy.max_memory, 1000), 750);
    assert_int_equal(amount_bytes(config.policy.keep_available, 1000), 50);
    assert_false(config.policy.adopt);
    assert_true(config.policy.follow);
    assert_int_equal(config.policy.drop_caches, DROP_CACHES_STARTING);
    assert_int_equal(config.policy.nodes, NODES_ALL);
    assert_int_equal(config.policy.on_demand, ON_DEMAND_PENDING);
    assert_int_equal(config.policy.return_after_usec, UINT64_C(900000000));
    assert_string_equal(config.policy.thp, "madvise");
    assert_true(config.policy.advises_shmem);
    assert_string_equal(config.policy.shm_group, "auto");
    assert_true(config.discovery);
    assert_words(&config.users, "<postgres>");
}

static void empty_file_gives_the_defaults(void **state)
{
    (void)state;
    read_good("");
    assert_defaults();
    assert_null(config.policy.nodes_place);
    assert_int_equal(config.cluster_count + config.reserve_count, 0);
}

/* Run from the top of the tree. */
static void shipped_file_shows_the_real_defaults(void **state)
{
    AUTO_FREE char *text = NULL;

    (void)state;
    assert_int_equal(file_read("conf/hugekeep.conf", &text, NULL), 0);
    read_good(text);
    assert_defaults();
    assert_int_equal(config.cluster_count + config.reserve_count, 0);

    for (char *at = text; (at = strstr(at, "\n#")); at++)
        if (at[2] != ' ')
            at[1] = ' ';
    assert_int_equal(read_bytes(text, strlen(text)), -EINVAL);
    assert_error_has("[reserve] has no size");
    assert_defaults();
    assert_int_equal(config.cluster_count, 2);
    assert_true(config.clusters[1].enabled);
    assert_int_equal(config.clusters[1].priority, 0);
    assert_int_equal(config.clusters[1].extension_overhead_bytes, 0);
}

static void every_key_is_read(void **state)
{
    (void)state;
    read_good("[pool]\nmax_memory = 24GB\nkeep_available = 2.5 %\nadopt = YES\nfollow = Off\n"
              "drop_caches = Never\nnodes = 0-1,4\n"
              "[KERNEL]\nthp = KEEP\nshm_group = DBA\n"
              "[discovery]\nenabled = false\nusers = postgres, 26 \"Ann\"\n"
              "[Cluster 15/Main]\ndata_directory = /srv//pg/\npostgresql_conf = /etc/pg.conf\n"
              "postgres = /opt/postgres\nuser = 26\noptions = -c max_connections=500\nshared_buffers = 1.5g\n"
              "extension_overhead = 300 MiB\npriority = -3\nenabled = no\n"
              "[ reserve \"my vms\" ] # [sic]\nsize = 4GB\npage_size = 1GB\n"
              "[kernel]\nthp_shmem = Keep\n[pool]\non_demand = Always\nreturn_after = 2 Hours\n");
    assert_int_equal(config.policy.max_memory.bytes, GiB(24));
    assert_int_equal(amount_bytes(config.policy.keep_available, 1000), 25);
    assert_true(config.policy.adopt);
    assert_false(config.policy.follow);
    assert_int_equal(config.policy.drop_caches, DROP_CACHES_NEVER);
    assert_int_equal(config.policy.nodes, 0x13);
    assert_string_equal(config.policy.nodes_place, "a.conf:7");
    assert_int_equal(config.policy.on_demand, ON_DEMAND_ALWAYS);
    assert_int_equal(config.policy.return_after_usec, UINT64_C(7200000000));
    assert_string_equal(config.policy.thp, "keep");
    assert_false(config.policy.advises_shmem);
    assert_string_equal(config.policy.shm_group, "DBA");
    assert_string_equal(config.policy.shm_group_place, "a.conf:10");
    assert_false(config.discovery);
    assert_words(&config.users, "<postgres><26><Ann>");

    const ClusterConfig *cluster = config.clusters;
    assert_string_equal(cluster->name, "15/Main");
    assert_string_equal(cluster->place, "a.conf:14");
    assert_string_equal(cluster->data_directory, "/srv/pg");
    assert_string_equal(cluster->postgresql_conf, "/etc/pg.conf");
    assert_string_equal(cluster->postgres, "/opt/postgres");
    assert_string_equal(cluster->user, "26");
    assert_words(&cluster->options, "<-c><max_connections=500>");
    assert_int_equal(cluster->shared_buffers_bytes, MiB(1536));
    assert_string_equal(cluster->shared_buffers_place, "a.conf:20");
    assert_int_equal(cluster->extension_overhead_bytes, MiB(300));
    assert_int_equal(cluster->priority, -3);
    assert_false(cluster->enabled);

    assert_string_equal(config.reserves->name, "my vms");
    assert_int_equal(config.reserves->size_bytes, GiB(4));
    assert_int_equal(config.reserves->page_bytes, GiB(1));
}

static void files_as_people_save_them_read_like_clean_ones(void **state)
{
    static const char *const texts[] = {
        "shared_buffers = 8GB\nextension_overhead = 300MB\n",
        "shared_buffers=8GB\nextension_overhead: 300MB",
        "\uFEFFshared_buffers = 8GB\r\nextension_overhead = 300MB\r\n\x1A",
        "shared_buffers = 8GB\rextension_overhead = 300MB\r",
        "Shared_Buffers = 8gb\nEXTENSION_OVERHEAD = 300 Mb\n",
        "shared_buffers = '8GB'\nextension_overhead = \"300MB\" # it's \"enough\"\n",
        "shared_buffers = \u201C8GB\u201D\nextension_overhead = \u2018300MB\u2019\n",
        "  shared_buffers\t=\t8GB \t\n\t\textension_overhead = 300MB\n\n\n",
        "shared_buffers = 8GB# a\nextension_overhead = 300MB; b = c\n  ; d\n# \xE9\n",
        "\u00A0shared_buffers\u00A0=\u00A08\u202FGB\u200B\nextension_overhead = 300MB\u00A0\n",
    };

    (void)state;
    FOR_EACH(text, texts, ARRAY_SIZE(texts)) {
        read_good(*text);
        assert_int_equal(config.cluster_count, 1);
        assert_null(config.clusters->name);
        assert_true(config.clusters->enabled);
        assert_string_equal(config.clusters->shared_buffers_place, "a.conf:1");
        assert_int_equal(config.clusters->shared_buffers_bytes, GiB(8));
        assert_int_equal(config.clusters->extension_overhead_bytes, MiB(300));
    }
}

static void no_length_of_line_matters(void **state)
{
    (void)state;
    for (int length = 1; length < PATH_BYTES - 1; length++) {
        AUTO_FREE char *name = text_format("%0*d", length, 7), *path = text_format("/%s", name);
        AUTO_FREE char *text = text_format("#%*spriority = 9\n[cluster %s]\n%*sdata_directory%*s= %s\n",
                                           length, "", name, length, "", length, "", path);
        read_good(text);
        assert_int_equal(config.cluster_count, 1);
        assert_string_equal(config.clusters->name, name);
        assert_string_equal(config.clusters->data_directory, path);
    }
    AUTO_FREE char *name = text_format("[cluster %01024d]", 0), *path = text_format("postgres = /%01023d", 0);
    assert_int_equal(read_bytes(name, strlen(name)), -EINVAL);
    assert_int_equal(read_bytes(path, strlen(path)), -EINVAL);
    assert_error_has("1023 bytes");
}

static void paths_and_options_keep_their_text(void **state)
{
    static const char *const paths[][2] = {
        { "/a#b;c # d", "/a#b;c" }, { "/ann's data ; d", "/ann's data" }, { "'/a # b''s/'", "/a # b's" },
        { "/a=b:c", "/a=b:c" },     { "/caf\xE9", "/caf\xE9" },           { "//", "/" },
    };
    static const char *const options[][2] = {
        { "-c a='x # y' -c \"b=p ; q\" # it's", "<-c><a=x # y><-c><b=p ; q>" },
        { "\"-c a='x y' -c b=\\\"p q\\\"\"", "<-c><a=x y><-c><b=p q>" },
        { "'-c a=''x y'''", "<-c><a=x y>" },
        { "'-c' 'a=b c'", "<-c><a=b c>" },
        { "-c a=x\\ #y", "<-c><a=x #y>" },
        { "# none", "" },
    };

    (void)state;
    FOR_EACH(path, paths, ARRAY_SIZE(paths)) {
        read_good(PATH("data_directory = %s", (*path)[0]));
        assert_string_equal(config.clusters->data_directory, (*path)[1]);
    }
    FOR_EACH(option, options, ARRAY_SIZE(options)) {
        read_good(PATH("options = %s", (*option)[0]));
        assert_words(&config.clusters->options, (*option)[1]);
    }
}

static void names_keep_their_text(void **state)
{
    static const char *const names[][2] = {
        { "[cluster /srv/a[1]/b]", "/srv/a[1]/b" },
        { "[cluster a ;b] ; c]", "a ;b" },
        { "[cluster a=b:c]# d", "a=b:c" },
        { "  [cluster 'a''s']", "a's" },
    };

    (void)state;
    FOR_EACH(name, names, ARRAY_SIZE(names)) {
        read_good((*name)[0]);
        assert_string_equal(config.clusters->name, (*name)[1]);
    }
}

static void mistakes_get_place_cause_and_remedy(void **state)
{
    static const char *const cases[][2] = {
        { "[pool]\r\n\r\nmax_memory = 75 percent",
          "a.conf:3: max_memory: \"75 percent\" is not a size; write 75% or 24GB" },
        { "[pool]\nmax_memory = 75", "has no unit; add one, as in 75%" },
        { "[pool]\nmax_memory = 100.01%", "100% at most" },
        { "[pool]\nmax_memory = 184467440737095517%", "100% at most" },
        { "[pool]\nmax_memory = 1.234%", "two decimals" },
        { "[pool]\nmax_memroy = 1GB", "a.conf:2: unknown key \"max_memroy\"; did you mean max_memory?" },
        { "[pool]\nadopt = maybe", "write yes or no" },
        { "[pool]\ndrop_caches = yes", "starting, always or never" },
        { "[pool]\nnodes = 1-0", "not a list of NUMA nodes" },
        { "[pool]\nnodes = 64", "above 63" },
        { "[pool]\nthp = never", "thp is a key of another section; move it under [kernel]" },
        { "[pool]\nshared_bufers = 1GB", "did you mean shared_buffers, under [cluster NAME]?" },
        { "max_memory = 1GB", "move it under [pool]" },
        { "max_connections = 500", "options = -c NAME=VALUE" },
        { "[kernel]\nthp_shmem = always", "advise or keep" },
        { "[pool]\nreturn_after = 15", "has no unit" },
        { "[pool]\nreturn_after = 1.5h", "a whole number and a unit" },
        { "[pool]\nreturn_after = 5ms", "as in 30s, 15min or 2h, or never" },
        { "[pool]\nreturn_after = 99999999999999999999999d", "more than a year" },
        { "[pool]\non_demand = yes", "pending, always or never" },
        { "[kernel]\nthp = on", "madvise, never, always or keep" },
        { "[kernel]\nshm_group = 4294967295", "is not a group" },
        { "[discovery]\nusers = a, -1", "is not a list of users" },
        { "user = a:b", "is not a user" },
        { "shared_buffers = 16384", "has no unit" },
        { "shared_buffers = 1,5GB", "is not a size" },
        { "shared_buffers = 99999999PB", "more than any machine" },
        { "shared_buffers = \x1B[2J", "\"\\x1b[2J\"" },
        { "shared_buffers = '8GB", "open quote" },
        { "options = -c a='b", "open quote" },
        { "priority = 2147483648", "not a whole number" },
        { "data_directory = pg", "not an absolute path" },
        { "\nshared_buffers 8GB\nnonsense = 1", "a.conf:2: \"shared_buffers 8GB\" is not a setting" },
        { "options = -i\n  -F", "a.conf:2: \"-F\" is not a setting" },
        { "= 1", "is not a setting" },
        { "[pol]", "a.conf:1: unknown section [pol]; did you mean [pool]?" },
        { "[hugekeep]", "write [pool], [kernel]" },
        { "[pool", "end the line with ]" },
        { "[pool] adopt = yes", "end the line with ]" },
        { "[pool a]", "takes no name" },
        { "[cluster]", "needs a name; write [cluster NAME]" },
        { "[cluster 'a]", "do not enclose the name" },
        { "[pool]\nadopt = no\n[kernel]\n[pool]\nAdopt = no", "a.conf:5: adopt is set twice, on line 2 and" },
        { "\n[reserve a]\npage_size = 2MB", "a.conf:2: this [reserve] has no size" },
        { "[reserve a]\npage_size = 3MB", "not a power of two" },
        { "[reserve a]\npage_size = 0", "not a power of two" },
        { "data_directory = /a/\n[cluster b]\ndata_directory = /a",
          "a.conf:2: this cluster has the same data_directory as the one at a.conf:1" },
    };

    (void)state;
    FOR_EACH(mistake, cases, ARRAY_SIZE(cases)) {
        if (read_bytes((*mistake)[0], strlen((*mistake)[0])) != -EINVAL)
            fail_msg("accepted: %s", (*mistake)[0]);
        assert_error_has((*mistake)[1]);
    }
}

static void nul_bytes_are_refused(void **state)
{
    static const char *const starts[] = { "\xFF\xFE#\0", "\xFE\xFF\0#", "#\0\n\0", "\0#\0\n" };

    (void)state;
    FOR_EACH(start, starts, ARRAY_SIZE(starts)) {
        assert_int_equal(read_bytes(*start, 4), -EINVAL);
        assert_error_has("a.conf:1: the line holds a NUL byte, as text in UTF-16 does; save it as UTF-8");
    }
    assert_int_equal(read_bytes("[pool]\n#\0\n", 10), -EINVAL);
    assert_error_has("a.conf:2: the line holds a NUL");
}

static void sections_are_bounded(void **state)
{
    AUTO_FREE char *text = must(malloc(32 * SECTIONS_MAX));
    char *out = text;

    (void)state;
    for (int i = 0; i < SECTIONS_MAX; i++)
        out += sprintf(out, "[cluster %d]\npriority = 1\n", i);
    read_good(text);
    sprintf(out, "[cluster more]\npriority = 1\n");
    assert_int_equal(read_bytes(text, strlen(text)), -EINVAL);
}

static void put(const char *path, const char *text)
{
    assert_int_equal(directory_create(path_parent(TREE(path)).text, 0755), 0);
    assert_int_equal(file_replace(TREE(path), text, 0644, false), 0);
}

static int load(const char *only_file)
{
    config_free(&config);
    return config_load(only_file, &config, &error);
}

static void later_files_override_and_amend(void **state)
{
    (void)state;
    assert_int_equal(load(NULL), 0);
    assert_defaults();

    put("/usr/lib/hugekeep/hugekeep.conf", "hidden");
    put("/etc/hugekeep/hugekeep.conf", "[pool]\nmax_memory = 1GB\nnodes = 1\n[reserve r]\n"
                                       "[cluster a]\npriority = 1\noptions = -i\nuser = ann\n");
    put("/usr/lib/hugekeep/hugekeep.conf.d/1.conf", "[cluster a]\noptions = -F\npriority = 2");
    put("/usr/lib/hugekeep/hugekeep.conf.d/2.conf", "hidden");
    put("/usr/local/lib/hugekeep/hugekeep.conf.d/2.conf", "[reserve r]\nsize = 2MB");
    put("/usr/local/lib/hugekeep/hugekeep.conf.d/3.conf", "hidden");
    put("/run/hugekeep/hugekeep.conf.d/3.conf", "[cluster a]\npriority = 3\n[discovery]\nusers =");
    put("/run/hugekeep/hugekeep.conf.d/4.conf", "hidden");
    put("/etc/hugekeep/hugekeep.conf.d/0.conf", "[cluster a]\npriority = 9\n[pool]\nmax_memory =\nnodes =");
    put("/etc/hugekeep/hugekeep.conf.d/5.conf.bak", "ignored");
    put("/etc/hugekeep/hugekeep.conf.d/.#6.conf", "ignored");
    assert_int_equal(symlink("/dev/null", TREE("/etc/hugekeep/hugekeep.conf.d/4.conf")), 0);

    assert_int_equal(load(NULL), 0);
    assert_int_equal(config.source_count, 6);
    assert_string_equal(config.sources[2].path, "/usr/lib/hugekeep/hugekeep.conf.d/1.conf");
    assert_int_equal(config.cluster_count, 1);
    assert_string_equal(config.clusters->place, "/etc/hugekeep/hugekeep.conf:5");
    assert_int_equal(config.clusters->priority, 3);
    assert_string_equal(config.clusters->user, "ann");
    assert_words(&config.clusters->options, "<-F>");
    assert_words(&config.users, "");
    assert_int_equal(config.reserves->size_bytes, MiB(2));
    assert_int_equal(amount_bytes(config.policy.max_memory, 1000), 750);
    assert_null(config.policy.nodes_place);

    assert_int_equal(load(TREE("/usr/lib/hugekeep/hugekeep.conf.d/1.conf")), 0);
    assert_int_equal(config.source_count, 1);
    assert_int_equal(config.clusters->priority, 2);
}

static void unreadable_files_are_refused(void **state)
{
    (void)state;
    assert_int_equal(load(TREE("/absent")), -ENOENT);
    assert_int_equal(load(tree), -EISDIR);
    assert_int_equal(mkfifo(TREE("/fifo"), 0600), 0);
    assert_int_equal(load(TREE("/fifo")), -ENOTSUP);
    put("/large", "");
    assert_int_equal(truncate(TREE("/large"), FILE_BYTES_MAX + 1), 0);
    assert_int_equal(load(TREE("/large")), -EFBIG);

    assert_int_equal(directory_create(TREE("/etc/hugekeep"), 0755), 0);
    assert_int_equal(symlink("hugekeep.conf.d", TREE("/etc/hugekeep/hugekeep.conf.d")), 0);
    assert_int_equal(load(NULL), -ELOOP);
    assert_int_equal(symlink("gone", TREE("/etc/hugekeep/hugekeep.conf")), 0);
    assert_int_equal(load(NULL), -ENOENT);
    assert_error_has("/etc/hugekeep/hugekeep.conf: cannot be read");
}

static int make_tree(void **state)
{
    (void)state;
    SET(tree, "/tmp/hugekeep-config-XXXXXX");
    tree_set_root(must(mkdtemp(tree)));
    return 0;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static int remove_tree(void **state)
{
    (void)state;
    return nftw(tree, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(empty_file_gives_the_defaults),
        cmocka_unit_test(shipped_file_shows_the_real_defaults),
        cmocka_unit_test(every_key_is_read),
        cmocka_unit_test(files_as_people_save_them_read_like_clean_ones),
        cmocka_unit_test(no_length_of_line_matters),
        cmocka_unit_test(paths_and_options_keep_their_text),
        cmocka_unit_test(names_keep_their_text),
        cmocka_unit_test(mistakes_get_place_cause_and_remedy),
        cmocka_unit_test(nul_bytes_are_refused),
        cmocka_unit_test(sections_are_bounded),
        cmocka_unit_test_setup_teardown(later_files_override_and_amend, make_tree, remove_tree),
        cmocka_unit_test_setup_teardown(unreadable_files_are_refused, make_tree, remove_tree),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
