/* What is taken and what is refused here is what the real `postgres -C` takes and refuses. */
#include <ftw.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include "base/file.h"
#include "base/size.h"
#include "postgres/conf/settings.h"

#include <cmocka.h>

#define CONF "/pg/postgresql.conf"
#define REFUSED 0

static char root[PATH_BYTES];
static Settings settings;
static Error error;

static int make_tree(void **state)
{
    (void)state;
    SET(root, "/tmp/hugekeep-settings-XXXXXX");
    if (!mkdtemp(root) || chmod(root, 0755) < 0)
        return -1;
    tree_set_root(root);
    return directory_create(TREE("/pg"), 0755);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

static int remove_tree(void **state)
{
    (void)state;
    settings_free(&settings);
    return nftw(root, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

static void put_bytes(const char *path, const char *bytes, size_t count)
{
    assert_int_equal(directory_create(path_parent(TREE(path)).text, 0755), 0);
    unlink(TREE(path));
    assert_int_equal(file_create(TREE(path), bytes, count, 0644), 0);
}

static void put(const char *path, const char *text)
{
    put_bytes(path, text, strlen(text));
}

static void put_repeated(const char *path, const char *piece, size_t times)
{
    AUTO_FREE char *text = must(calloc(times + 1, strlen(piece)));
    for (char *end = text; times > 0; times--)
        end = stpcpy(end, piece);
    put(path, text);
}

static int read_again(void)
{
    settings_free(&settings);
    return settings_read_file(&settings, CONF, &error);
}

static int read_conf(const char *text)
{
    put(CONF, text);
    return read_again();
}

static int memory_of(const char *text, unsigned version, MemorySettings *ret)
{
    int r = read_conf(text);
    return r < 0 ? r : settings_memory(&settings, version, ret, &error);
}

static void expect_blocks(const char *text, unsigned version, uint64_t blocks)
{
    MemorySettings memory = { 0 };
    int r = memory_of(text, version, &memory);

    if (r != (blocks == REFUSED ? -EINVAL : 0) || memory.shared_buffers_bytes != blocks * BLOCK_BYTES)
        fail_msg("%u: %s: %d, %" PRIu64 " blocks", version, text, r,
                 memory.shared_buffers_bytes / BLOCK_BYTES);
}

static void expect_refusal(int r, const char *part)
{
    assert_int_equal(r, -EINVAL);
    if (!strstr(error.text, part))
        fail_msg("\"%s\" lacks \"%s\"", error.text, part);
}

static void expect_own_limit(int r, const char *part)
{
    assert_int_equal(r, -E2BIG);
    if (!strstr(error.text, part) || !strstr(error.text, "hugekeep's own limit"))
        fail_msg("\"%s\" lacks \"%s\", or whose limit it is", error.text, part);
}

static const char *value_of(const char *name)
{
    const Setting *setting = settings_find(&settings, name);
    return setting ? setting->value : "(unset)";
}

static void recorded_spellings_read_as_in_postgresql(void **state)
{
    AUTO_FREE char *table = NULL;
    size_t rows = 0;

    (void)state;
    assert_int_equal(file_read("tests/data/shared-buffers-spellings.tsv", &table, NULL), 0);
    for (char *rest = strchr(table, '\n') + 1, *row; (row = strsep(&rest, "\n")) && *row; rows++) {
        const char *line = strsep(&row, "\t");
        expect_blocks(line, 15, text_equal(row, "refused") ? REFUSED : strtoull(row, NULL, 10));
    }
    assert_true(rows >= 22);
}

static void sizes_follow_the_major(void **state)
{
    static const struct {
        const char *value;
        uint64_t on_10, on_11, from_12;
    } cases[] = {
        { "131072B", REFUSED, 16, 16 },
        { "4294967296B", REFUSED, REFUSED, 524288 },
        { "135kB", 16, 16, 17 },
        { "135168B", REFUSED, 16, 16 },
        { "143360B", REFUSED, 17, 18 },
        { "100.5", REFUSED, REFUSED, 100 },
        { "101.5", REFUSED, REFUSED, 102 },
        { "1.e3", REFUSED, REFUSED, 1000 },
        { "'1e3'", REFUSED, REFUSED, 1000 },
        { "'.5GB'", REFUSED, REFUSED, 65536 },
        { "'1.00001GB'", REFUSED, REFUSED, 131072 },
        { "' 128\\tMB '", 16384, 16384, 16384 },
        { "+100", 100, 100, 100 },
        { "0xffB", 4091, 4091, 4091 },
        { "'0X100'", 256, 256, 256 },
        { "16", 16, 16, 16 },
        { "1073741823", 1073741823, 1073741823, 1073741823 },
    };
    static const char *const never[] = { "15",
                                         "1073741824",
                                         "8TB",
                                         "1e3",
                                         "0X100",
                                         "089",
                                         "1GBB",
                                         "1ms",
                                         "inf",
                                         "nan",
                                         ".",
                                         "''",
                                         "'1e'",
                                         "'1e400'",
                                         "'1_000'",
                                         "'128 M B'",
                                         "99999999999999999999" };

    (void)state;
    for (unsigned version = 10; version <= VERSION_NEWEST; version++) {
        FOR_EACH(c, cases, ARRAY_SIZE(cases))
            expect_blocks(PATH("shared_buffers = %s", c->value), version,
                          version == 10   ? c->on_10
                          : version == 11 ? c->on_11
                                          : c->from_12);
        FOR_EACH(value, never, ARRAY_SIZE(never))
            expect_blocks(PATH("shared_buffers = %s", *value), version, REFUSED);
        expect_blocks("", version, version < 15 ? 1024 : 16384);
    }
    expect_blocks("shared_buffers = '1.5GB'", 0, 196608);
}

static void lines_split_as_in_the_lexer(void **state)
{
    static const char *const taken[][2] = {
        { "a.b=x.y.z", "x.y.z" },   { "a.b x.1", "x.1" },           { "a.b+1", "+1" },
        { "a.b'x'", "x" },          { "a.b=x/y:z-_", "x/y:z-_" },   { "a.b=-.", "-." },
        { "a.b='a''b'", "a'b" },    { "a.b='a\\'b'", "a'b" },       { "a.b='#'#c", "#" },
        { "a.b='\\18'", "\0018" },  { "a.b='\\q\\n'", "q\n" },      { "a.b='x\\0y'", "x" },
        { "\rA.B\r=\r1\r\n", "1" }, { "a.b=\xc3\xa9", "\xc3\xa9" }, { "a.b=''", "" },
    };
    static const char *const refused[] = {
        "a.b=x.y",      "a.b=/x",
        "a.b=$x",       "a.b=1.2.3",
        "a.b=1a1",      "a.b=1.5e",
        "a.b='''",      "a.b='a\\'",
        "a.b='a'b",     "a.b==1",
        "a.b=1\f",      "a.b=1\rc=2",
        "a.b='a\\\nb'", "a.b.c=1",
        "a.1=1",        "a.b-1",
        "a.b",          "a.b=#",
        "=1",           "'a'=1",
        "a.b='a' 'b'",  "\xef\xbb\xbf# comment",
    };

    (void)state;
    FOR_EACH(pair, taken, ARRAY_SIZE(taken)) {
        assert_int_equal(read_conf((*pair)[0]), 0);
        assert_string_equal(value_of("a.b"), (*pair)[1]);
    }
    FOR_EACH(line, refused, ARRAY_SIZE(refused))
        expect_refusal(read_conf(PATH("# first\n%s", *line)), CONF ":2: ");
}

static void nul_is_taken_only_in_a_comment(void **state)
{
    (void)state;
    put_bytes(CONF, "#\0 x\nb=2", 8);
    assert_int_equal(read_again(), 0);
    assert_string_equal(value_of("b"), "2");
    put_bytes(CONF, "b=2\0", 4);
    expect_refusal(read_again(), "NUL");
}

static void last_setting_wins_and_names_its_place(void **state)
{
    MemorySettings memory;

    (void)state;
    expect_blocks("shared_buffers = 4gb\nshared_buffers = 100", 15, 100);
    expect_refusal(memory_of("shared_buffers = 100\n\nShared_Buffers = 4gb", 15, &memory),
                   CONF ":3: shared_buffers: \"4gb\" is not a size");
}

static void huge_page_settings(void **state)
{
    static const Choice modes[] = { { "ON", HUGE_PAGES_ON },     { "True", HUGE_PAGES_ON },
                                    { "yes", HUGE_PAGES_ON },    { "1", HUGE_PAGES_ON },
                                    { "'off'", HUGE_PAGES_OFF }, { "FALSE", HUGE_PAGES_OFF },
                                    { "no", HUGE_PAGES_OFF },    { "0", HUGE_PAGES_OFF },
                                    { "Try", HUGE_PAGES_TRY } };
    static const char *const refused[] = { "t", "of", "y", "2", "01", "' on'", "''" };
    MemorySettings memory = { 0 };

    (void)state;
    FOR_EACH(mode, modes, ARRAY_SIZE(modes)) {
        assert_int_equal(memory_of(PATH("huge_pages = %s", mode->word), 15, &memory), 0);
        assert_int_equal(memory.huge_pages, mode->meaning);
    }
    FOR_EACH(word, refused, ARRAY_SIZE(refused))
        expect_refusal(memory_of(PATH("huge_pages = %s", *word), 15, &memory), "write on, off or try");

    assert_int_equal(memory_of("", 15, &memory), 0);
    assert_true(memory.huge_pages == HUGE_PAGES_TRY && memory.page_bytes == 0 && !memory.sysv);
    assert_int_equal(memory_of("huge_page_size = 1GB\nshared_memory_type = SysV", 14, &memory), 0);
    assert_true(memory.page_bytes == GiB(1) && memory.sysv);
    assert_int_equal(memory_of("huge_page_size = 2048", 0, &memory), 0);
    assert_int_equal(memory.page_bytes, MiB(2));
    expect_refusal(memory_of("huge_page_size = 0", 13, &memory), "before PostgreSQL 14");
    expect_refusal(memory_of("shared_memory_type = mmap", 11, &memory), "before PostgreSQL 12");
    expect_refusal(memory_of("shared_memory_type = windows", 15, &memory), "mmap or sysv");
}

static void includes_are_read_in_place(void **state)
{
    (void)state;
    put("/pg/sub/one.conf", "a=2\nb=2\ninclude '../../etc/two.conf'");
    put("/etc/two.conf", "\nc=3");
    assert_int_equal(read_conf("a=1\nINCLUDE './sub/one.conf'\nb=1\ninclude_if_exists '/opt/none.conf'"), 0);
    assert_string_equal(value_of("a"), "2");
    assert_string_equal(value_of("b"), "1");
    assert_string_equal(settings_find(&settings, "c")->place, "/etc/two.conf:2");
    assert_int_equal(settings.directories.count, 4);
    assert_true(words_have(&settings.directories, "/pg") && words_have(&settings.directories, "/pg/sub") &&
                words_have(&settings.directories, "/etc") && words_have(&settings.directories, "/opt"));
}

static void includes_stay_in_the_tree(void **state)
{
    (void)state;
    put("/etc/passwd", "a=1");
    assert_int_equal(read_conf("include '../../../../etc/passwd'\ninclude '/../../etc/passwd'"), 0);
    assert_int_equal(settings.count, 2);
}

static void linked_file_adds_the_directory_of_its_target(void **state)
{
    (void)state;
    put("/etc/real.conf", "a=1");
    AUTO_FREE char *target_directory = realpath(TREE("/etc"), NULL);
    assert_int_equal(symlink("../etc/real.conf", TREE(CONF)), 0);
    tree_set_root("/");
    assert_int_equal(settings_read_file(&settings, PATH("%s" CONF, root), &error), 0);
    assert_true(words_have(&settings.directories, target_directory));
}

static void directory_is_read_in_c_order(void **state)
{
    (void)state;
    put("/pg/conf.d/9.conf", "a=9");
    put("/pg/conf.d/10.conf", "a=10");
    put("/pg/conf.d/.hidden.conf", "broken");
    put("/pg/conf.d/z.CONF", "broken");
    put("/pg/conf.d/z.conf/inner.conf", "broken");
    put("/pg/empty/README", "broken");
    assert_int_equal(read_conf("include_dir 'conf.d/'\ninclude_dir empty"), 0);
    assert_int_equal(settings.count, 2);
    assert_string_equal(value_of("a"), "9");
    assert_int_equal(settings.directories.count, 3);
    assert_true(words_have(&settings.directories, "/pg/empty"));
}

static void only_the_top_file_is_missing(void **state)
{
    (void)state;
    assert_int_equal(read_again(), -ENOENT);
    assert_true(words_have(&settings.directories, "/pg"));
    expect_refusal(read_conf("include '/etc/none.conf'"), CONF ":1: cannot include /etc/none.conf");
    assert_true(words_have(&settings.directories, "/etc"));
    expect_refusal(read_conf("include_dir '/opt/none'"), CONF ":1: cannot include the directory /opt/none");
    assert_true(words_have(&settings.directories, "/opt"));
    expect_refusal(read_conf("include_dir ' '"), "names nothing");
    expect_refusal(read_conf("include_if_exists '/pg'"), "Is a directory");
    expect_refusal(read_conf(PATH("include '%01100d'", 0)), "longer than");
}

static int read_without_privilege(void)
{
    uid_t user = geteuid();

    assert_int_equal(seteuid(user ? user : 65534), 0);
    int r = read_again();
    assert_int_equal(seteuid(user), 0);
    return r;
}

static void only_the_top_file_is_unreadable(void **state)
{
    (void)state;
    put("/pg/secret", "broken");
    assert_int_equal(chmod(TREE("/pg/secret"), 0), 0);
    put(CONF, "include secret");
    expect_refusal(read_without_privilege(), "Permission denied");
    put(CONF, "include_if_exists secret");
    assert_int_equal(read_without_privilege(), 0);
    assert_int_equal(chmod(TREE(CONF), 0), 0);
    assert_int_equal(read_without_privilege(), -EACCES);
}

static void loops_and_deep_nesting_are_refused(void **state)
{
    (void)state;
    expect_refusal(read_conf("include 'postgresql.conf'"), CONF ":1: including " CONF " makes a loop");
    put("/pg/other", "include_dir '.'");
    expect_refusal(read_conf("include other"), "loop");
    for (int i = 1; i <= 11; i++)
        put(PATH("/pg/n%d", i), i < 11 ? PATH("include n%d", i + 1) : "a=1");
    assert_int_equal(read_conf("include n2"), 0);
    expect_refusal(read_conf("include n1"), "/pg/n10:1: ");
}

static void total_work_is_bounded(void **state)
{
    (void)state;
    for (int i = 1; i <= 9; i++)
        put_repeated(PATH("/pg/n%d", i), i < 9 ? PATH("include n%d\n", i + 1) : "\n", 30);
    expect_own_limit(read_conf("include n1"), "more than 1000 files");

    put_repeated("/pg/large", "#", FILE_BYTES_MAX);
    put_repeated(CONF, "include large\n", 100);
    expect_own_limit(read_again(), CONF ":65: ");

    for (int i = 0; i < 200; i++)
        put(PATH("/pg/crowd/%d", i), "");
    put_repeated(CONF, "include_dir crowd\n", 900);
    expect_own_limit(read_again(), "entries");
}

static void fifos_and_large_files_are_refused(void **state)
{
    (void)state;
    assert_int_equal(mkfifo(TREE("/pg/fifo"), 0644), 0);
    expect_refusal(read_conf("include_if_exists fifo"),
                   CONF ":1: cannot include /pg/fifo: it is not a regular");
    assert_int_equal(settings_read_file(&settings, "/pg/fifo", &error), -ENOTSUP);
    put("/pg/large", "#");
    assert_int_equal(truncate(TREE("/pg/large"), MiB(16)), 0);
    assert_int_equal(read_conf("include large"), 0);
    assert_int_equal(settings_read_file(&settings, "/pg/large", &error), 0);
    assert_int_equal(truncate(TREE("/pg/large"), MiB(16) + 1), 0);
    expect_own_limit(read_conf("include_if_exists large"),
                     CONF ":1: cannot include /pg/large: it has 16.0MB");
    expect_own_limit(settings_read_file(&settings, "/pg/large", &error), "(16777217 bytes)");
}

/* `count` lines that go round `names` names, each with its line's index as the value. */
static void put_numbered(unsigned count, unsigned names)
{
    FILE *file = must(fopen(TREE(CONF), "we"));

    for (unsigned i = 0; i < count; i++)
        fprintf(file, "a%x %u\n", i % names, i);
    assert_int_equal(fclose(file), 0);
}

static void last_of_many_repeats_wins(void **state)
{
    (void)state;
    put_numbered(100000, 30000);
    assert_int_equal(read_again(), 0);
    assert_in_range(settings.count, 30000, 80000);
    for (unsigned name = 0; name < 30000; name += 997) {
        unsigned last = name + (name < 10000 ? 90000 : 60000);
        const Setting *setting = must((void *)settings_find(&settings, PATH("a%x", name)));
        assert_string_equal(setting->value, PATH("%u", last));
        assert_string_equal(setting->place, PATH(CONF ":%u", last + 1));
    }
}

static void different_settings_are_bounded(void **state)
{
    (void)state;
    put_numbered(1100000, 1100000);
    expect_own_limit(read_again(), "more than 1000000 different settings");
}

static int read_command(const char *line)
{
    CLEANUP(words_free) Words words = { 0 };

    settings_free(&settings);
    assert_int_equal(words_split(&words, line), 0);
    return settings_read_arguments(&settings, words.items, words.count, "options", &error);
}

static void arguments_set_what_the_postmaster_sets(void **state)
{
    (void)state;
    assert_int_equal(read_command("-D /d -d 5 -iFB100 -N 7 -c A-b=x-y=z -cc= --Config-File=/f -h -C -p5 --"),
                     0);
    assert_string_equal(settings.items[0].name, "-D");
    assert_string_equal(settings.items[0].place, "options");
    assert_string_equal(value_of("-D"), "/d");
    assert_string_equal(value_of("shared_buffers"), "100");
    assert_string_equal(value_of("max_connections"), "7");
    assert_string_equal(value_of("a_b"), "x-y=z");
    assert_string_equal(value_of("c"), "");
    assert_string_equal(value_of("config_file"), "/f");
    assert_string_equal(value_of("listen_addresses"), "-C");
    assert_string_equal(value_of("port"), "5");
}

static void other_arguments_are_refused(void **state)
{
    static const char *const no_server[] = { "--single -D /d", "--boot", "--check",
                                             "-D /d -C port",  "-V",     "-iCport",
                                             "--version",      "--help", "--describe-config" };
    static const char *const wrong[] = {
        "-c", "-c a", "-c =1", "--a", "-B", "-Z", "word", "-", "''", "-- -i"
    };

    (void)state;
    FOR_EACH(line, no_server, ARRAY_SIZE(no_server))
        assert_int_equal(read_command(*line), -ENOEXEC);
    FOR_EACH(line, wrong, ARRAY_SIZE(wrong))
        expect_refusal(read_command(*line), "options: ");
}

static void later_settings_win_when_joined(void **state)
{
    CLEANUP(settings_free) Settings joined = { 0 };

    (void)state;
    settings_add(&joined, "A", "1", "first");
    assert_int_equal(read_conf("a=2"), 0);
    settings_add_all(&joined, &settings);
    settings_add_all(&joined, &settings);
    assert_string_equal(joined.items[0].name, "a");
    assert_string_equal(settings_find(&joined, "a")->value, "2");
    assert_int_equal(joined.directories.count, 1);
}

#define IN_TREE(test) cmocka_unit_test_setup_teardown(test, make_tree, remove_tree)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_TREE(recorded_spellings_read_as_in_postgresql),
        IN_TREE(sizes_follow_the_major),
        IN_TREE(lines_split_as_in_the_lexer),
        IN_TREE(nul_is_taken_only_in_a_comment),
        IN_TREE(last_setting_wins_and_names_its_place),
        IN_TREE(huge_page_settings),
        IN_TREE(includes_are_read_in_place),
        IN_TREE(includes_stay_in_the_tree),
        IN_TREE(linked_file_adds_the_directory_of_its_target),
        IN_TREE(directory_is_read_in_c_order),
        IN_TREE(only_the_top_file_is_missing),
        IN_TREE(only_the_top_file_is_unreadable),
        IN_TREE(loops_and_deep_nesting_are_refused),
        IN_TREE(total_work_is_bounded),
        IN_TREE(fifos_and_large_files_are_refused),
        IN_TREE(last_of_many_repeats_wins),
        IN_TREE(different_settings_are_bounded),
        IN_TREE(arguments_set_what_the_postmaster_sets),
        IN_TREE(other_arguments_are_refused),
        IN_TREE(later_settings_win_when_joined),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
