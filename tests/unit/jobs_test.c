/* Real child processes with made-up work, the daemon's mark, and the change of inotify instances. */
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <sys/inotify.h>
#include <sys/wait.h>

#include "base/file.h"
#include "keeper/lock.h"
#include "service/root/root.h"
#include "service/varlink.h"

#include <cmocka.h>

#define NEVER_USEC SECONDS(600) /* the alarm ends a test that waits this long */

static char directory[64];
static sd_event *event;
static Jobs jobs;
static Words replies; /* "ID TEXT" */
static unsigned jobs_started, changes;
static int to_test[2], to_child[2];

static void tell_test(void)
{
    write_all(to_test[1], "", 1);
}

static void await_child(void)
{
    char byte;

    assert_int_equal(read(to_test[0], &byte, 1), 1);
}

/* Until the test ends. */
static void hang(void)
{
    char byte;

    close(to_child[1]);
    while (read(to_child[0], &byte, 1) != 0)
        continue;
}

static void on_signal(int number)
{
    (void)number;
}

/* The cluster's name says what the job does. */
static const char *act(const char *name, bool is_alone)
{
    if (text_equal(name, "slow") && !is_alone)
        return REPLY_RETRY_ALONE;
    if (text_equal(name, "crash"))
        raise(SIGKILL);
    if (text_equal(name, "stop with the lock") && lock_take(directory, POOLS_LOCK, 0, NULL) >= 0)
        raise(SIGSTOP);
    if (text_equal(name, "leave a child") && fork() == 0) {
        hang();
        _exit(0);
    }
    if (text_equal(name, "wait for a mount")) {
        signal(SIGTERM, SIG_IGN);
        tell_test();
        hang();
    }
    if (text_equal(name, "grow") && lock_take(directory, POOLS_LOCK, 0, NULL) >= 0) {
        sigset_t stop, before;
        sigemptyset(&stop);
        sigaddset(&stop, SIGTERM);
        sigprocmask(SIG_BLOCK, &stop, &before);
        signal(SIGTERM, on_signal);
        tell_test();
        sigsuspend(&before);
        usleep(MSEC(400));
        file_create(PATH("%s/tidied", directory), "", 0, 0600);
    }
    return name;
}

static int work(void *context, const Job *job, int result_fd)
{
    (void)context;
    int r = result_write(result_fd, &(JobResult){ .succeeded = true });
    FOR_EACH_IN(queued, job->calls) {
        const JobCall *call = queued->data;
        r |= result_add_reply(result_fd, act(call->packet.question.cluster, job->calls.count == 1));
    }
    return r;
}

static void before(void *context, const Job *job)
{
    (void)context, (void)job;
    jobs_started++;
}

static void reply(void *context, const uint64_t *ids, size_t id_count, const char *text)
{
    (void)context;
    FOR_EACH(id, ids, id_count)
        words_add_format(&replies, "%" PRIu64 " %s", *id, text);
}

static void after(void *context, const Job *job, const JobResult *result)
{
    (void)context, (void)job, (void)result;
}

static void start(uint64_t limit_usec, uint64_t grace_usec)
{
    const JobHooks hooks = { NULL, before, work, reply, after };

    assert_int_equal(jobs_init(&jobs, event, hooks, (JobLimits){ NEVER_USEC, limit_usec, grace_usec }), 0);
    jobs.queue.has_started = true;
}

static void reserve(uint64_t id, const char *name)
{
    Packet packet = { .id = id, .method = METHOD_RESERVE };

    SET(packet.question.cluster, name);
    assert_int_equal(jobs_add_call(&jobs, &packet, (Caller){ .uid = 1001 }), 0);
}

static void await_replies(size_t count)
{
    while (replies.count < count)
        assert_true(sd_event_run(event, NEVER_USEC) > 0);
    assert_int_equal(replies.count, count);
}

static void assert_told_to_try_again(const char *line)
{
    json_auto_t *parsed = json_loads(strchr(line, ' '), 0, NULL);

    assert_int_equal(varlink_error_code(parsed, NULL), -EAGAIN);
}

static void batch_gets_a_reply_each_and_its_slow_call_runs_again(void **state)
{
    (void)state;
    start(NEVER_USEC, NEVER_USEC);
    for (unsigned id = 0; id < 150; id++)
        reserve(id, id == 7 ? "slow" : PATH("c%u", id));
    await_replies(150);
    for (unsigned id = 0; id < 150; id++)
        assert_true(words_have(&replies, id == 7 ? "7 slow" : PATH("%u c%u", id, id)));
    assert_int_equal(jobs_started, 3);
}

static void calls_of_a_dead_job_are_told_to_try_again(void **state)
{
    (void)state;
    start(NEVER_USEC, NEVER_USEC);
    reserve(1, "crash");
    await_replies(1);
    assert_told_to_try_again(replies.items[0]);
}

static void stopped_job_loses_the_lock_at_its_deadline(void **state)
{
    siginfo_t stopped = { 0 };

    (void)state;
    start(MSEC(10), MSEC(10));
    reserve(1, "stop with the lock");
    assert_int_equal(waitid(P_ALL, 0, &stopped, WSTOPPED | WNOWAIT), 0);
    assert_int_equal(lock_writer_pid(directory), stopped.si_pid);
    await_replies(1);
    assert_told_to_try_again(replies.items[0]);
    AUTO_CLOSE int lock_fd = lock_take(directory, POOLS_LOCK, now_usec() + NEVER_USEC, NULL);
    assert_true(lock_fd >= 0);
}

static void overdue_job_is_asked_to_end_before_it_is_killed(void **state)
{
    (void)state;
    start(MSEC(10), NEVER_USEC);
    reserve(1, "grow");
    await_child();
    await_replies(1);
    assert_string_equal(replies.items[0], "1 grow");
}

