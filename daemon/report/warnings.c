/* What a person should know of a plan, though it keeps nothing from being served. */
#include "report/parts.h"

#include "kernel/kernel.h"

static void warn_of_kernel(Words *warnings, const Host *host, const Intent *intent, const Plan *plan)
{
    const Policy *policy = &intent->policy;
    NodeSet present = host_nodes(host);

    if (!host->pool_count)
        words_add(warnings,
                  "this kernel has no huge page pools (hugetlb); it needs to be built with CONFIG_HUGETLBFS");
    if (!host->knobs[KNOB_THP].text[0] && !text_equal(policy->thp, "keep"))
        words_add(warnings, "this kernel has no transparent huge pages (" THP_PATH
                            " is missing). The pool works without them; to end this warning, set `thp = "
                            "keep` under [kernel] in hugekeep.conf");

    bool names_group = !text_equal(policy->shm_group, "auto") && !text_equal(policy->shm_group, "keep");
    if (names_group && !intent->configured_gid.text[0] && !intent->memory_bytes)
        words_add_format(warnings,
                         "%s: shm_group: there is no group \"%s\", so vm.hugetlb_shm_group is left as it is; "
                         "correct the name, or create the group",
                         policy->shm_group_place, policy->shm_group);

    if (present && policy->nodes != NODES_ALL && (policy->nodes & ~present))
        words_add_format(warnings, "%s: nodes: this host has no memory on node %d; using %s",
                         policy->nodes_place, __builtin_ctzll(policy->nodes & ~present),
                         plan->nodes == NODES_ALL ? "all nodes" : "the others");
}

static void warn_of_container(Words *warnings, const Container *container)
{
    const Usage *usage = &container->usage;
    const CgroupLimit *limit = &container->cgroup;

    if (usage_is_on_pool(usage))
        return;
    if (limit->limit_bytes == UINT64_MAX || limit->is_memory)
        words_add_format(warnings,
                         "the PostgreSQL in a container (process %d) is not planned for, and may take free "
                         "pool pages at its next start. Set huge_pages = off in the container, or add a "
                         "section such as [reserve container] to hugekeep.conf and run " RUN_APPLY
                         ". Its `size` is that of the server's shared memory, which " SHOW_SEGMENT_SIZE,
                         usage->pid);
    else if (!limit->fails_cleanly)
        words_add_format(warnings,
                         "the PostgreSQL in a container (process %d) may use only %s of huge pages (%s), so "
                         "with free pages in the pool its next start can die of SIGBUS. Set huge_pages = off "
                         "there, or put `hugekeep exec --` before the container's command, or raise the "
                         "limit to the size of its shared memory, which " SHOW_SEGMENT_SIZE,
                         usage->pid, SIZE(limit->limit_bytes), limit->file);
}

static void warn_of_writes(Words *warnings, const Host *found, const Host *host, const Plan *plan)
{
    const char *thp = host->knobs[KNOB_THP].text;

    if (text_equal(found->knobs[KNOB_THP].text, "never") && !text_equal(thp, "never"))
        words_add_format(
            warnings,
            "transparent huge pages were set to never, and hugekeep has changed their mode to \"%s\"; to "
            "undo that, write `thp = never` under [kernel] in hugekeep.conf and run `hugekeep apply`",
            thp);
    for (size_t p = 0; p < host->pool_count; p++)
        if (plan->pools[p].move.pages && !(plan->pools[p].move.from & plan->nodes))
            words_add_format(
                warnings, "%s will stay outside `nodes` until a reboot, since there is no room for the move",
                PAGES(plan->pools[p].move.pages, host->pools[p].page_bytes));
}

/* The command must not need hugekeep, since a release comes just before its removal. */
static void warn_of_pages_in_use(Words *warnings, const Host *host, const Plan *plan, const Verdict *verdict,
                                 size_t p)
{
    const Pool *pool = &host->pools[p];
    const Usage *usage = &verdict->consumer->usage;
    uint64_t rest =
        MAX(size_sub(pool_persistent(pool), verdict->mapped.in[p]), plan->pools[p].ledger.baseline);
    Message command = pool->is_default ? message_format("sysctl vm.nr_hugepages=%" PRIu64, rest)
                                       : message_format("echo %" PRIu64 " >%s", rest,
                                                        kernel_pool_path(pool->page_bytes, ALL_NODES).text);

    if (rest < pool_persistent(pool))
        words_add_format(warnings,
                         "%s is running on %s of huge pages, so those have to stay in the pool. Once "
                         "it has stopped, run `%s` to give them back",
                         verdict->consumer->identity.name, SIZE(usage->huge_bytes), command.text);
}

static void warn_of_release(Words *warnings, const Host *host, const Intent *intent, const Plan *plan)
{
    FOR_EACH_IN(verdict, plan->verdicts) {
        const Consumer *consumer = verdict->consumer;
        if (!consumer || !consumer->is_managed || !consumer->usage.huge_bytes ||
            (intent->occasion->review != REVIEW_ALL && !verdict->request))
            continue;
        int pool = host_find_pool(host, consumer->usage.page_bytes);
        if (pool >= 0)
            warn_of_pages_in_use(warnings, host, plan, verdict, (size_t)pool);
    }
}

Words warnings_make(const Consumers *consumers, const Host *host, const Intent *intent, const Plan *plan,
                    const Host *found)
{
    Words warnings = { 0 };

    FOR_EACH_IN(problem, consumers->problems)
        words_add(&warnings, reason_text(problem).text);
    words_add_all(&warnings, &consumers->warnings);
    if (intent->occasion->releases)
        warn_of_release(&warnings, host, intent, plan);
    if (!plan->occasion.serves_needs)
        return warnings;

    warn_of_kernel(&warnings, host, intent, plan);
    FOR_EACH_IN(verdict, plan->verdicts)
        if (verdict->consumer && verdict->size.sizing == SIZING_ESTIMATE && verdict->size.warning[0])
            words_add_format(&warnings, "cluster %s: %s", verdict->consumer->identity.name,
                             verdict->size.warning);

    int pool = host_find_pool(host, 0);
    if (pool >= 0 && plan->pools[pool].target && !intent->memory_bytes)
        FOR_EACH_IN(container, consumers->containers)
            warn_of_container(&warnings, container);
    if (found)
        warn_of_writes(&warnings, found, host, plan);
    return warnings;
}
