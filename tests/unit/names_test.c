#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include "postgres/conf/settings.h"

#include <cmocka.h>

static Error error;

static int check(const char *command_line, unsigned version)
{
    CLEANUP(words_free) Words words = { 0 };
    CLEANUP(settings_free) Settings settings = { 0 };

    assert_int_equal(words_split(&words, command_line), 0);
    assert_int_equal(settings_read_arguments(&settings, words.items, words.count, "a.conf:3", &error), 0);
    return settings_check_names(&settings, version, &error);
}

static void real_names_are_taken(void **state)
{
    static const char *const lines[] = {
        "",
        "-c work_mem=1 --Shared-Buffers=1 -c DateStyle=iso",
        "-c sort_mem=1 -c vacuum_mem=1 -c ssl_ecdh_curve=a", /* old names */
        "-c seed=1 -c role=a -c default_with_oids=off",      /* hidden */
        "-c replacement_sort_tuples=1 -c io_method=sync",    /* only in 10; only in 18 */
        "-c pg_stat_statements.max=1 -c shared.buffers=1",
        "-D /a -B1 -N1 -S1 -W1 -ha -ka -p1 -EFOPeils",
    };

    (void)state;
    FOR_EACH(line, lines, ARRAY_SIZE(lines))
        for (unsigned version = 0; version <= 20; version++)
            if (check(*line, version) < 0)
                fail_msg("%u: %s", version, error.text);
}

static void first_misspelt_name_is_refused_in_any_version(void **state)
{
    (void)state;
    for (unsigned version = 0; version <= 20; version++) {
        assert_int_equal(check("-c fsync=off -c shared_bufers=8GB -c wrok_mem=1", version), -EINVAL);
        assert_string_equal(
            error.text,
            "a.conf:3: PostgreSQL has no setting \"shared_bufers\"; did you mean shared_buffers?");
        assert_int_equal(check("-c wrok_mem=1", version), -EINVAL);
        assert_non_null(strstr(error.text, "did you mean work_mem?"));
    }
}

static void strange_name_is_refused_only_in_a_known_version(void **state)
{
    static const char *const lines[] = { "-c max_conns=1", "-c sql2=1", "-c qqqq_zzzz=1" };

    (void)state;
    FOR_EACH(line, lines, ARRAY_SIZE(lines)) {
        assert_int_equal(check(*line, 0), 0);
        assert_int_equal(check(*line, 9), 0);
        assert_int_equal(check(*line, 20), 0);
        assert_int_equal(check(*line, 10), -EINVAL);
        assert_int_equal(check(*line, 18), -EINVAL);
    }
    assert_string_equal(error.text,
                        "a.conf:3: PostgreSQL has no setting \"qqqq_zzzz\"; correct the name, or remove it");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(real_names_are_taken),
        cmocka_unit_test(first_misspelt_name_is_refused_in_any_version),
        cmocka_unit_test(strange_name_is_refused_only_in_a_known_version),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
