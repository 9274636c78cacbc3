/* The switches that act before main(). HUGEKEEP_TUNE=1 makes a backend cheaper to start and to end. */
#include <pthread.h>

#include "preload/preload.h"

static bool switch_is_on(const char *name, bool otherwise)
{
    const char *given = getenv(name);

    if (!given || !*given)
        return otherwise;
    if (text_equal(given, "0") || text_equal(given, "1"))
        return *given == '1';
    say("%s: \"%s\" is not 0 or 1; using %d", name, given, otherwise);
    return otherwise;
}

/* The libraries' code and the postmaster's data and heap are left to fault in: a backend touches too few of
 * their pages to pay for mapping them all. */
static void after_fork(void)
{
    static bool is_backend; /* what a backend forks is left alone */
    int error = errno;

    if (!is_backend) {
        is_backend = true;
        heap_prefault();
        exit_shorten();
    }
    errno = error;
}

static void obey_switches(void)
{
    bool tunes = switch_is_on("HUGEKEEP_TUNE", false);

    if (switch_is_on("HUGEKEEP_TEXT", tunes))
        put_code_on_huge_pages();
    if (tunes) {
        heap_prepare();
        exit_prepare();
        pthread_atfork(NULL, NULL, after_fork);
    }
}

__attribute__((constructor)) static void on_load(void)
{
    int error = errno;

    if ((getenv("HUGEKEEP_TUNE") || getenv("HUGEKEEP_TEXT")) && process_is_server() &&
        !process_is_short_run())
        obey_switches();
    errno = error;
}
