/* Start, readiness, reload and stop. */
#include "service/daemon.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <systemd/sd-daemon.h>

#include "base/clock.h"
#include "base/descriptors.h"
#include "base/file.h"
#include "keeper/lock.h"
#include "service/log.h"

#define START_USEC SECONDS(90)
#define EXTEND_EVERY_USEC SECONDS(3)

static void become_ready(Daemon *daemon)
{
    daemon->ready = true;
    sd_notify(0, "READY=1");
    if (daemon->ready_fd < 0)
        return;
    silence_standard_streams();
    write_all(daemon->ready_fd, "", 1);
    close_descriptor(&daemon->ready_fd);
}

void daemon_applied(Daemon *daemon, const char *summary, bool was_reload)
{
    if (summary[0])
        sd_notifyf(0, "STATUS=%s%s",
                   daemon->config_error.text[0] ? "Broken config, running on the last good one. " : "",
                   summary);
    if (!daemon->ready || was_reload)
        become_ready(daemon);
}

/* A start that takes long is still a start, but the boot waits only so long for it. */
static int on_slow_start(sd_event_source *source, uint64_t usec, void *userdata)
{
    Daemon *daemon = userdata;

    if (daemon->ready)
        return 0;
    if (usec >= daemon->writer.started_usec + START_USEC) {
        log_line(LOG_WARNING, "the pool is not complete after 90 s; letting the boot go on");
        become_ready(daemon);
        return 0;
    }
    sd_notifyf(0, "EXTEND_TIMEOUT_USEC=%" PRIu64, 4 * EXTEND_EVERY_USEC);
    sd_event_source_set_time(source, usec + EXTEND_EVERY_USEC);
    return sd_event_source_set_enabled(source, SD_EVENT_ONESHOT);
}

static void tell_config_error(const Daemon *daemon)
{
    AUTO_FREE char *line = text_printable(daemon->config_error.text);

    log_line(LOG_ERR, "%s", daemon->config_error.text);
    log_line(LOG_ERR, "THE CONFIG IS BROKEN: going on with the last good one; mend it and reload");
    sd_notifyf(0, "STATUS=Broken config, running on the last good one. %s", line);
}

int daemon_reload(Daemon *daemon)
{
    Config config;

    int r = config_load(daemon->options->config_file, &config, &daemon->config_error);
    if (r < 0) {
        config_free(&config);
        tell_config_error(daemon);
        return r;
    }
    config_free(&daemon->config);
    daemon->config = config;
    daemon->config_error.text[0] = '\0';
    daemon->repairs = 0;
    daemon->backoff_until_usec = 0;
    return 0;
}

static int on_signal(sd_event_source *source, const struct signalfd_siginfo *signal, void *userdata)
{
    Daemon *daemon = userdata;

    (void)source;
    if (signal->ssi_signo == SIGUSR1) {
        /* From `hugekeep apply`, which has carried the new config out itself. */
        daemon_reload(daemon);
    } else if (signal->ssi_signo == SIGHUP) {
        sd_notifyf(0, "RELOADING=1\nMONOTONIC_USEC=%" PRIu64, now_usec());
        if (daemon_reload(daemon) == 0)
            jobs_want(daemon, APPLY_ASKED);
        else if (daemon->ready)
            become_ready(daemon);
    } else {
        return sd_event_exit(daemon->event, 0);
    }
    return 0;
}

static int load_first_config(Daemon *daemon, Error *error)
{
    if (config_load(daemon->options->config_file, &daemon->config, &daemon->config_error) == 0) {
        daemon->config_error.text[0] = '\0';
        return 0;
    }
    config_free(&daemon->config);
    if (last_good_load(&daemon->options->places, &daemon->config) < 0)
        return error_set(error, -EINVAL, "%s", daemon->config_error.text);
    tell_config_error(daemon);
    return 0;
}

