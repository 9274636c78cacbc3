/* What a child can tell its parent, and how it waits for a place. */
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdint.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "child/child.h"

#include <cmocka.h>

static Child child_for(void (*run)(void *, const void *), pid_t *result, uint64_t patience_usec)
{
    return (Child){ .run = run,
                    .result = result,
                    .result_bytes = sizeof *result,
                    .patience_usec = patience_usec,
                    .reported_owner = { 7, 7 } };
}

static void do_nothing(void *result, const void *argument)
{
    (void)result, (void)argument;
}

static void report_twice(void *result, const void *argument)
{
    (void)result, (void)argument;
    child_report_owner((Owner){ 8, 9 });
    child_become(owner_nobody());
    child_report_owner((Owner){ 10, 11 });
}

static void reported_owner_is_final_once_root_is_given_up(void **state)
{
    pid_t unused[2] = { 0 };
    Child children[] = { child_for(do_nothing, &unused[0], SECONDS(60)),
                         child_for(report_twice, &unused[1], SECONDS(60)) };

    (void)state;
    children_run(children, ARRAY_SIZE(children), NO_INHERITANCE);
    assert_int_equal(children[0].error, 0);
    assert_int_equal(children[0].reported_owner.uid, 7);
    assert_int_equal(children[1].error, -ECHILD);
    assert_int_equal(children[1].reported_owner.uid, 8);
    assert_int_equal(children[1].reported_owner.gid, 9);
}

/* Its pid tells that it got there. */
static void visit(void *result, const void *argument)
{
    (void)argument;
    child_lock_place("/place", 0);
    *(pid_t *)result = getpid();
}

static void hang(void *result, const void *argument)
{
    visit(result, argument);
    pause();
}

static void place_is_closed_while_a_late_child_hangs_there(void **state)
{
    char directory[] = "/tmp/hugekeep-child-XXXXXX";
    AUTO_CLOSE int locks_fd = children_open_locks(must(mkdtemp(directory)));
    Inheritance inheritance = { locks_fd, -1, false };
    pid_t stuck = 0, visitor = 0;
    Child first = child_for(hang, &stuck, SECONDS(2)), second = child_for(visit, &visitor, MSEC(100));

    (void)state;
    unlink(PATH("%s/claims.lock", directory));
    rmdir(directory);
    children_run(&first, 1, inheritance);
    assert_int_equal(first.error, -ETIME);
    assert_true(stuck > 0);
    children_run(&second, 1, inheritance);
    assert_int_equal(kill(stuck, SIGKILL), 0);
    assert_int_equal(waitpid(stuck, NULL, 0), stuck);
    assert_int_equal(second.error, -ETIME);
    assert_int_equal(visitor, 0);

    second.patience_usec = SECONDS(60);
    children_run(&second, 1, inheritance);
    assert_int_equal(second.error, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reported_owner_is_final_once_root_is_given_up),
        cmocka_unit_test(place_is_closed_while_a_late_child_hangs_there),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
