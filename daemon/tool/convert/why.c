#include "tool/convert/why.h"

#include "base/text.h"
#include "kernel/kernel.h"
#include "kernel/proc.h"

int why_misaligned(const Host *host, Error *error)
{
    const char *mode = host->knobs[KNOB_THP_SHMEM].text;
    bool aligns_now = !text_equal(mode, "never") && !text_equal(mode, "deny");
    const char *first = aligns_now ? "" : "Write advise to " THP_SHMEM_PATH ". ";

    return error_set(error, -ENOTSUP,
                     "its shared memory does not start at a multiple of %s, as happens when a server starts "
                     "while shmem_enabled is never or deny, so only a restart helps. %sAfter its next start "
                     "it can be converted; after `hugekeep apply` that start is on the pool",
                     SIZE(host->thp_bytes), first);
}

int why_refused(const Host *host, const Server *server, Error *error)
{
    if (process_status(server->pid).refuses_thp)
        return error_set(error, -ENOTSUP,
                         "transparent huge pages are off for its processes (THP_enabled in /proc/%d/status). "
                         "Start it without PR_SET_THP_DISABLE. " POOL_REMEDY,
                         server->pid);
    if (text_equal(host->knobs[KNOB_THP_SHMEM].text, "deny"))
        return error_set(error, -ENOTSUP,
                         THP_SHMEM_PATH " says deny; write advise to it, and run this again");
    if (host_may_refuse_collapse(host))
        return error_set(error, -ENOTSUP, "%s says %s; write inherit to it, and run this again",
                         kernel_override_path(KNOB_THP_SHMEM, host->thp_bytes).text,
                         host->overrides[KNOB_THP_SHMEM].text);
    return error_set(error, -ENOTSUP, "the kernel refused every range, and gave no reason. " POOL_REMEDY);
}

const char *why_short(int failure, uint64_t keep_available_bytes, Error *ret)
{
    switch (failure) {
    case -EINTR:
        SET(ret->text, "a signal ended it. Run this again to go on");
        return "interrupted";
    case -ENOSPC:
        PRINT(ret->text,
              "filling the partly touched ranges would leave less than keep_available (%s). Free some "
              "memory, or lower keep_available",
              SIZE(keep_available_bytes));
        return "keep-available";
    case -EBUSY:
        SET(ret->text, "the server's memory cgroup has no room for a huge page. Raise its limit (MemoryMax= "
                       "of its unit), and run this again");
        return "cgroup-limit";
    case -ENOMEM:
        SET(ret->text, "the kernel found no free huge page, as memory is fragmented. Write 1 to "
                       "/proc/sys/vm/compact_memory, and run this again");
        return "kernel-short";
    case -EAGAIN:
        SET(ret->text, "some pages were in use at every try. Run this again when the server is less busy");
        return "busy";
    case -ESTALE:
        SET(ret->text,
            "the server gave up its shared memory, as at a stop or after a backend's crash, and what "
            "was moved went with it. Run this again once its buffers have filled");
        return "segment-gone";
    default:
        PRINT(ret->text, "the kernel refused some ranges (%s). " POOL_REMEDY, strerror(-failure));
        return "refused";
    }
}
