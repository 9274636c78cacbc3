/* The queue's policy, on a simulated clock. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include "service/root/queue.h"

#include <cmocka.h>

enum {
    ROOT = 0,
    ALICE = 1001,
    BOB = 1002
};

static Queue queue;
static uint64_t now, again_usec;

static int try_to_add(Task task, uid_t uid)
{
    return queue_add(&queue, (QueuedCall){ .task = task, .caller.uid = uid, .is_root = uid == ROOT });
}

static void add(Task task, uid_t uid, unsigned count)
{
    while (count--)
        assert_int_equal(try_to_add(task, uid), 0);
}

static Job *next(void)
{
    return queue_next(&queue, now, &again_usec);
}

static Job *expect(Task task, uid_t uid, size_t calls)
{
    Job *job = next();

    assert_non_null(job);
    assert_int_equal(job->first.task, task);
    assert_int_equal(job->first.caller.uid, uid);
    assert_int_equal(job->calls.count, calls);
    return job;
}

static Job *start_one(Task task, uid_t uid)
{
    add(task, uid, 1);
    return expect(task, uid, 1);
}

static void end_after(Job *job, uint64_t usec)
{
    now += usec;
    queue_end(&queue, job, now);
}

static void reservations_wait_for_the_start_and_questions_do_not(void **state)
{
    (void)state;
    queue_free(&queue);
    queue_want(&queue, TASK_START);
    Job *start = expect(TASK_START, ROOT, 0);
    add(TASK_RESERVE, ROOT, 1);
    start_one(TASK_STATUS, ALICE);
    assert_null(next());
    assert_int_equal(again_usec, UINT64_MAX);
    end_after(start, SECONDS(80));
    expect(TASK_RESERVE, ROOT, 1);
}

static void own_jobs_run_one_at_a_time_and_hold_up_no_reservation(void **state)
{
    (void)state;
    queue_want(&queue, TASK_FOLLOW);
    Job *job = expect(TASK_FOLLOW, ROOT, 0);
    queue_want(&queue, TASK_FOLLOW);
    queue_want(&queue, TASK_FOLLOW);
    add(TASK_APPLY, ROOT, 2);
    queue_want(&queue, TASK_APPLY);
    start_one(TASK_RESERVE, ROOT);
    start_one(TASK_RESERVE, ALICE);
    start_one(TASK_ASK, ALICE);
    now += SECONDS(60);
    assert_null(next());

    const struct {
        Task task;
        size_t calls;
    } order[] = { { TASK_APPLY, 0 }, { TASK_APPLY, 1 }, { TASK_APPLY, 1 }, { TASK_FOLLOW, 0 } };
    FOR_EACH(step, order, ARRAY_SIZE(order)) {
        end_after(job, 1);
        job = expect(step->task, ROOT, step->calls);
        assert_null(next());
    }
    end_after(job, 1);
    assert_null(next());
}

static void urgent_passes_wait_only_for_each_other(void **state)
{
    (void)state;
    queue_want(&queue, TASK_FOLLOW);
    expect(TASK_FOLLOW, ROOT, 0);
    start_one(TASK_RESERVE, ROOT);
    queue_want(&queue, TASK_CHANGED);
    queue_want(&queue, TASK_CHANGED);
    queue_want(&queue, TASK_LOWERED);
    Job *lowered = expect(TASK_LOWERED, ROOT, 0);
    assert_null(next());
    end_after(lowered, MSEC(1));
    end_after(expect(TASK_CHANGED, ROOT, 0), MSEC(1));
    assert_null(next());
}

static void waiting_reservations_of_one_user_make_one_job(void **state)
{
    (void)state;
    Job *first = start_one(TASK_RESERVE, ALICE);
    add(TASK_RESERVE, ALICE, 70);
    add(TASK_RESERVE, BOB, 3);
    add(TASK_RESERVE, ALICE, 80);
    expect(TASK_RESERVE, BOB, 3);
    assert_null(next());
    end_after(first, MSEC(30));
    expect(TASK_RESERVE, ALICE, 150);
}

static void waiting_statuses_of_all_users_make_one_job(void **state)
{
    (void)state;
    add(TASK_STATUS, ALICE, 2);
    add(TASK_ASK, BOB, 1);
    add(TASK_STATUS, BOB, 1);
    add(TASK_STATUS, ROOT, 1);
    expect(TASK_STATUS, ALICE, 4);
    expect(TASK_ASK, BOB, 1);
}

static void job_holds_up_its_users_next_only_at_first(void **state)
{
    (void)state;
    start_one(TASK_RESERVE, ALICE);
    add(TASK_RESERVE, ALICE, 1);
    assert_null(next());
    assert_int_equal(again_usec, now + QUEUE_GATHER_USEC);
    now = again_usec;
    expect(TASK_RESERVE, ALICE, 1);
}

static void slow_calls_run_alone_and_leave_room_for_a_healthy_one(void **state)
{
    (void)state;
    add(TASK_RESERVE, ALICE, 20);
    Job *batch = expect(TASK_RESERVE, ALICE, 20);
    FOR_EACH_IN(call, batch->calls)
        queue_retry_alone(&queue, *call);
    end_after(batch, MSEC(500));

    Job *slow = NULL;
    for (int i = 0; i < QUEUE_USER_SLOW_JOBS_MAX; i++)
        slow = expect(TASK_RESERVE, ALICE, 1);
    assert_null(next());
    assert_false(start_one(TASK_RESERVE, ALICE)->first.is_slow);
    end_after(slow, 1);
    assert_true(expect(TASK_RESERVE, ALICE, 1)->first.is_slow);
}

static void asks_for_hung_clusters_do_not_block_a_healthy_one(void **state)
{
    (void)state;
    for (int i = 0; i < 5; i++) {
        start_one(TASK_ASK, ALICE);
        now += QUEUE_GATHER_USEC;
    }
    for (int i = 0; i < 7; i++) {
        end_after(start_one(TASK_ASK, ALICE), MSEC(20));
        now += SECONDS(1);
    }
}

static size_t start_all_that_may(Task task, uid_t uid)
{
    size_t count = 0;

    for (;; count++) {
        add(task, uid, 1);
        now += QUEUE_GATHER_USEC;
        if (!next())
            return count;
    }
}

static void jobs_are_capped_with_room_for_newcomers_root_and_reservations(void **state)
{
    (void)state;
    assert_int_equal(start_all_that_may(TASK_ASK, ALICE), QUEUE_USER_JOBS_MAX);
    assert_int_equal(start_all_that_may(TASK_ASK, BOB), 4);
    for (uid_t uid = 1; uid <= 4; uid++)
        assert_int_equal(start_all_that_may(TASK_ASK, uid), 1);
    assert_int_equal(queue.running.count, QUEUE_JOBS_MAX);
    assert_int_equal(start_all_that_may(TASK_ASK, 5), 0);
    assert_int_equal(start_all_that_may(TASK_ASK, ROOT), QUEUE_USER_JOBS_MAX);
    start_one(TASK_RESERVE, ALICE);
}

static void calls_are_capped_also_while_their_job_runs(void **state)
{
    (void)state;
    add(TASK_ASK, ALICE, QUEUE_USER_CALLS_MAX);
    Job *job = expect(TASK_ASK, ALICE, QUEUE_USER_CALLS_MAX);
    assert_int_equal(try_to_add(TASK_STATUS, ALICE), -EBUSY);
    add(TASK_RESERVE, ALICE, 160);

    add(TASK_ASK, BOB, QUEUE_USER_CALLS_MAX);
    add(TASK_ASK, 1, QUEUE_CALLS_MAX - 2 * QUEUE_USER_CALLS_MAX);
    assert_int_equal(try_to_add(TASK_ASK, 1), -EBUSY);
    for (uid_t uid = 2; uid < 2 + QUEUE_CALLS_MAX; uid++)
        add(TASK_ASK, uid, 1);
    assert_int_equal(try_to_add(TASK_ASK, 9999), -EBUSY);
    add(TASK_ASK, ROOT, 1);

    end_after(job, 1);
    add(TASK_ASK, 9999, 1);
}

/* The user asks all the time, and each job takes as long as the next of `job_usec`, in turn. Returns the
 * percentage of an hour in which one ran. */
