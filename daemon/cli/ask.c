#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <sys/time.h>

#include "base/clock.h"
#include "base/file.h"
#include "cli/cli.h"
#include "cli/table.h"
#include "postgres/json.h"
#include "service/client.h"

/* The daemon can read a caller's cpuset, but not its memory policy. */
static NodeSet own_bound_nodes(void)
{
    unsigned long mask[16] = { 0 };
    int mode = MPOL_DEFAULT;

    syscall(SYS_get_mempolicy, &mode, mask, sizeof mask * 8, NULL, 0);
    return (mode & ~MPOL_MODE_FLAGS) == MPOL_BIND ? mask[0] : 0;
}

static void on_timeout(int number)
{
    static const char message[] = "hugekeep: no answer within the timeout\n";

    (void)number;
    (void)!write(STDERR_FILENO, message, sizeof message - 1);
    _exit(EXIT_FAILED);
}

static int ask_here(const Options *options, Request *request, json_t **ret, Error *error)
{
    CLEANUP(config_free) Config config = { 0 };
    Keeper keeper = keeper_for(options, &config);

    if (config_load(options->config_file, &config, error) < 0)
        return -EINVAL;
    request->kind = REQUEST_ASK;
    request->uid = geteuid();
    request->gid = getegid();
    request->pid = getpid();
    return keeper_ask(&keeper, request, ret, error);
}

static void print_answer(const json_t *answer)
{
    if (json_true_at(answer, "fits"))
        printf("fits: %" PRIu64 " pages of %s; %" PRIu64 " are available, %" PRIu64 " of them unclaimed\n",
               json_count_at(answer, "pages"), SIZE(json_count_at(answer, "page_bytes")),
               json_count_at(answer, "available"), json_count_at(answer, "unclaimed"));
    else
        print_line("does not fit", json_string_at(answer, "reason"));
}

int command_ask(const Options *options)
{
    const char *directory = options->focus.data_directory;
    Request request = {
        .kind = options->reserve ? REQUEST_RESERVE : REQUEST_ASK,
        .size_bytes = options->size_bytes,
        .page_bytes = options->page_bytes,
        .nodes = own_bound_nodes(),
    };
    json_auto_t *answer = NULL;
    Error error;

    if (!!options->size_bytes + !!options->cluster + !!directory != 1)
        return fail(EXIT_USAGE, "`ask` takes one of --size SIZE, --cluster NAME and -D DIR");
    if (options->page_bytes && !options->size_bytes)
        return fail(EXIT_USAGE, "--page-size goes with --size; a cluster has its own huge_page_size");
    SET(request.cluster, options->cluster);
    SET(request.data_directory, directory);

    int r = client_call(options->places.runtime_directory, &request, now_usec() + options->timeout_usec,
                        &answer, &error);
    bool is_alone = r == -ECONNREFUSED;
    if (is_alone) {
        /* A start waits for this, and looking for ourselves must not outlast the timeout either. */
        signal(SIGALRM, on_timeout);
        struct timeval limit = { (time_t)(options->timeout_usec / SECONDS(1)),
                                 (suseconds_t)(options->timeout_usec % SECONDS(1)) };
        setitimer(ITIMER_REAL, &(struct itimerval){ .it_value = limit }, NULL);
        r = ask_here(options, &request, &answer, &error);
    }
    if (r < 0)
        return fail_with(r, &error);

    if (options->format == FORMAT_JSON)
        json_print(answer);
    else
        print_answer(answer);
    if (json_true_at(answer, "fits"))
        return EXIT_DONE;
    return is_alone && options->reserve
               ? fail(EXIT_SHORT, "no daemon is running to reserve them; start it, or run `hugekeep apply`")
               : EXIT_SHORT;
}
