#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/file.h"
#include "base/size.h"
#include "report/json.h"

#include <cmocka.h>

#include "base/numa.h"

static void sizes_are_binary_and_rounded_up(void **state)
{
    static const struct {
        const char *text;
        int result;
        uint64_t bytes;
    } cases[] = {
        { "512M", 0, MiB(512) },
        { "512mb", 0, MiB(512) },
        { "512 MiB", 0, MiB(512) },
        { "512Mi", 0, MiB(512) },
        { "4096B", 0, 4096 },
        { "3.7G", 0, 3972844749 },
        { ".5k", 0, 512 },
        { "0.1B", 0, 1 },
        { "0", 0, 0 },
        { "64P", 0, SIZE_BYTES_MAX },
        { "64.1P", -ERANGE, 0 },
        { "18446744073709551617B", -ERANGE, 0 },
        { "512", -EDOM, 0 },
        { "0.5", -EDOM, 0 },
        { "", -EINVAL, 0 },
        { "-1G", -EINVAL, 0 },
        { "1,5G", -EINVAL, 0 },
        { "1e3M", -EINVAL, 0 },
        { "GB", -EINVAL, 0 },
        { "1GBs", -EINVAL, 0 },
    };

    (void)state;
    FOR_EACH(size, cases, ARRAY_SIZE(cases)) {
        uint64_t bytes = 0;
        if (size_parse(size->text, &bytes) != size->result || bytes != size->bytes)
            fail_msg("\"%s\" gave %" PRIu64, size->text, bytes);
    }
}

static void sizes_print_short(void **state)
{
    (void)state;
    assert_string_equal(SIZE(0), "0B");
    assert_string_equal(SIZE(MiB(2)), "2MB");
    assert_string_equal(SIZE(MiB(4214)), "4.1GB");
    assert_string_equal(SIZE(149520384), "143MB");
    assert_string_equal(SIZE(UINT64_MAX), "16.0EB");
    assert_string_equal(PAGES(72, MiB(2)), "72 pages of 2MB");
    assert_string_equal(PAGES(1, GiB(1)), "1 page of 1GB");
}

static void arithmetic_saturates(void **state)
{
    uint64_t number = 0;

    (void)state;
    assert_int_equal(size_add(UINT64_MAX, 1), UINT64_MAX);
    assert_int_equal(size_mul(GiB(4), GiB(4)), UINT64_MAX);
    assert_int_equal(size_sub(1, 2), 0);
    assert_int_equal(pages_for(MiB(4), MiB(2)), 2);
    assert_int_equal(pages_for(MiB(4) + 1, MiB(2)), 3);
    assert_int_equal(pages_for(UINT64_MAX, 2), UINT64_C(1) << 63);
    assert_int_equal(number_parse("18446744073709551616", &number), -ERANGE);
    assert_int_equal(number_parse("-1", &number), -EINVAL);
    assert_int_equal(number_parse("010", &number), 0);
    assert_int_equal(number, 10);
    assert_int_equal(msec_until(0), 0);
    assert_int_equal(msec_until(now_usec() + SECONDS(100000000)), INT32_MAX);
    assert_int_equal(msec_until(UINT64_MAX), INT32_MAX);
}

static void node_lists_read_as_the_kernel_writes_them(void **state)
{
    static const char *const wrong[] = { "", "1-", "2-1", "0,", ",0", "0 1", "-1", "a" };
    NodeSet nodes = 0;

    (void)state;
    assert_int_equal(nodes_parse("0-1, 4\n", &nodes), 0);
    assert_int_equal(nodes, 0x13);
    assert_int_equal(nodes_parse("0-63", &nodes), 0);
    assert_int_equal(nodes, NODES_ALL);
    assert_false(nodes_have(nodes, NODES_MAX));
    assert_int_equal(nodes_parse("0-64", &nodes), -ERANGE);
    FOR_EACH(text, wrong, ARRAY_SIZE(wrong))
        assert_int_equal(nodes_parse(*text, &nodes), -EINVAL);
}