static uint64_t share_of_flood(uid_t uid, const uint64_t job_usec[2])
{
    struct {
        Job *job;
        uint64_t end_usec;
    } running[QUEUE_USER_JOBS_MAX];
    uint64_t began_usec = now, busy_usec = 0;
    size_t count = 0, started = 0;

    while (now < began_usec + SECONDS(3600)) {
        if (!queue.waiting.count)
            add(TASK_STATUS, uid, 1);
        Job *job = next();
        if (job) {
            running[count].job = job;
            running[count++].end_usec = now + job_usec[started++ % 2];
            continue;
        }

        uint64_t until_usec = again_usec;
        FOR_EACH(one, running, count)
            until_usec = MIN(until_usec, one->end_usec);
        busy_usec += count ? until_usec - now : 0;
        now = until_usec;
        for (size_t i = count; i-- > 0;)
            if (running[i].end_usec == now) {
                queue_end(&queue, running[i].job, now);
                running[i] = running[--count];
            }
    }
    queue_free(&queue);
    return (100 * busy_usec + (now - began_usec) / 2) / (now - began_usec);
}

static void questions_get_at_most_half_of_the_time_however_long_they_take(void **state)
{
    static const uint64_t job_usec[][2] = {
        { MSEC(10), MSEC(10) },     { MSEC(400), MSEC(400) },     { MSEC(700), MSEC(700) },
        { SECONDS(3), SECONDS(3) }, { SECONDS(10), SECONDS(10) }, { SECONDS(30), SECONDS(30) },
        { SECONDS(10), MSEC(10) },  { MSEC(600), SECONDS(30) },
    };

    (void)state;
    FOR_EACH(pair, job_usec, ARRAY_SIZE(job_usec))
        assert_in_range(share_of_flood(ALICE, *pair), 1, 51);
    assert_in_range(share_of_flood(ALICE, job_usec[1]), 49, 51);
    assert_int_equal(share_of_flood(ROOT, job_usec[4]), 100);
}

