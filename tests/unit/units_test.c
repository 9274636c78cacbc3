/* The readers of units, environment files and shell lines. tests/boot/units.bats holds them against systemd.
 */
#include <ftw.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include "init/init.h"
#include "init/syntax.h"

#include <cmocka.h>

#define ETC ADMINISTRATORS_UNITS
#define LIB "/usr/lib/systemd/system"

/* With a bar after each. It frees them. */
static Path show(Words words)
{
    Path all = { "" };

    FOR_EACH_IN(word, words)
        all = path_format("%s%s|", all.text, *word);
    words_free(&words);
    return all;
}

#define assert_shows(words, expected) assert_string_equal(show(words).text, expected)

static UnitFile read_text(const char *text)
{
    AUTO_FREE char *copy = text_copy(text);
    UnitFile unit = { 0 };

    unit_file_apply(&unit, "pg-main@a-b\\x2dc.service", "unit", copy);
    return unit;
}

/* The first command that these lines of [Service] run. */
static Words command_of(const char *lines)
{
    CLEANUP(unit_file_free) UnitFile unit = read_text(PATH("[Service]\n%s", lines));
    return unit.start.count ? unit_command_expand(unit.start.items, &unit.environment) : (Words){ 0 };
}

static Words environment_of(const char *lines)
{
    CLEANUP(unit_file_free) UnitFile unit = read_text(PATH("[Service]\n%s", lines));
    return TAKE(unit.environment, (Words){ 0 });
}

static void a_unit_reads_the_same_however_it_was_saved(void **state)
{
    static const char *const texts[] = {
        "[Service]\nExecStart=postgres -D /d\n",
        "[Service]\nExecStart=postgres -D /d",
        "[Service]\r\nExecStart=postgres \\\r\n -D /d\r\n",
        "[Service]\rExecStart=postgres -D /d\r",
        "\xEF\xBB\xBF[Service]\nExecStart=postgres -D /d\n",
        "\n\n  [Service]  \n\n\tExecStart = postgres\t-D   /d \t\n\n",
        "# caf\xE9\n[Service]\nExecStart=postgres \\\n# -D /old \\\n; -D /older\n  -D /d\n",
        "[Service]\n# ExecStart=old \\\nExecStart=postgres -D /d \\",
        "[Service]\nExecStart=postgres -D /d \\\n\nUser=postgres\n",
        "ExecStart=a\n[Unit]\nExecStart=b\n[Service]\nExecStart=postgres -D /d\n[service]\nExecStart=\n",
        "[Service]\nExecStart=old\nExecStart=\nexecstart=no\nExecStart\nExecStart=postgres -D /d\n",
    };

    (void)state;
    FOR_EACH(text, texts, ARRAY_SIZE(texts)) {
        CLEANUP(unit_file_free) UnitFile unit = read_text(*text);
        assert_int_equal(unit.start.count, 1);
        assert_shows(unit_command_expand(unit.start.items, &unit.environment), "postgres|-D|/d|");
    }
}

static void a_command_has_quotes_escapes_and_prefixes(void **state)
{
    (void)state;
    assert_shows(command_of("ExecStart=p 'a b' \"c'd\" e\"f g\"h '' # i"), "p|a b|c'd|ef gh||#|i|");
    assert_shows(command_of("ExecStart=p \\x41\\101\\s\\u00e9\\U0001F418 '\\t' \\q \\x00 a\\\\"),
                 "p|AA \xC3\xA9\xF0\x9F\x90\x98|\t|\\q|\\x00|a\\|");
    assert_shows(command_of("ExecStart=-+@p name a"), "p|a|");
    assert_shows(command_of("ExecStart=p a \\; b ; q c"), "p|a|;|b|");
    assert_shows(command_of("Environment=A=1\nExecStart=:p $A ${A}"), "p|$A|${A}|");
}

static void an_open_quote_is_named_by_its_line(void **state)
{
    CLEANUP(unit_file_free) UnitFile unit = read_text("[Service]\n\nExecStart=p \\\n'a\n");

    (void)state;
    assert_string_equal(unit.error.text, "unit:3: ExecStart= has a quote that is not closed");
    assert_shows(command_of("ExecStart=-p 'a\nExecStart=q"), "q|");
}

