/* Gets pool pages that are no cluster's. It asks as any client does, and never writes the pool itself. */
#include "base/clock.h"
#include "base/numa.h"
#include "kernel/kernel.h"
#include "service/service.h"
#include "tool/bench/measure.h"

#define PATIENCE_USEC SECONDS(10)

static int run_keeper(const PageSupply *supply, const Occasion *occasion, const Request *request, Report *ret,
                      Error *error)
{
    Intent intent = { occasion, supply->caller, .requests = request, .request_count = request != NULL };

    int r = local_run(&supply->keeper, intent, ret, error);
    if (r < 0)
        return r;
    FOR_EACH_IN(answer, ret->answers)
        if (answer->code < 0)
            return error_set(error, answer->code, "%s", answer->error.text);
    return 0;
}

/* Whether the pool has enough pages that no one has a use for. That they fit is not enough, as an answer
 * counts only grants. The status also knows a [reserve], and a stopped cluster that has no grant yet. */
static bool are_unclaimed(const PageSupply *supply, const Request *request)
{
    CLEANUP(report_free) Report report = { 0 };
    const PoolReport *pool = report_find_pool(supply->status, request->page_bytes);
    Error error;

    if (!pool || pool->idle.value < pages_for(request->size_bytes, request->page_bytes) ||
        supply->status->problems.count)
        return false;
    return run_keeper(supply, &OCCASION_LOOK, request, &report, &error) == 0 && report.answers.items[0].fits;
}

/* -ECONNREFUSED if there is no daemon. */
static int reserve(const PageSupply *supply, const Request *request, Error *error)
{
    CLEANUP(client_call_free) ClientCall call = { 0 };
    Answer answer;

    int r = client_ask_begin(&call, supply->keeper.places.runtime_directory, request, true);
    if (r < 0)
        return error_set(error, r, "%s", strerror(-r));
    r = client_ask_wait(&call, now_usec() + PATIENCE_USEC, &answer, error);
    if (r == 0 && !answer.fits)
        return error_set(error, -ENOSPC, "%s", reason_text(&answer.reason).text);
    return r;
}

static const char *limit_name(ReasonId reason)
{
    switch (reason) {
    case REASON_MAX_MEMORY:
        return "max_memory";
    case REASON_KEEP_AVAILABLE:
        return "keep_available";
    case REASON_COMMIT_LIMIT:
        return "the kernel's CommitLimit";
    default:
        return NULL;
    }
}

static int explain_refusal(const Report *report, const Answer *answer, Error *error)
{
    const char *limit = limit_name(answer->reason.id);
    uint64_t bytes = size_mul(answer->pages.value, answer->page_bytes.value);

    if (report->errors.count)
        return error_set(error, -EIO, "%s", report->errors.items[0]);
    if (limit)
        return error_set(error, -ENOSPC, "adding %s would go beyond %s", SIZE(bytes), limit);
    return error_set(error, -ENOMEM, "%s", answer->reason.cause);
}

static int borrow(const PageSupply *supply, const Request *request, PoolPages *pages, Error *error)
{
    CLEANUP(report_free) Report report = { 0 };

    if (supply->caller.uid != 0)
        return error_set(error, -EPERM, "too few are spare; run this as root, which can add some");
    if (kernel_says_off(kernel_real()))
        return error_set(error, -EPERM, "too few are spare, and hugekeep=off is on the kernel command line");

    int r = run_keeper(supply, &OCCASION_BORROW, request, &report, error);
    /* A pass that failed may have added pages before it did, unless it timed out waiting for the lock. */
    pages->must_return = r != -ETIMEDOUT;
    if (r < 0)
        return r;

    const Answer *answer = &report.answers.items[0];
    if (!answer->fits)
        return explain_refusal(&report, answer, error);
    pages->size_before =
        size_sub(report_find_pool(&report, request->page_bytes)->current, answer->pages.value);
    return 0;
}

PoolPages pages_get(const PageSupply *supply, uint64_t bytes, uint64_t page_bytes, Error *error)
{
    Request request = {
        .caller = supply->caller, .size_bytes = bytes, .page_bytes = page_bytes, .nodes = numa_bound_nodes()
    };
    PoolPages pages = { .page_bytes = page_bytes };
    Error refusal;

    if (are_unclaimed(supply, &request)) {
        pages.origin = ORIGIN_UNCLAIMED;
        return pages;
    }
    int r = reserve(supply, &request, &refusal);
    if (r == 0)
        pages.origin = ORIGIN_RESERVED;
    else if (r != -ECONNREFUSED)
        error_set(error, r, "the daemon reserved none: %s", refusal.text);
    else if (borrow(supply, &request, &pages, &refusal) == 0)
        pages.origin = ORIGIN_ADDED;
    else
        *error = refusal;
    return pages;
}

void pages_give_back(const PageSupply *supply, const PoolPages *pages)
{
    CLEANUP(report_free) Report report = { 0 };
    Error error;

    if (!pages->must_return)
        return;
    int r = run_keeper(supply, &OCCASION_RELEASE_ONE, NULL, &report, &error);
    if (pages->origin != ORIGIN_ADDED)
        return;
    if (r == 0 && report.errors.count)
        r = error_set(&error, -EIO, "%s", report.errors.items[0]);
    if (r < 0) {
        supply->warn(MESSAGE("the added pages of %s stay until `hugekeep apply`: %s", SIZE(pages->page_bytes),
                             error.text));
        return;
    }

    uint64_t kept = size_sub(report_find_pool(&report, pages->page_bytes)->current, pages->size_before);
    if (kept)
        supply->warn(MESSAGE("cannot give back %s, which something else has mapped or claimed",
                             PAGES(kept, pages->page_bytes)));
}
