#include "service/root/root.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <systemd/sd-daemon.h>

#include "base/clock.h"
#include "base/descriptors.h"
#include "base/file.h"
#include "service/service.h"

#define START_USEC SECONDS(90)
#define EXTEND_EVERY_USEC SECONDS(3)

int ready_daemonize(Readiness *readiness, Error *error)
{
    int ends[2];
    char ready;

    pid_t pid = pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();
    if (pid < 0)
        return error_set(error, -errno, "cannot fork: %s", strerror(errno));
    if (pid == 0) {
        close(ends[0]);
        readiness->pipe_fd = ends[1];
        setsid();
        /* A lock or a pipe that the calling process has open would otherwise be held for as long as the
         * daemon runs. */
        closelog();
        close_all_but(&readiness->pipe_fd, 1);
        log_open(true);
        return chdir("/") < 0 ? -errno : 0;
    }

    close(ends[1]);
    AUTO_CLOSE int pipe_fd = ends[0];
    if (TEMP_FAILURE_RETRY(read(pipe_fd, &ready, 1)) == 1)
        return 1;
    waitpid(pid, NULL, 0);
    return error_set(error, -ECHILD, "the daemon did not start");
}

void ready_announce(Readiness *readiness)
{
    readiness->is_ready = true;
    readiness->due_usec = NEVER;
    sd_notify(0, "READY=1");
    if (readiness->pipe_fd < 0)
        return;
    silence_standard_streams();
    write_all(readiness->pipe_fd, "", 1);
    close_descriptor(&readiness->pipe_fd);
}

/* Growing a large pool can take longer than the unit's start timeout, so the daemon keeps asking systemd for
 * more time. After 90 s it reports ready all the same, so as not to hold up the boot. */
void ready_extend_start(Readiness *readiness)
{
    uint64_t now = now_usec();

    if (now < readiness->due_usec)
        return;
    if (now >= readiness->since_usec + START_USEC) {
        log_line(LOG_WARNING, "the pool is not complete after 90 s; letting the boot go on");
        ready_announce(readiness);
        return;
    }
    sd_notifyf(0, "EXTEND_TIMEOUT_USEC=%" PRIu64, 4 * EXTEND_EVERY_USEC);
    readiness->due_usec = now + EXTEND_EVERY_USEC;
}