/* Returns 0 in the daemon, and in the caller 1 once the daemon is ready. */
static int daemonize(Daemon *daemon, Error *error)
{
    int ends[2];
    char ready;

    pid_t pid = pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();
    if (pid < 0)
        return error_set(error, -errno, "cannot fork: %s", strerror(errno));
    close(ends[pid == 0 ? 0 : 1]);
    if (pid == 0) {
        daemon->ready_fd = ends[1];
        setsid();
        /* A lock or a pipe of the caller's would be held for as long as we run. */
        closelog();
        close_all_except(daemon->ready_fd, -1);
        log_open(true);
        return chdir("/") < 0 ? -errno : 0;
    }

    AUTO_CLOSE int ready_fd = ends[0];
    if (TEMP_FAILURE_RETRY(read(ready_fd, &ready, 1)) == 1)
        return 1;
    waitpid(pid, NULL, 0);
    return error_set(error, -ECHILD, "the daemon did not start");
}

static int add_sources(Daemon *daemon)
{
    static const int handled[] = { SIGTERM, SIGINT, SIGHUP, SIGUSR1 };
    sigset_t blocked;

    sigemptyset(&blocked);
    sigaddset(&blocked, SIGCHLD);
    FOR_EACH(number, handled, ARRAY_SIZE(handled))
        sigaddset(&blocked, *number);
    sigprocmask(SIG_BLOCK, &blocked, NULL);
    signal(SIGPIPE, SIG_IGN);

    int r = sd_event_new(&daemon->event);
    FOR_EACH(number, handled, ARRAY_SIZE(handled))
        r = r < 0 ? r : sd_event_add_signal(daemon->event, NULL, *number, on_signal, daemon);
    r = r < 0 ? r
              : sd_event_add_time(daemon->event, NULL, CLOCK_MONOTONIC, now_usec() + SECONDS(1), 0,
                                  on_slow_start, daemon);
    r = r < 0 ? r : sd_event_set_watchdog(daemon->event, true);
    r = r < 0 ? r : jobs_init(daemon);
    return r < 0 ? r : follow_init(daemon);
}

static int serve(Daemon *daemon, Error *error)
{
    const char *runtime_directory = daemon->options->places.runtime_directory;
    Path pid_file = path_format("%s/hugekeep.pid", runtime_directory);

    int r = add_sources(daemon);
    if (r < 0)
        return error_set(error, r, "cannot set up the event loop: %s", strerror(-r));
    AUTO_CLOSE int lock_fd = lock_daemon(runtime_directory, error);
    r = lock_fd < 0 ? lock_fd : socket_open(daemon, error);
    if (r == 0)
        r = server_start(daemon, error);
    if (r < 0)
        return r;

    file_replace(pid_file.text, PATH("%d\n", getpid()), 0644, false);
    jobs_want(daemon, APPLY_STARTUP);
    r = sd_event_loop(daemon->event);

    daemon->stopping = true;
    sd_notify(0, "STOPPING=1");
    jobs_stop(daemon);
    server_stop(daemon);
    unlink(pid_file.text);
    if (r < 0)
        return error_set(error, r, "the event loop failed: %s", strerror(-r));
    log_line(LOG_INFO, "stopped; the pools stay as they are");
    return 0;
}

int daemon_run(const DaemonOptions *options, Error *error)
{
    Daemon daemon = { .options = options, .ready_fd = -1, .listen_fd = -1, .channel_fd = -1, .watch_fd = -1 };

    log_open(options->daemonize);
    if (kernel_says_off(kernel_real())) {
        log_line(LOG_NOTICE, "hugekeep=off is on the kernel command line; doing nothing");
        sd_notify(0, "READY=1\nSTATUS=Turned off by hugekeep=off on the kernel command line");
        return 0;
    }

    int r = load_first_config(&daemon, error);
    if (r == 0 && options->daemonize)
        r = daemonize(&daemon, error);
    if (r == 0)
        r = serve(&daemon, error);
    config_free(&daemon.config);
    free(daemon.queue);
    sd_event_source_unref(daemon.settle);
    sd_event_source_unref(daemon.restart);
    sd_event_unref(daemon.event);
    return MIN(r, 0);
}