static void specifiers_come_from_the_name(void **state)
{
    (void)state;
    assert_shows(command_of("ExecStart=p %i %I %f %p %P %j"),
                 "p|a-b\\x2dc|a/b-c|/a/b-c|pg-main|pg/main|main|");
    assert_shows(command_of("ExecStart=p %n %N"), "p|pg-main@a-b\\x2dc.service|pg-main@a-b\\x2dc|");
    assert_shows(command_of("ExecStart=p %%i %S/x 5% %H"), "p|%i|/var/lib/x|5%|" UNTOLD "|");
}

static void only_a_whole_word_variable_is_split(void **state)
{
    (void)state;
    assert_shows(command_of("Environment=\"A=1 '2 3'\"\nExecStart=p $A ${A} x${A}y x$A"),
                 "p|1|2 3|1 '2 3'|x1 '2 3'y|x$A|");
    assert_shows(command_of("Environment=A=1\nExecStart=p $B ${B} $A/x $$A ${A:-2} ${A"),
                 "p||$A|${A:-2}|${A|");
}

static void environment_lines_add_up_until_one_is_empty(void **state)
{
    (void)state;
    assert_shows(environment_of("Environment=TZ=UTC PGDATA=/d\nEnvironment=\"A=b c\" B='d e' C=$A"),
                 "TZ=UTC|PGDATA=/d|A=b c|B=d e|C=$A|");
    assert_shows(environment_of("Environment=A=1\nEnvironment=\nEnvironment=B=2"), "B=2|");
    assert_shows(environment_of("Environment=9=a b A=1 B=\\q C=3"), "A=1|");
}

static Words read_with(void (*reader)(Words *, const char *), const char *text)
{
    Words environment = { 0 };

    reader(&environment, text);
    return environment;
}

static void an_environment_file_is_no_shell_script(void **state)
{
    static const char *const cases[][2] = {
        { " A = b c  \r\n\r\n;B=1\n#C=1\nD\nE=", "A=b c|E=|" },
        { "A=b # c\nB=$A x'y'", "A=b # c|B=$A x'y'|" },
        { "A=\"b\n\\\"\\q\\$\\\nc\" 'd\\' e", "A=b\n\"\\q$cd\\e|" },
        { "A=b\\\n c\\ \nB=\\", "A=b c |B=|" },
        { "export A='1\nB=2'\nC=\"open", "C=open|" },
    };

    (void)state;
    FOR_EACH(each, cases, ARRAY_SIZE(cases))
        assert_shows(read_with(environment_read, (*each)[0]), (*each)[1]);
}

static void the_last_of_a_name_wins_until_it_is_unset(void **state)
{
    CLEANUP(words_free) Words environment = read_with(environment_read, "A=1\nAB=2\nA=3");

    (void)state;
    environment_unset(&environment, "A=1");
    assert_string_equal(environment_get(&environment, "A"), "3");
    environment_unset(&environment, "A");
    assert_null(environment_get(&environment, "A"));
    assert_string_equal(environment_get(&environment, "AB"), "2");
}

static void a_shell_script_expands_its_variables(void **state)
{
    static const char *const cases[][2] = {
        { "v=16 # c\r\nexport d=\"/a b/$v\"/${v}x'$v'; e=$d", "v=16|d=/a b/16/16x$v|e=/a b/16/16x$v|" },
        { ": ${a:=1}\nb=${a:-2}${c:-3}\necho d=4", "a=1|b=13|" },
        { "a=$(b c)/d\ne=`f`\ng=${a%/*}\nh='i", "a=" UNTOLD "/d|e=" UNTOLD "|g=" UNTOLD "|h=i" UNTOLD "|" },
        { "a=b\\\nc\\ d", "a=bc d|" },
    };

    (void)state;
    FOR_EACH(each, cases, ARRAY_SIZE(cases))
        assert_shows(read_with(shell_read, (*each)[0]), (*each)[1]);
}

/* "BINARY PGDATA ARGUMENT|...", or "none". */
static Path server_of(const char *line)
{
    CLEANUP(words_free) Words words = command_of(PATH("ExecStart=%s", line));
    CLEANUP(words_free) Words environment = read_with(environment_read, "PGDATA=/env\nPORT=5433");
    CLEANUP(server_command_free) ServerCommand server = { 0 };

    if (!command_find_server(&words, &environment, &server))
        return path_format("none");
    assert_true(command_may_start_server(&words));
    return path_format("%s %s %s", server.binary, environment_get(&environment, "PGDATA"),
                       show(TAKE(server.arguments, (Words){ 0 })).text);
}

