#!/usr/bin/env bats
# What .ci/run and tests/run.sh count as a failure, in a tree that has them and one small test.
load helpers

setup() {
    cd "$BATS_TEST_DIRNAME/../.." || return
    cp --parents .ci/run tests/run.sh "$BATS_TEST_TMPDIR"
    cd "$BATS_TEST_TMPDIR" || return
    install -D /bin/true conf/scripts/need.sh
    install -D /dev/null tests/packages/conda.txt
    printf '%s\n' '# a comment' 'no moon  # why' 'needs_a_moon # why' >tests/allowed-skips.txt
}

# Outside this run of bats, whose own programs lead the PATH.
afresh() { env -i PATH="${PATH#"$BATS_LIBEXEC":}" "$@"; }

ci_with() {
    printf 'all tools lint test-boot test-slow:\ntest:\n\t@BUILD=build tests/run.sh %s\n' "$1" >Makefile
    afresh .ci/run
}

bats_test_that() { printf '@%s "one" { %s; }\n' test "$1" >one.bats; }

# cmocka_test_that NAME STATEMENT
cmocka_test_that() {
    cc -x c -o one_test -include{setjmp,stdarg,stdint,stdlib,cmocka}.h - -lcmocka <<END
static void first(void **state) {}
static void $1(void **state) { $2; }
int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(first), cmocka_unit_test($1) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
END
}

@test "ci: a bats test may skip only for a listed reason" {
    bats_test_that 'skip "no moon"'
    run -0 ci_with one.bats
    is "${lines[-1]}" '0 passed, 0 failed, 1 skipped'
    for body in 'skip "no moon tonight"' skip; do
        bats_test_that "$body"
        run -1 ci_with one.bats
        is "${lines[-1]}" '0 passed, 1 failed'
        contains "$output" 'a skip that tests/allowed-skips.txt does not allow'
    done
}

@test "ci: a cmocka test may skip only if it is listed" {
    cmocka_test_that needs_a_moon 'skip()'
    run -0 ci_with ./one_test
    is "${lines[-1]}" '1 passed, 0 failed, 1 skipped'
    cmocka_test_that needs_a_sun 'skip()'
    run -1 ci_with ./one_test
    is "${lines[-1]}" '1 passed, 1 failed'
}

@test "ci: outside it any test may skip" {
    bats_test_that 'skip "no sun"'
    run -0 afresh BUILD=build tests/run.sh one.bats
    is "${lines[-1]}" '0 passed, 0 failed, 1 skipped'
}

@test "ci: a test program that ends early fails, though its status is 0" {
    cmocka_test_that leaves 'exit(0)'
    run -1 ci_with ./one_test
    contains "$output" 'ran no tests, or not all of them'
}