static void short_burst_of_questions_never_rests_and_idle_time_is_not_saved_up(void **state)
{
    (void)state;
    end_after(start_one(TASK_ASK, ALICE), 1);
    now += SECONDS(3600);
    for (int i = 0; i < 51; i++)
        end_after(start_one(TASK_ASK, ALICE), MSEC(100));
    add(TASK_ASK, ALICE, 1);
    assert_null(next());
    assert_int_equal(again_usec, now + MSEC(100));
    start_one(TASK_ASK, BOB);
    start_one(TASK_RESERVE, ALICE);
}

static void reservations_never_rest(void **state)
{
    (void)state;
    end_after(start_one(TASK_RESERVE, ALICE), SECONDS(60));
    end_after(start_one(TASK_ASK, ALICE), SECONDS(30));
    start_one(TASK_RESERVE, BOB);
    start_one(TASK_RESERVE, ALICE);
}

static int set_up(void **state)
{
    (void)state;
    now = SECONDS(1000);
    queue_want(&queue, TASK_START);
    end_after(next(), 1);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    queue_free(&queue);
    return 0;
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(reservations_wait_for_the_start_and_questions_do_not),
        TEST(own_jobs_run_one_at_a_time_and_hold_up_no_reservation),
        TEST(urgent_passes_wait_only_for_each_other),
        TEST(waiting_reservations_of_one_user_make_one_job),
        TEST(waiting_statuses_of_all_users_make_one_job),
        TEST(job_holds_up_its_users_next_only_at_first),
        TEST(slow_calls_run_alone_and_leave_room_for_a_healthy_one),
        TEST(asks_for_hung_clusters_do_not_block_a_healthy_one),
        TEST(jobs_are_capped_with_room_for_newcomers_root_and_reservations),
        TEST(calls_are_capped_also_while_their_job_runs),
        TEST(questions_get_at_most_half_of_the_time_however_long_they_take),
        TEST(short_burst_of_questions_never_rests_and_idle_time_is_not_saved_up),
        TEST(reservations_never_rest),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
