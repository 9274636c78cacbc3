/* hugekeep apply: carries the whole plan out, once. */
#include "keeper/lock.h"
#include "kernel/kernel.h"
#include "tool/cli/cli.h"
#include "tool/cli/fetch.h"
#include "tool/cli/print.h"

static volatile sig_atomic_t interrupted;

static void on_interrupt(int number)
{
    interrupted = number;
}

/* The first signal ends a growth cleanly, and the second kills. */
static void catch_interrupts(void)
{
    const struct sigaction once = { .sa_handler = on_interrupt, .sa_flags = SA_RESETHAND };

    sigaction(SIGINT, &once, NULL);
    sigaction(SIGTERM, &once, NULL);
}

static void log_and_show(const Notice *notice)
{
    direct_log_write(notice);
    show_progress(notice);
}

/* Under hugekeep=off nothing is looked at, so there is no Report. A script that reads the JSON still gets the
 * members that tell it that nothing changed. */
static int do_nothing(Format format)
{
    if (format == FORMAT_JSON)
        print_json(json_pack("{s[] s[] s[] sb}", "clusters", "pools", "changes", "changed", false));
    return fail(EXIT_DONE, "hugekeep=off is on the kernel command line; doing nothing");
}

int command_apply(const Options *options)
{
    CLEANUP(config_free) Config config = { 0 };
    CLEANUP(report_free) Report report = { 0 };
    LocalKeeper keeper = direct_keeper(options, &config);
    Intent intent = { .occasion = &OCCASION_APPLY, .caller = direct_caller() };
    Error error;

    if (kernel_says_off(kernel_real()))
        return do_nothing(options->format);
    if (config_load(options->config_file, &config, &error) < 0)
        return fail(EXIT_USAGE, "%s", error.text);

    catch_interrupts();
    keeper.stop = &interrupted;
    keeper.notify = log_and_show;
    int r = local_run(&keeper, intent, &report, &error);
    if (r < 0)
        return fail_with(r, &error);

    /* Has a running daemon read the config again. With the old one it would take these writes for another
     * tool's, and undo them. */
    pid_t daemon = daemon_pid(options->places.runtime_directory);
    if (daemon)
        kill(daemon, SIGUSR1);
    return plan_print(options->format, &report, true);
}
