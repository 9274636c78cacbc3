#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include "base/numa.h"

#include <cmocka.h>

#define BALANCING (1 << 13)

static NodeSet nodes_of(int mode, unsigned long given, NodeSet allowed)
{
    return numa_policy_nodes(&(NumaPolicy){ .mode = mode, .nodes = { given } }, allowed);
}

static void only_bind_binds(void **state)
{
    (void)state;
    assert_int_equal(nodes_of(MPOL_BIND, 0x2, 0xf), 0x2);
    assert_int_equal(nodes_of(MPOL_BIND | BALANCING, 0x2, 0xf), 0x2);
    assert_int_equal(nodes_of(MPOL_DEFAULT, 0, 0xf), 0);
    assert_int_equal(nodes_of(MPOL_PREFERRED, 0x2, 0xf), 0);
    assert_int_equal(nodes_of(MPOL_INTERLEAVE | MPOL_F_STATIC_NODES, 0x3, 0xf), 0);
    assert_int_equal(nodes_of(-1, 0, 0), 0);
}

static void static_nodes_are_cut_to_the_cpuset(void **state)
{
    (void)state;
    assert_int_equal(nodes_of(MPOL_BIND | MPOL_F_STATIC_NODES, 0x3, 0x6), 0x2);
    assert_int_equal(nodes_of(MPOL_BIND | MPOL_F_STATIC_NODES, 0x1, 0x6), 0x6);
}

static void relative_nodes_count_within_the_cpuset(void **state)
{
    (void)state;
    assert_int_equal(nodes_of(MPOL_BIND | MPOL_F_RELATIVE_NODES, 0x1, 0xa), 0x2);
    assert_int_equal(nodes_of(MPOL_BIND | MPOL_F_RELATIVE_NODES, 0x2, 0xa), 0x8);
    assert_int_equal(nodes_of(MPOL_BIND | MPOL_F_RELATIVE_NODES, 0x4, 0xa), 0x2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_bind_binds),
        cmocka_unit_test(static_nodes_are_cut_to_the_cpuset),
        cmocka_unit_test(relative_nodes_count_within_the_cpuset),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
