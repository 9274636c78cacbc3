#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include "base/file.h"
#include "base/size.h"
#include "postgres/size/estimate.h"

#include <cmocka.h>

#define PRELOAD "shared_preload_libraries="

static Error error;

/* `text` is "name=value;name=value". */
static int estimate(const char *text, unsigned version, uint64_t wal_segment_bytes, Estimate *ret)
{
    CLEANUP(settings_free) Settings settings = { 0 };
    AUTO_FREE char *copy = text_copy(text);

    for (char *rest = copy, *value; (value = strsep(&rest, ";")) && *value;) {
        const char *name = strsep(&value, "=");
        settings_add(&settings, name, value, "here:1");
    }
    return estimate_segment(&settings, version, wal_segment_bytes, ret, &error);
}

static Estimate estimate_of(const char *text, unsigned version)
{
    Estimate made = { 0 };

    if (estimate(text, version, 0, &made) < 0)
        fail_msg("%s", error.text);
    return made;
}

/* The columns are the version, the settings, the real size and, if `has_wal_segment`, the WAL segment's. */
static size_t check_table(const char *path, bool has_wal_segment)
{
    AUTO_FREE char *table = NULL;
    size_t rows = 0;

    assert_int_equal(file_read(path, &table, NULL), 0);
    for (char *rest = strchr(table, '\n') + 1, *row; (row = strsep(&rest, "\n")) && *row; rows++) {
        unsigned version = strtoul(strsep(&row, "\t"), NULL, 10);
        const char *text = strsep(&row, "\t");
        uint64_t real_bytes = strtoull(strsep(&row, "\t"), NULL, 10);
        Estimate made = { 0 };

        assert_int_equal(estimate(text, version, has_wal_segment ? strtoull(row, NULL, 10) : 0, &made), 0);
        if (made.segment_bytes < real_bytes || made.segment_bytes > real_bytes + real_bytes / 20 + 32000000)
            fail_msg("%u, %s: %" PRIu64 " for %" PRIu64, version, text, made.segment_bytes, real_bytes);
        assert_string_equal(made.warning, "");
    }
    return rows;
}

static void real_starts_are_within_the_bound(void **state)
{
    (void)state;
    assert_true(check_table("tests/data/segment-sizes.tsv", false) >= 157);
}

static void real_starts_with_odd_settings_are_within_the_bound(void **state)
{
    (void)state;
    assert_true(check_table("tests/data/segment-sizes-odd.tsv", true) >= 100);
}

static void no_version_is_the_newest_and_a_newer_one_errs_high(void **state)
{
    Estimate newest = estimate_of("", 19), newer = estimate_of("", 20);

    (void)state;
    assert_int_equal(estimate_of("", 0).segment_bytes, newest.segment_bytes);
    assert_string_equal(estimate_of("", 0).warning, "");
    assert_string_equal(newest.warning, "");
    assert_true(newer.segment_bytes > estimate_of("max_locks_per_transaction=256", 19).segment_bytes);
    assert_non_null(strstr(newer.warning, "PostgreSQL 20 is newer"));
}

static void library_is_known_by_any_spelling_and_counts_once(void **state)
{
    static const char *const lists[] = { "$libdir/plprofiler", "plprofiler.so",
                                         " \"plprofiler\" , auto_explain ", "/usr/lib/x/plprofiler.so",
                                         "plprofiler,\"$libdir/plprofiler\"" };
    Estimate plain = estimate_of(PRELOAD "plprofiler", 15);

    (void)state;
    assert_true(plain.extension_bytes > MiB(20));
    FOR_EACH(list, lists, ARRAY_SIZE(lists)) {
        Estimate made = estimate_of(PATH(PRELOAD "%s", *list), 15);
        assert_int_equal(made.segment_bytes, plain.segment_bytes);
        assert_string_equal(made.warning, "");
    }
    assert_int_equal(estimate_of(PRELOAD " ", 15).extension_bytes, 0);
}

