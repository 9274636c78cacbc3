#include "plan/reason.h"

const char *const REASON_IDS[REASON_COUNT + 1] = {
    [REASON_NONE] = "none",
    [REASON_OTHER_USER] = "other-user",
    [REASON_DISABLED] = "disabled",
    [REASON_NO_SUCH_CLUSTER] = "no-such-cluster",
    [REASON_RELEASED] = "released",
    [REASON_NOT_STARTED_AT_BOOT] = "not-started-at-boot",
    [REASON_HUGE_PAGES_OFF] = "huge-pages-off",
    [REASON_SYSV] = "sysv",
    [REASON_NO_PAGE_SIZE] = "no-page-size",
    [REASON_NO_HUGETLB] = "no-hugetlb",
    [REASON_MAX_MEMORY] = "max-memory",
    [REASON_KEEP_AVAILABLE] = "keep-available",
    [REASON_COMMIT_LIMIT] = "commit-limit",
    [REASON_KERNEL_SHORT] = "kernel-short",
    [REASON_INTERRUPTED] = "interrupted",
    [REASON_DEADLINE] = "deadline",
    [REASON_HELD_BACK_FOR_MEMORY] = "held-back-for-memory",
    [REASON_HELD_BACK_WHILE_RUNNING] = "held-back-while-running",
    [REASON_PAGES_TAKEN] = "pages-taken",
    [REASON_NOT_FOLLOWING] = "not-following",
    [REASON_POOL_SHORT] = "pool-short",
    [REASON_NUMA_SHORT] = "numa-short",
    [REASON_CGROUP_LIMIT] = "cgroup-limit",
    [REASON_NO_BINARY] = "no-binary",
    [REASON_CONFIG_ERROR] = "config-error",
    [REASON_PROBE_FAILED] = "probe-failed",
    [REASON_UNREADABLE] = "unreadable",
    [REASON_MISSING] = "missing",
    [REASON_UNTRUSTED] = "untrusted",
    [REASON_NO_ANSWER] = "no-answer",
    [REASON_UPGRADED] = "upgraded",
    [REASON_AMBIGUOUS_CONFIG] = "ambiguous-config",
    [REASON_PASSING_OPTIONS] = "passing-options",
    [REASON_NOT_SEEN] = "not-seen",
};

Reason reason_make(ReasonId id, const char *remedy, const char *cause_format, ...)
{
    Reason reason = { .id = id };
    va_list arguments;

    va_start(arguments, cause_format);
    text_vprint(reason.cause, sizeof reason.cause, cause_format, arguments);
    va_end(arguments);
    SET(reason.remedy, remedy);
    return reason;
}

Reason reason_on_request(ReasonId id, const char *name, const char *cause)
{
    return reason_make(id,
                       MESSAGE("No huge pages are set aside for it. If you want to start it, first run "
                               "`hugekeep ask --reserve --cluster %s` as root or as its owner.",
                               path_quote(name).text),
                       "%s", cause);
}

ReasonText reason_text(const Reason *reason)
{
    /* A cause may end with a sentence of PostgreSQL's, or with a question. */
    bool has_stop = text_ends_with(reason->cause, ".") || text_ends_with(reason->cause, "?");
    ReasonText line;

    if (reason->remedy[0])
        PRINT(line.text, "%s%s %s", reason->cause, has_stop ? "" : ".", reason->remedy);
    else
        SET(line.text, reason->cause);
    return line;
}