static void the_server_is_found_behind_pg_ctl_and_wrappers(void **state)
{
    static const char *const cases[][2] = {
        { "/b/postmaster -D /d", "/b/postmaster /env -D|/d|" },
        { "pg_ctl -sw start -D/d -l start -o \"-p $PORT\" -o\"-c a='b c'\"", "pg_ctl /d -p|5433|-c|a=b c|" },
        { "pg_ctl --pgdata=/d -wp /b/pg --options -F restart", "/b/pg /d -F|" },
        { "pg_ctl -l start stop", "none" },
        { "pg_ctl start -D", "none" },
        { "env PGDATA=/d nice -n 5 /b/postgres -F", "/b/postgres /d -F|" },
        { "hugekeep exec --config /c -- postgres", "postgres /env " },
        { "runuser -u postgres -- /b/postgres -F", "/b/postgres /env -F|" },
        { "su - postgres -c 'pg_ctl start -D /d'", "pg_ctl /d " },
        { "sh -ec 'cd / && exec /b/postgres -p $PORT >>/log 2>&1'", "/b/postgres /env -p|5433|" },
        { "/b/pg_autoctl run", " /env " },
        { "nice pg_autoctl create monitor --pgdata /d --run", " /d " },
        { "pg_autoctl watch", "none" },
        { "sudo -u postgres /b/psql -d postgres", "none" },
        { "sh -c 'psql postgres'", "none" },
        { "docker run postgres", "none" },
    };

    (void)state;
    FOR_EACH(each, cases, ARRAY_SIZE(cases))
        assert_string_equal(server_of((*each)[0]).text, (*each)[1]);
}

static void an_unknown_program_points_to_a_directory_and_a_backup_does_not(void **state)
{
    static const char *const cases[][2] = {
        { "/b/start", "/env" },
        { "/b/start-backup-node", "/env" },
        { "/b/start -D /srv/backup", "/srv/backup" },
        { "/b/start --log /log/backup -D/d", "/d" },
        { "/b/start --pgdata=d", "d" },
        { "/b/start -D", "/env" },
        { "/b/java -Dhome=/opt -D debug", "/env" },
        { "/b/env PGDATA=/d /b/start", "/d" },
        { "su - postgres -c 'pgbackrest restore && /b/start --pgdata /d'", "/d" },
        { "/b/pg_basebackup -D /d", "none" },
        { "/b/ionice -c 3 /b/sudo -u postgres wal-g daemon", "none" },
        { "/b/sh -c 'exec /b/postgres_exporter'", "none" },
        { "docker run -e PGDATA=/d postgres", "none" },
    };

    (void)state;
    FOR_EACH(each, cases, ARRAY_SIZE(cases)) {
        CLEANUP(words_free) Words words = command_of(PATH("ExecStart=%s", (*each)[0]));
        CLEANUP(words_free) Words environment = read_with(environment_read, "PGDATA=/env");
        bool is_unknown = command_runs_unknown(&words, &environment);
        assert_string_equal(is_unknown ? environment_get(&environment, "PGDATA") : "none", (*each)[1]);
    }
}

static bool asks(const char *line)
{
    CLEANUP(words_free) Words words = command_of(PATH("ExecStart=%s", line));
    return command_asks(&words);
}

static void only_a_reservation_counts_as_asking(void **state)
{
    (void)state;
    assert_true(asks("-/usr/lib/hugekeep/ask-for-unit %n"));
    assert_true(asks("-hugekeep ask -D /d --reserve"));
    assert_true(asks("sh -c '/usr/bin/hugekeep ask --reserve -D /d || true'"));
    assert_false(asks("hugekeep ask -D /d"));
    assert_false(asks("other ask --reserve"));
}