static void unknown_extension_gets_the_allowance_and_a_warning(void **state)
{
    Estimate made = estimate_of(PRELOAD "one, pgaudit, \"t,\"\"wo\"", 15);

    (void)state;
    assert_int_equal(made.extension_bytes, MiB(128));
    assert_int_equal(made.segment_bytes, estimate_of("", 15).segment_bytes + MiB(128));
    assert_non_null(strstr(made.warning, "of the preloaded library \"one, t,\"wo\" is not known"));
    assert_non_null(strstr(made.warning, "64MB for each"));

    made = estimate_of(PATH(PRELOAD "%0600d,more", 0), 20);
    assert_non_null(strstr(made.warning, "0...\" is not known, so the estimate allows 64MB"));
    assert_true(text_ends_with(made.warning, "MB more"));
}

static void bad_setting_of_an_extension_reads_as_its_default(void **state)
{
    (void)state;
    assert_int_equal(
        estimate_of(PRELOAD "pg_stat_statements;pg_stat_statements.max=many", 15).extension_bytes,
        estimate_of(PRELOAD "pg_stat_statements", 15).extension_bytes);
}

static void citus_turns_prepared_transactions_on(void **state)
{
    uint64_t unset = estimate_of(PRELOAD "citus;max_connections=500", 16).segment_bytes;

    (void)state;
    assert_int_equal(
        unset,
        estimate_of(PRELOAD "citus;max_connections=500;max_prepared_transactions=1000", 16).segment_bytes);
    assert_true(
        unset >
        estimate_of(PRELOAD "citus;max_connections=500;max_prepared_transactions=0", 16).segment_bytes +
            MiB(32));
}

static void bad_settings_are_refused_with_their_place(void **state)
{
    static const char *const refused[] = {
        "shared_buffers=4gb",     "max_connections=0",
        "max_connections=262143", "max_connections=1kB",
        "wal_buffers=-2",         "notify_buffers=17",
        "io_method=fast",         "io_max_concurrency=0",
        "hot_standby=o",          "max_locks_per_transaction=9",
        (PRELOAD "a,,b"),         (PRELOAD "a,"),
        (PRELOAD "\"a"),          (PRELOAD "\"a\"b"),
    };
    Estimate made;

    (void)state;
    FOR_EACH(text, refused, ARRAY_SIZE(refused)) {
        assert_int_equal(estimate(*text, 18, 0, &made), -EINVAL);
        assert_non_null(text_after(error.text, PATH("here:1: %.*s: ", (int)strcspn(*text, "="), *text)));
    }
    assert_int_equal(estimate("track_activity_query_size=4kB", 10, 0, &made), -EINVAL);
    assert_int_equal(estimate("track_activity_query_size=4kB", 11, 0, &made), 0);
}

static void largest_settings_do_not_wrap(void **state)
{
    uint64_t locks = UINT64_C(2147483647) * (262000 + 262143);
    Estimate made =
        estimate_of("shared_buffers=1073741823;max_connections=262000;max_prepared_transactions=262143;"
                    "max_locks_per_transaction=2147483647;max_pred_locks_per_transaction=2147483647",
                    18);

    (void)state;
    assert_in_range(made.segment_bytes / locks, 500, 800);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(real_starts_are_within_the_bound),
        cmocka_unit_test(real_starts_with_odd_settings_are_within_the_bound),
        cmocka_unit_test(no_version_is_the_newest_and_a_newer_one_errs_high),
        cmocka_unit_test(library_is_known_by_any_spelling_and_counts_once),
        cmocka_unit_test(unknown_extension_gets_the_allowance_and_a_warning),
        cmocka_unit_test(bad_setting_of_an_extension_reads_as_its_default),
        cmocka_unit_test(citus_turns_prepared_transactions_on),
        cmocka_unit_test(bad_settings_are_refused_with_their_place),
        cmocka_unit_test(largest_settings_do_not_wrap),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