static void any_bytes_survive_json_and_print_harmlessly(void **state)
{
    static const char pieces[] = "a\"\\\n\x1B\x7F\x80\x8F\x9B\xA0\xBE\xBF\xC0\xC2\xE0\xED\xF0\xF4\xFF";
    unsigned seed = 1;

    (void)state;
    for (int round = 0; round < 100000; round++) {
        char bytes[9] = "", back[sizeof bytes];
        for (size_t i = 0; i + 1 < sizeof bytes; i++)
            bytes[i] = pieces[rand_r(&seed) % (sizeof pieces - 1)];
        if (round % 8 == 0)
            bytes[1] = '\xF4', bytes[2] = '\x8F';

        json_auto_t *value = json_text(bytes);
        assert_true(json_get_text(value, back, sizeof back));
        assert_string_equal(back, bytes);

        AUTO_FREE char *printable = text_printable(bytes);
        json_auto_t *valid = json_string(printable);
        assert_non_null(valid);
        assert_null(strpbrk(printable, "\n\x1B\x7F"));
        assert_null(strstr(printable, "\xC2\x9B"));
    }
    AUTO_FREE char *printable = text_printable("caf\u00E9\t\xE9");
    assert_string_equal(printable, "caf\u00E9\\x09\\xe9");
}

static void what_reorders_or_breaks_a_line_is_spelled_out(void **state)
{
    /* NOLINTBEGIN(misc-misleading-bidirectional) */
    static const char *const unsafe[] = { "\u061C", "\u200E", "\u200F", "\u2028", "\u2029",
                                          "\u202A", "\u202E", "\u2066", "\u2069" };
    /* NOLINTEND(misc-misleading-bidirectional) */
    static const char safe[] = "\u05D0\u061B\u200D\u2010\u2027\u202F\u2070";

    (void)state;
    FOR_EACH(text, unsafe, ARRAY_SIZE(unsafe)) {
        AUTO_FREE char *printable = text_printable(*text);
        assert_int_equal(strspn(printable, "\\x0123456789abcdef"), 4 * strlen(*text));
    }
    AUTO_FREE char *printable = text_printable(safe);
    assert_string_equal(printable, safe);
}

static void command_lines_split_as_in_a_shell(void **state)
{
    static const char *const expected[] = { "a", "b c", "", "d\"\\n", "e f", "\\$HOME" };
    CLEANUP(words_free) Words words = { 0 };

    (void)state;
    assert_int_equal(words_split(&words, " a\tb' 'c '' \"d\\\"\\n\" e\\ f '\\$HOME'\n"), 0);
    assert_int_equal(words.count, ARRAY_SIZE(expected));
    for (size_t i = 0; i < ARRAY_SIZE(expected); i++)
        assert_string_equal(words.items[i], expected[i]);
    assert_null(words.items[words.count]);
    assert_int_equal(words_split(&words, "'open"), -EINVAL);
}

static void what_is_cut_says_so(void **state)
{
    char small[4], larger[8], padded[] = " \ta b\r\n";
    Error error;

    (void)state;
    assert_true(SET(small, "abc"));
    assert_false(SET(small, "abcd"));
    assert_false(PRINT(larger, "%d", 12345678));
    assert_string_equal(larger, "1234…");
    assert_false(SET(larger, "abcé1234"));
    assert_string_equal(larger, "abc…");
    assert_true(text_ends_with(MESSAGE("from %*s to %*s.", PATH_BYTES, "a", PATH_BYTES, "b"), "b."));
    assert_true(text_ends_with(MESSAGE("%*s", MESSAGE_BYTES, "a"), "…"));
    assert_string_equal(PATH("/%*s", 2 * PATH_BYTES, "a"), "");
    assert_string_equal(text_trim(padded), "a b");
    error_set(&error, 0, "inner");
    assert_int_equal(error_set(&error, -EIO, "outer: %s", error.text), -EIO);
    assert_string_equal(error.text, "outer: inner");
}

static void small_lookups(void **state)
{
    static const char meminfo[] = "MemTotalX: 1\nMemTotal:\t 42 kB\nLast: 7";

    (void)state;
    assert_int_equal(text_distance("Kitten", "sitting"), 3);
    assert_int_equal(text_distance("", "POOL"), 4);
    assert_int_equal(field_number(meminfo, "MemTotal"), 42);
    assert_int_equal(field_number(meminfo, "Last"), 7);
    assert_null(field_find(meminfo, "Total"));
    assert_string_equal(path_parent("/a/b").text, "/a");
    assert_string_equal(path_parent("/a").text, "/");
    assert_string_equal(path_parent("a").text, ".");
    assert_int_not_equal(hash_text(hash_text(HASH_START, "a"), "b"),
                         hash_text(hash_text(HASH_START, "ab"), ""));
}

