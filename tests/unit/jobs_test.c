/* Real job processes with made-up work, the daemon's lock on the parent directory, and the change of
 * inotify instances. */
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <sys/inotify.h>
#include <sys/wait.h>

#include "base/file.h"
#include "keeper/lock.h"
#include "service/root/root.h"

#include <cmocka.h>

#define NEVER_USEC SECONDS(600) /* the alarm ends a test that waits this long */

static char directory[64];
static sd_event *event;
static Jobs jobs;
static Job job;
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

/* The name says what the job does. */
static void act(const char *name)
{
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
}

static void start(const char *name, uint64_t limit_usec, uint64_t grace_usec)
{
    int result_fd = -1;

    jobs.limits = (JobLimits){ NEVER_USEC, limit_usec, grace_usec };
    job = (Job){ .first.task = TASK_RESERVE, .started_usec = now_usec() };
    pid_t pid = jobs_fork(&jobs, &job, &result_fd);
    assert_true(pid >= 0);
    if (pid == 0) {
        act(name);
        _exit(-write_all(result_fd, name, strlen(name)));
    }
}

/* Waits as the daemon's loop does. The result of a dead job is "". */
static void assert_result(const char *expected)
{
    AUTO_CLOSE int result_fd = -1;
    char result[64] = "";
    sigset_t child;

    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    while (!jobs_take_ended(&jobs, &result_fd)) {
        int msec = msec_until(jobs_due_usec(&jobs));
        sigtimedwait(&child, NULL, &(struct timespec){ msec / 1000, msec % 1000 * 1000000L });
    }
    if (result_fd >= 0)
        assert_true(pread(result_fd, result, sizeof result - 1, 0) > 0);
    assert_string_equal(result, expected);
}

static void dead_job_has_no_result(void **state)
{
    (void)state;
    start("crash", NEVER_USEC, NEVER_USEC);
    assert_result("");
}

static void stopped_job_loses_the_lock_at_its_deadline(void **state)
{
    siginfo_t stopped = { 0 };

    (void)state;
    start("stop with the lock", MSEC(10), MSEC(10));
    assert_int_equal(waitid(P_ALL, 0, &stopped, WSTOPPED | WNOWAIT), 0);
    assert_int_equal(lock_writer_pid(directory), stopped.si_pid);
    assert_result("");
    AUTO_CLOSE int lock_fd = lock_take(directory, POOLS_LOCK, now_usec() + NEVER_USEC, NULL);
    assert_true(lock_fd >= 0);

    /* Its process is reaped later, and the job does not end twice. */
    for (int result_fd; jobs.processes.count; usleep(MSEC(1)))
        assert_null(jobs_take_ended(&jobs, &result_fd));
}

static void overdue_job_is_asked_to_end_before_it_is_killed(void **state)
{
    (void)state;
    start("grow", MSEC(10), NEVER_USEC);
    await_child();
    assert_result("grow");
}

static void child_that_a_job_leaves_behind_delays_no_result(void **state)
{
    (void)state;
    start("leave a child", NEVER_USEC, NEVER_USEC);
    assert_result("leave a child");
}

static void stop_waits_for_the_job_that_writes_and_for_no_other(void **state)
{
    (void)state;
    start("wait for a mount", NEVER_USEC, NEVER_USEC);
    await_child();
    start("grow", NEVER_USEC, NEVER_USEC);
    await_child();
    jobs_stop(&jobs, directory);
    assert_true(file_exists(PATH("%s/tidied", directory)));
}

static pid_t lock_parent(uid_t uid, const char *program)
{
    pid_t pid = fork();

    if (pid == 0) {
        int fd = setuid(uid) < 0 ? -1 : lock_daemon_parent(PATH("%s/run", directory));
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

static void parent_lock_counts_only_if_this_program_holds_it(void **state)
{
    (void)state;
    pid_t other = lock_parent(geteuid(), "/bin/sh");
    assert_true(daemon_may_start());
    kill(other, SIGKILL);
    waitpid(other, NULL, 0);

    pid_t daemon = lock_parent(geteuid(), NULL);
    assert_false(daemon_may_start());
    assert_int_equal(daemon_pid(PATH("%s/run", directory)), daemon);
    assert_int_equal(daemon_pid(PATH("%s/other", directory)), 0);
}

static void another_users_parent_lock_keeps_no_daemon_from_starting(void **state)
{
    (void)state;
    if (geteuid() != 0) {
        print_message("only root can act as several users\n");
        skip();
    }
    lock_parent(1001, NULL);
    assert_true(daemon_may_start());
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

static bool was_heard(Watches *watches)
{
    while (sd_event_run(event, 0) > 0)
        continue;
    return TAKE(watches->change, FILES_UNCHANGED) != FILES_UNCHANGED;
}

static void fresh_watches_replace_the_old_with_no_event_lost(void **state)
{
    CLEANUP(watches_free) Watches watches = { .event = event };

    (void)state;
    renew_and_watch(&watches, "old");
    watches_replace(&watches, false);
    renew_and_watch(&watches, "new");
    watches_replace(&watches, false);
    assert_false(was_heard(&watches));
    touch("old");
    assert_true(was_heard(&watches));

    renew_and_watch(&watches, "new");
    touch("new");
    assert_true(was_heard(&watches));
    touch("old");
    watches_replace(&watches, true);
    assert_true(was_heard(&watches));
    touch("old");
    assert_false(was_heard(&watches));
    touch("new");
    assert_true(was_heard(&watches));
}

static int set_up(void **state)
{
    (void)state;
    alarm(120);
    SET(directory, "/tmp/hugekeep-jobs-XXXXXX");
    must(mkdtemp(directory));
    jobs = (Jobs){ 0 };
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
    FOR_EACH(name, names, ARRAY_SIZE(names))
        remove(PATH("%s/%s", directory, *name));
    return rmdir(directory);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(dead_job_has_no_result),
        TEST(stopped_job_loses_the_lock_at_its_deadline),
        TEST(overdue_job_is_asked_to_end_before_it_is_killed),
        TEST(child_that_a_job_leaves_behind_delays_no_result),
        TEST(stop_waits_for_the_job_that_writes_and_for_no_other),
        TEST(parent_lock_counts_only_if_this_program_holds_it),
        TEST(another_users_parent_lock_keeps_no_daemon_from_starting),
        TEST(fresh_watches_replace_the_old_with_no_event_lost),
    };
    sigset_t blocked;

    sigemptyset(&blocked);
    sigaddset(&blocked, SIGCHLD);
    sigprocmask(SIG_BLOCK, &blocked, NULL);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