static void child_that_a_job_leaves_behind_delays_no_reply(void **state)
{
    (void)state;
    start(NEVER_USEC, NEVER_USEC);
    reserve(1, "leave a child");
    await_replies(1);
    assert_string_equal(replies.items[0], "1 leave a child");
}

static void stop_waits_for_the_job_that_writes_and_for_no_other(void **state)
{
    (void)state;
    start(NEVER_USEC, NEVER_USEC);
    reserve(1, "wait for a mount");
    await_child();
    reserve(2, "grow");
    while (jobs_started < 2)
        assert_true(sd_event_run(event, NEVER_USEC) > 0);
    await_child();
    reserve(3, "still waiting");
    jobs_stop(&jobs, directory);
    assert_true(file_exists(PATH("%s/tidied", directory)));
}

static pid_t hold_mark(uid_t uid, const char *program)
{
    pid_t pid = fork();

    if (pid == 0) {
        int fd = setuid(uid) < 0 ? -1 : lock_mark_daemon(PATH("%s/run", directory));
        if (fd < 0 || fcntl(fd, F_SETFD, 0) < 0 || dup2(to_child[0], 0) < 0 || dup2(to_test[1], 1) < 0)
            _exit(1);
        if (program)
            execl(program, program, "-c", "printf .; read line", NULL);
        tell_test();
        hang();
        _exit(0);
    }
    await_child();
    return pid;
}

static bool daemon_may_start(void)
{
    AUTO_CLOSE int fd = lock_daemon(PATH("%s/run/", directory), NULL);

    return fd >= 0;
}

static void mark_counts_only_if_this_program_holds_it(void **state)
{
    (void)state;
    pid_t other = hold_mark(geteuid(), "/bin/sh");
    assert_true(daemon_may_start());
    kill(other, SIGKILL);
    waitpid(other, NULL, 0);

    pid_t daemon = hold_mark(geteuid(), NULL);
    assert_false(daemon_may_start());
    assert_int_equal(daemon_pid(PATH("%s/run", directory)), daemon);
    assert_int_equal(daemon_pid(PATH("%s/other", directory)), 0);
}

static void another_users_mark_keeps_no_daemon_from_starting(void **state)
{
    (void)state;
    if (geteuid() != 0) {
        print_message("only root can act as several users\n");
        skip();
    }
    hold_mark(1001, NULL);
    assert_true(daemon_may_start());
}

static void count_change(void *context, bool may_change_size)
{
    (void)context, (void)may_change_size;
    changes++;
}

static void renew_and_watch(Watches *watches, const char *name)
{
    assert_int_equal(file_replace(PATH("%s/%s", directory, name), "", 0600, false), 0);
    assert_int_equal(watches_renew(watches), 0);
    assert_true(inotify_add_watch(watches_fd(watches), PATH("%s/%s", directory, name), IN_ATTRIB) > 0);
}

static void touch(const char *name)
{
    assert_int_equal(chmod(PATH("%s/%s", directory, name), 0600), 0);
}

static bool was_heard(void)
{
    while (sd_event_run(event, 0) > 0)
        continue;
    return TAKE(changes, 0) > 0;
}

static void fresh_watches_replace_the_old_with_no_event_lost(void **state)
{
    CLEANUP(watches_free) Watches watches = { .event = event, .on_change = count_change };

    (void)state;
    renew_and_watch(&watches, "old");
    watches_settle(&watches, false);
    renew_and_watch(&watches, "new");
    watches_settle(&watches, false);
    assert_false(was_heard());
    touch("old");
    assert_true(was_heard());

    renew_and_watch(&watches, "new");
    touch("new");
    assert_true(was_heard());
    touch("old");
    watches_settle(&watches, true);
    assert_true(was_heard());
    touch("old");
    assert_false(was_heard());
    touch("new");
    assert_true(was_heard());
}

static int set_up(void **state)
{
    (void)state;
    alarm(120);
    SET(directory, "/tmp/hugekeep-jobs-XXXXXX");
    must(mkdtemp(directory));
    jobs = (Jobs){ 0 };
    jobs_started = 0;
    return chmod(directory, 0755) || pipe2(to_test, O_CLOEXEC) || pipe2(to_child, O_CLOEXEC) ||
           sd_event_new(&event);
}

static int tear_down(void **state)
{
    static const char *const names[] = { "lock", "tidied", "old", "new", "run/daemon.lock", "run" };

    (void)state;
    for (int end = 0; end < 2; end++) {
        close(to_test[end]);
        close(to_child[end]);
    }
    jobs_stop(&jobs, directory);
    while (wait(NULL) > 0)
        continue;
    sd_event_unref(event);
    words_free(&replies);
    FOR_EACH(name, names, ARRAY_SIZE(names))
        remove(PATH("%s/%s", directory, *name));
    return rmdir(directory);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(batch_gets_a_reply_each_and_its_slow_call_runs_again),
        TEST(calls_of_a_dead_job_are_told_to_try_again),
        TEST(stopped_job_loses_the_lock_at_its_deadline),
        TEST(overdue_job_is_asked_to_end_before_it_is_killed),
        TEST(child_that_a_job_leaves_behind_delays_no_reply),
        TEST(stop_waits_for_the_job_that_writes_and_for_no_other),
        TEST(mark_counts_only_if_this_program_holds_it),
        TEST(another_users_mark_keeps_no_daemon_from_starting),
        TEST(fresh_watches_replace_the_old_with_no_event_lost),
    };
    sigset_t blocked;

    sigemptyset(&blocked);
    sigaddset(&blocked, SIGCHLD);
    sigprocmask(SIG_BLOCK, &blocked, NULL);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