static int make_tree(void **state)
{
    char root[] = "/tmp/hugekeep-units-XXXXXX";

    (void)state;
    tree_set_root(must(mkdtemp(root)));
    return 0;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

static int remove_tree(void **state)
{
    (void)state;
    return nftw(tree_root(), remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

/* A link if there is a target, and else a file that holds its own path. */
static void put(const char *path, const char *target)
{
    assert_int_equal(directory_create(path_parent(TREE(path)).text, 0755), 0);
    assert_int_equal(target ? symlink(target, TREE(path)) : file_create(TREE(path), path, strlen(path), 0644),
                     0);
}

/* "NAME[+][!] FILE|..." of each, where + is enabled and ! is masked. */
static Path list_units(void)
{
    CLEANUP(unit_list_free) UnitList units = unit_path_list(&(Words){ 0 });
    Path all = { "" };

    FOR_EACH_IN(unit, units)
        all = path_format("%s%s%s%s %s", all.text, unit->name, unit->is_enabled ? "+" : "",
                          unit->is_masked ? "!" : "", show(TAKE(unit->files, (Words){ 0 })).text);
    return all;
}

static void an_earlier_directory_hides_or_masks_a_unit(void **state)
{
    (void)state;
    put(LIB "/a.service", NULL);
    put("/run/systemd/system/a.service", NULL);
    put(LIB "/b.service", NULL);
    put(ETC "/b.service", "/dev/null");
    put(LIB "/c.service", NULL);
    assert_int_equal(file_create(TREE(ETC "/c.service"), "", 0, 0644), 0);
    put(ETC "/d.service.d/no-unit.conf", NULL);
    assert_string_equal(list_units().text, "a.service /run/systemd/system/a.service|"
                                           "b.service! " LIB "/b.service|c.service! " LIB "/c.service|");
}

static void an_alias_lends_its_links_and_drop_ins(void **state)
{
    (void)state;
    put(LIB "/real.service", NULL);
    put(ETC "/alias.service", LIB "/real.service");
    put(ETC "/alias.service.d/a.conf", NULL);
    put(ETC "/x.target.wants/alias.service", "../alias.service");
    put(ETC "/loop.service", "pool.service");
    put(ETC "/pool.service", "loop.service");
    assert_string_equal(list_units().text,
                        "real.service+ " LIB "/real.service|" ETC "/alias.service.d/a.conf|");
}

static void a_linked_unit_is_read_inside_the_tree(void **state)
{
    AUTO_FREE char *text = NULL;

    (void)state;
    put("/opt/other.service", NULL);
    put(ETC "/a.service", "/opt/other.service");
    assert_string_equal(list_units().text, "a.service " ETC "/a.service|");
    assert_int_equal(file_read(TREE(ETC "/a.service"), &text, NULL), 0);
    assert_string_equal(text, "/opt/other.service");
}

static void drop_ins_apply_by_name_and_the_nearest_of_a_name_wins(void **state)
{
    (void)state;
    put(LIB "/a-b@.service", NULL);
    put(ETC "/a-b@x.service", LIB "/a-b@.service");
    put(ETC "/service.d/1.conf", NULL);
    put(ETC "/service.d/2.conf", NULL);
    put(LIB "/a-b@.service.d/2.conf", NULL);
    put(LIB "/a-b@x.service.d/3.conf", NULL);
    put(ETC "/a-.service.d/3.conf", NULL);
    put(ETC "/a-b@.service.d/4.conf", NULL);
    put(ETC "/a-b@x.service.d/4.conf", NULL);
    put(ETC "/a-b@x.service.d/5.conf.bak", NULL);
    put(ETC "/a-b@x.service.d/.6.conf", NULL);
    assert_string_equal(list_units().text,
                        "a-b@x.service " LIB "/a-b@.service|" ETC "/service.d/1.conf|" LIB
                        "/a-b@.service.d/2.conf|" ETC "/a-.service.d/3.conf|" ETC "/a-b@x.service.d/4.conf|");
}

#define TREE_TEST(name) cmocka_unit_test_setup_teardown(name, make_tree, remove_tree)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_unit_reads_the_same_however_it_was_saved),
        cmocka_unit_test(a_command_has_quotes_escapes_and_prefixes),
        cmocka_unit_test(an_open_quote_is_named_by_its_line),
        cmocka_unit_test(specifiers_come_from_the_name),
        cmocka_unit_test(only_a_whole_word_variable_is_split),
        cmocka_unit_test(environment_lines_add_up_until_one_is_empty),
        cmocka_unit_test(an_environment_file_is_no_shell_script),
        cmocka_unit_test(the_last_of_a_name_wins_until_it_is_unset),
        cmocka_unit_test(a_shell_script_expands_its_variables),
        cmocka_unit_test(the_server_is_found_behind_pg_ctl_and_wrappers),
        cmocka_unit_test(an_unknown_program_points_to_a_directory_and_a_backup_does_not),
        cmocka_unit_test(only_a_reservation_counts_as_asking),
        TREE_TEST(an_earlier_directory_hides_or_masks_a_unit),
        TREE_TEST(an_alias_lends_its_links_and_drop_ins),
        TREE_TEST(a_linked_unit_is_read_inside_the_tree),
        TREE_TEST(drop_ins_apply_by_name_and_the_nearest_of_a_name_wins),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
