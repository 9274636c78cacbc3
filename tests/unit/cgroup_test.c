/* The arithmetic, on trees laid out as hosts and containers have them. tests/boot has the real kernel. */
#include <ftw.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include "base/cgroup.h"
#include "base/file.h"

#include <cmocka.h>

#define V2_MOUNT(branch) "30 24 0:26 " branch " /cg rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
#define V1_MOUNT(branch) "41 30 0:36 " branch " /v1 rw,nosuid - cgroup cgroup rw,pids,hugetlb\n"
#define MEMORY_MOUNT "42 30 0:37 / /memory rw - cgroup cgroup rw,memory\n"

static char root[64];

static int make_root(void **state)
{
    (void)state;
    SET(root, "/tmp/hugekeep-cgroup.XXXXXX");
    return mkdtemp(root) ? 0 : -1;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static int remove_root(void **state)
{
    (void)state;
    return nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void put(const char *name, const char *text)
{
    Path path = path_format("%s%s", root, name);

    assert_int_equal(directory_create(path_parent(path.text).text, 0755), 0);
    assert_int_equal(file_replace(path.text, text, 0644, false), 0);
}

/* A v2 cgroup that is not the root. */
static void put_group(const char *directory, const char *max)
{
    put(PATH("%s/cgroup.procs", directory), "");
    put(PATH("%s/cgroup.type", directory), "domain\n");
    put(PATH("%s/hugetlb.2MB.max", directory), max);
}

static void put_host(const char *outer_max, const char *inner_max)
{
    put("/proc/self/cgroup", "0::/pod/db\n");
    put("/proc/self/mountinfo", V2_MOUNT("/"));
    put("/cg/cgroup.procs", "");
    put_group("/cg/pod", outer_max);
    put_group("/cg/pod/db", inner_max);
}

static CgroupLimit limit(void)
{
    return cgroup_limit(root, 0, MiB(2));
}

static void no_limit_is_max_or_a_huge_number(void **state)
{
    (void)state;
    put_host("max\n", "9223372036854771712\n");
    assert_int_equal(limit().limit_bytes, UINT64_MAX);
    assert_int_equal(limit().room_bytes, UINT64_MAX);
    assert_true(limit().sees_root);
}

static void limit_that_leaves_least_counts(void **state)
{
    (void)state;
    put_host("104857600\n", "41943040\n");
    assert_string_equal(limit().file, "/cg/pod/db/hugetlb.2MB.max");
    assert_int_equal(limit().room_bytes, MiB(40));

    put("/cg/pod/hugetlb.2MB.current", "83886080\n");
    assert_string_equal(limit().file, "/cg/pod/hugetlb.2MB.max");
    assert_int_equal(limit().limit_bytes, MiB(100));
    assert_int_equal(limit().room_bytes, MiB(20));

    put("/cg/pod/hugetlb.2MB.rsvd.current", "209715200\n");
    assert_int_equal(limit().room_bytes, 0);
}

static void reservation_limit_fails_cleanly_unless_it_is_higher(void **state)
{
    (void)state;
    put_host("41943040\n", "max\n");
    assert_false(limit().fails_cleanly);
    put("/cg/pod/hugetlb.2MB.rsvd.max", "44040192\n");
    assert_false(limit().fails_cleanly);
    put("/cg/pod/hugetlb.2MB.rsvd.max", "41943040\n");
    assert_true(limit().fails_cleanly);
    put("/cg/pod/hugetlb.2MB.rsvd.max", "0\n");
    assert_true(limit().fails_cleanly);
    assert_string_equal(limit().file, "/cg/pod/hugetlb.2MB.rsvd.max");
}

static void each_page_size_and_process_has_its_own(void **state)
{
    (void)state;
    put_host("0\n", "max\n");
    put("/cg/pod/hugetlb.1GB.max", "1073741824\n");
    put("/cg/pod/hugetlb.64KB.max", "65536\n");
    assert_int_equal(cgroup_limit(root, 0, GiB(1)).limit_bytes, GiB(1));
    assert_int_equal(cgroup_limit(root, 0, KiB(64)).limit_bytes, KiB(64));

    put("/proc/7/cgroup", "0::/\n");
    assert_int_equal(cgroup_limit(root, 7, MiB(2)).limit_bytes, UINT64_MAX);
    assert_true(cgroup_limit(root, 7, MiB(2)).sees_root);
}

static void namespace_shows_its_limit_and_not_the_root(void **state)
{
    (void)state;
    put("/proc/self/cgroup", "0::/\n");
    put("/proc/self/mountinfo", V2_MOUNT("/"));
    put_group("/cg", "41943040\n");
    assert_int_equal(limit().limit_bytes, MiB(40));
    assert_false(limit().sees_root);
}

static void what_cannot_be_followed_is_not_the_root(void **state)
{
    static const char *const cases[][2] = {
        { "0::/\n", V2_MOUNT("/../..") },    /* a namespace with the host's mount */
        { "0::/../other\n", V2_MOUNT("/") }, /* moved out of its namespace */
        { "0::/pod/gone\n", V2_MOUNT("/") },
        { "0::/pod/db\n", V2_MOUNT("/po") },
        { "0::/pod/db\n", "" },
        { "3:hugetlb:/pod\n0::/pod/db\n", V2_MOUNT("/") }, /* the controller is elsewhere */
        { "", V2_MOUNT("/") },
        { "0:\n\n", " - cgroup2 \n\n" },
    };

    (void)state;
    assert_false(limit().sees_root);
    put_host("max\n", "max\n");
    FOR_EACH(each, cases, ARRAY_SIZE(cases)) {
        put("/proc/self/cgroup", (*each)[0]);
        put("/proc/self/mountinfo", (*each)[1]);
        if (limit().sees_root)
            fail_msg("%s on %s", (*each)[0], (*each)[1]);
    }
}

static void v1_goes_before_v2_on_a_hybrid_host(void **state)
{
    (void)state;
    put_host("0\n", "0\n");
    put("/proc/self/cgroup", "5:memory:/other\n3:pids,hugetlb:/db\n0::/pod/db\n");
    put("/proc/self/mountinfo", V2_MOUNT("/") V1_MOUNT("/") MEMORY_MOUNT);
    put("/v1/cgroup.procs", "");
    put("/v1/release_agent", "\n");
    put("/v1/db/cgroup.procs", "");
    put("/v1/db/hugetlb.2MB.limit_in_bytes", "41943040\n");
    put("/v1/db/hugetlb.2MB.usage_in_bytes", "2097152\n");
    assert_string_equal(limit().file, "/v1/db/hugetlb.2MB.limit_in_bytes");
    assert_int_equal(limit().room_bytes, MiB(38));
    assert_true(limit().sees_root);
}

static void container_may_have_one_branch_mounted(void **state)
{
    (void)state;
    put("/proc/self/cgroup", "3:hugetlb:/docker/a:b\n");
    put("/proc/self/mountinfo", V1_MOUNT("/docker/a:b"));
    put("/v1/cgroup.procs", "");
    put("/v1/hugetlb.2MB.limit_in_bytes", "0\n");
    assert_int_equal(limit().limit_bytes, 0);
    assert_false(limit().sees_root);
}

static void mounts_of_a_busy_node_are_all_read(void **state)
{
    (void)state;
    put_host("0\n", "max\n");
    FILE *mounts = fopen(PATH("%s/proc/self/mountinfo", root), "we");
    assert_non_null(mounts);
    while ((size_t)ftell(mounts) <= FILE_BYTES_MAX)
        fputs(MEMORY_MOUNT, mounts);
    fputs(V2_MOUNT("/"), mounts);
    fclose(mounts);
    assert_int_equal(limit().limit_bytes, 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, make_root, remove_root)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(no_limit_is_max_or_a_huge_number),
        TEST(limit_that_leaves_least_counts),
        TEST(reservation_limit_fails_cleanly_unless_it_is_higher),
        TEST(each_page_size_and_process_has_its_own),
        TEST(namespace_shows_its_limit_and_not_the_root),
        TEST(what_cannot_be_followed_is_not_the_root),
        TEST(v1_goes_before_v2_on_a_hybrid_host),
        TEST(container_may_have_one_branch_mounted),
        TEST(mounts_of_a_busy_node_are_all_read),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