static void files_live_in_a_movable_tree(void **state)
{
    char tree[] = "/tmp/hugekeep-[base]-XXXXXX", line[8];
    CLEANUP(words_free) Words found = { 0 };
    AUTO_FREE char *text = NULL;
    struct stat status;
    size_t bytes = 0;

    (void)state;
    tree_set_root(must(mkdtemp(tree)));
    umask(077);
    assert_int_equal(directory_create(TREE("/a/b/"), 0750), 0);
    assert_int_equal(stat(TREE("/a/b"), &status), 0);
    assert_int_equal(status.st_mode & 0777, 0750);

    Path file = path_format("%s", TREE("/a/b/file"));
    assert_int_equal(file_create(file.text, "old", 3, 0600), 0);
    assert_int_equal(file_create(file.text, "old", 3, 0600), -EEXIST);
    assert_int_equal(file_replace(file.text, "one\ntwo\n", 0644, true), 0);
    assert_int_equal(stat(file.text, &status), 0);
    assert_int_equal(status.st_mode & 0777, 0644);
    assert_int_equal(file_read_line(file.text, line, sizeof line), 0);
    assert_string_equal(line, "one");
    tree_glob(&found, "/a/*/*");
    assert_int_equal(found.count, 1);
    assert_string_equal(found.items[0], "/a/b/file");

    assert_int_equal(truncate(file.text, FILE_BYTES_MAX), 0);
    assert_int_equal(file_read(file.text, &text, &bytes), 0);
    assert_int_equal(bytes, FILE_BYTES_MAX);
    assert_int_equal(truncate(file.text, FILE_BYTES_MAX + 1), 0);
    assert_int_equal(file_read(file.text, &text, NULL), -EFBIG);
    assert_int_equal(file_read("/dev/zero", &text, NULL), -ENOTSUP);
    assert_int_equal(file_read(tree, &text, NULL), -EISDIR);

    assert_int_equal(remove(file.text), 0);
    assert_int_equal(remove(TREE("/a/b")), 0);
    assert_int_equal(remove(TREE("/a")), 0);
    assert_int_equal(remove(tree), 0);
}

static void no_link_leads_out_of_the_tree(void **state)
{
    static const char *const links[][2] = {
        { "/absolute", "/etc" }, { "/climbing", "../../../etc" }, { "/mask", "/dev/null" }, { "/etc", "/usr" }
    };
    char tree[] = "/tmp/hugekeep-XXXXXX";

    (void)state;
    tree_set_root(must(mkdtemp(tree)));
    FOR_EACH(link, links, ARRAY_SIZE(links))
        assert_int_equal(symlink((*link)[1], TREE_LINK((*link)[0])), 0);
    assert_string_equal(TREE("/absolute/bin"), PATH("%s/usr/bin", tree));
    assert_string_equal(TREE("/climbing/./bin"), PATH("%s/usr/bin", tree));
    assert_string_equal(TREE_LINK("/../absolute"), PATH("%s/absolute", tree));
    assert_string_equal(TREE("/mask"), "/dev/null");

    assert_int_equal(symlink("/etc", TREE_LINK("/usr")), 0);
    assert_false(file_exists(TREE("/etc/passwd")));

    assert_int_equal(remove(TREE_LINK("/usr")), 0);
    FOR_EACH(link, links, ARRAY_SIZE(links))
        assert_int_equal(remove(TREE_LINK((*link)[0])), 0);
    assert_int_equal(remove(tree), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_are_binary_and_rounded_up),
        cmocka_unit_test(sizes_print_short),
        cmocka_unit_test(arithmetic_saturates),
        cmocka_unit_test(node_lists_read_as_the_kernel_writes_them),
        cmocka_unit_test(any_bytes_survive_json_and_print_harmlessly),
        cmocka_unit_test(what_reorders_or_breaks_a_line_is_spelled_out),
        cmocka_unit_test(command_lines_split_as_in_a_shell),
        cmocka_unit_test(what_is_cut_says_so),
        cmocka_unit_test(small_lookups),
        cmocka_unit_test(files_live_in_a_movable_tree),
        cmocka_unit_test(no_link_leads_out_of_the_tree),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
