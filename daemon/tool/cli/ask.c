/* hugekeep ask: would this allocation get huge pages now? A server's start waits for this, so nothing here
 * outlasts --timeout. */
#include <sys/time.h>

#include "base/clock.h"
#include "base/numa.h"
#include "report/fields.h"
#include "report/json.h"
#include "report/table.h"
#include "service/service.h"
#include "tool/cli/cli.h"
#include "tool/cli/fetch.h"
#include "tool/cli/print.h"

/* How long `ask --reserve` waits for the daemon before it looks for itself. A server should still start
 * within a second. But at a boot a hundred clusters may ask at once, and a hundred looks would only slow the
 * daemon down, so each cluster of the host adds to the wait. */
#define FIRST_WAIT_USEC MSEC(600)
#define WAIT_A_CLUSTER_USEC MSEC(30)
/* Enough to read an answer that has come already. */
#define PICK_UP_USEC MSEC(10)

static void on_timeout(int number)
{
    static const char message[] = "hugekeep: no answer within the timeout\n";

    (void)number;
    (void)!write(STDERR_FILENO, message, sizeof message - 1);
    _exit(EXIT_FAILED);
}

/* Ends the process at the deadline. A look in this process has no deadline of its own, but it writes nothing,
 * so it may be cut off anywhere. */
static void exit_at(uint64_t deadline_usec)
{
    uint64_t left_usec = size_sub(deadline_usec, now_usec()) + 1;
    struct timeval left = { (time_t)(left_usec / SECONDS(1)), (suseconds_t)(left_usec % SECONDS(1)) };
    sigset_t alarm_only;

    /* A blocked signal survives exec. */
    sigemptyset(&alarm_only);
    sigaddset(&alarm_only, SIGALRM);
    sigprocmask(SIG_UNBLOCK, &alarm_only, NULL);
    signal(SIGALRM, on_timeout);
    setitimer(ITIMER_REAL, &(struct itimerval){ .it_value = left }, NULL);
}

static int look_here(const Options *options, const Request *request, Answer *ret, Error *error)
{
    CLEANUP(config_free) Config config = { 0 };
    CLEANUP(report_free) Report report = { 0 };
    LocalKeeper keeper = direct_keeper(options, &config);
    Intent intent = { &OCCASION_LOOK, request->caller, .requests = request, .request_count = 1 };

    if (config_load(options->config_file, &config, error) < 0)
        return -EINVAL;
    int r = local_run(&keeper, intent, &report, error);
    if (r < 0)
        return r;
    *ret = report.answers.items[0];
    *error = ret->error;
    return ret->code;
}

static int look_here_by(uint64_t deadline_usec, const Options *options, const Request *request, Answer *ret,
                        Error *error)
{
    exit_at(deadline_usec);
    int r = look_here(options, request, ret, error);
    setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL);
    return r;
}

/* A cluster whose pages are set aside already needs nothing of a daemon that is stopped or busy. */
static int wait_unless_granted(ClientCall *call, uint64_t deadline_usec, const Options *options,
                               const Request *request, Answer *ret, Error *error)
{
    Answer own = { 0 };
    Error ignored;

    int r = client_ask_wait(call, MIN(now_usec() + FIRST_WAIT_USEC, deadline_usec), ret, error);
    if (r == -ETIMEDOUT) {
        uint64_t more_usec = WAIT_A_CLUSTER_USEC * local_count_consumers(options->places.runtime_directory);
        r = client_ask_wait(call, MIN(now_usec() + more_usec, deadline_usec), ret, error);
    }
    if (r != -ETIMEDOUT || now_usec() >= deadline_usec)
        return r;
    if (look_here_by(deadline_usec, options, request, &own, &ignored) < 0 || !own.fits || !own.granted)
        return client_ask_wait(call, deadline_usec, ret, error);

    r = client_ask_wait(call, MIN(now_usec() + PICK_UP_USEC, deadline_usec), ret, error);
    if (r != -ETIMEDOUT)
        return r;
    *ret = own;
    return 0;
}

/* -ECONNREFUSED if there is no daemon. */
static int ask_daemon(uint64_t deadline_usec, const Options *options, const Request *request, Answer *ret,
                      Error *error)
{
    CLEANUP(client_call_free) ClientCall call = { 0 };
    const char *directory = options->places.runtime_directory;

    int r = client_ask_begin(&call, directory, request, options->reserve);
    if (r < 0)
        return error_set(error, r, "cannot call the daemon in %s: %s", directory, strerror(-r));
    /* Only a cluster has a grant. */
    if (options->reserve && !request->size_bytes)
        return wait_unless_granted(&call, deadline_usec, options, request, ret, error);
    return client_ask_wait(&call, deadline_usec, ret, error);
}

static void print_answer(Format format, const Answer *answer)
{
    if (format == FORMAT_JSON)
        print_json(answer_to_json(answer));
    else if (answer->fits)
        printf("fits: %s %s there for it\n", PAGES(answer->pages.value, answer->page_bytes.value),
               answer->pages.value == 1 ? "is" : "are");
    else
        print_line("does not fit", reason_text(&answer->reason).text);
    if (format != FORMAT_JSON && answer->next_start)
        print_line("next start", next_start_text(answer->next_start).text);
    if (answer->warning[0])
        warn_user("warning, for the cluster that was asked about: %s", answer->warning);
}

int command_ask(const Options *options)
{
    const char *directory = options->what_if.data_directory;
    uint64_t deadline_usec = now_usec() + options->timeout_usec;
    Request request = {
        .caller = direct_caller(),
        .size_bytes = options->size_bytes,
        .page_bytes = options->page_bytes,
        .nodes = numa_bound_nodes(),
    };
    Answer answer = { 0 };
    Error error;

    if (!!options->size_bytes + !!options->cluster + !!directory != 1)
        return fail(EXIT_USAGE, "`ask` takes one of --size SIZE, --cluster NAME and -D DIR");
    if (options->page_bytes && !options->size_bytes)
        return fail(EXIT_USAGE, "--page-size goes with --size; a cluster has its own huge_page_size");
    SET(request.cluster, options->cluster);
    SET(request.data_directory, directory);

    int r = ask_daemon(deadline_usec, options, &request, &answer, &error);
    bool has_no_daemon = r == -ECONNREFUSED;
    if (has_no_daemon)
        r = look_here_by(deadline_usec, options, &request, &answer, &error);
    if (r < 0 && options->format == FORMAT_JSON)
        print_json(json_pack("{sb so}", "fits", false, "error", json_text(error.text)));
    if (r < 0)
        return fail_with(r, &error);

    print_answer(options->format, &answer);
    if (answer.fits)
        return EXIT_DONE;
    if (has_no_daemon && options->reserve)
        warn_user("no daemon is running to reserve the pages; start the hugekeep service, or run " RUN_APPLY);
    if (options->format != FORMAT_JSON && !options->reserve && answer.reason.id == REASON_POOL_SHORT &&
        options->size_bytes)
        print_line(NULL, "To have the daemon add the missing pages, ask again with --reserve.");
    return EXIT_SHORT;
}
