/* What can be wrong with the pools, the kernel's settings and the daemon. */
#include "cli/search.h"
#include "kernel/presets.h"

static uint64_t all_pools_bytes(const Search *search, const char *pages_key)
{
    uint64_t bytes = 0;
    json_t *pool;
    size_t index;

    json_array_foreach(json_object_get(search->status, "pools"), index, pool)
        bytes = size_add(bytes, bytes_at(pool, pages_key));
    return bytes;
}

static uint64_t memory_at(const Search *search, const char *key)
{
    return json_count_at(json_object_get(search->status, "memory"), key);
}

void find_reserve_short(Search *search, const json_t *reserve)
{
    Path lead = path_format("[reserve %s]: ", json_string_at(reserve, "name"));
    uint64_t pages = json_count_at(reserve, "pages"),
             total = json_count_at(search_pool(search, json_count_at(reserve, "page_bytes")), "total");

    if (!json_true_at(reserve, "granted"))
        search_report_reason(search, SEVERITY_WARNING, lead.text, json_string_at(reserve, "reason"));
    else if (pages > total)
        search_report(search, SEVERITY_WARNING,
                      PATH("%sneeds %" PRIu64 " pages, but the pool has %" PRIu64, lead.text, pages, total),
                      "Run " APPLY ".");
}

void find_idle_pages(Search *search, const json_t *pool)
{
    uint64_t idle = json_count_at(pool, "idle");

    if (!idle)
        return;
    search_report(
        search, SEVERITY_WARNING,
        PATH("%s of memory is set aside as %" PRIu64 " huge pages of %s that nothing uses or is planned to",
             SIZE(bytes_at(pool, "idle")), idle, SIZE(json_count_at(pool, "page_bytes"))),
        json_count_at(pool, "inherited") <= size_sub(json_count_at(pool, "total"), idle)
            ? "Run " APPLY " to give it back."
            : PATH("hugekeep did not add them. To give them back, set `adopt = yes` under [pool] in %s and "
                   "run " APPLY ". If something else needs them, give it a [reserve NAME] section there.",
                   search->config_file));
}

/* It will map whatever the pool has free, and learn of the limit only when it touches the pages. */
void find_container_limit(Search *search, const json_t *container)
{
    const json_t *cgroup = json_object_get(container, "cgroup");
    uint64_t limit = json_count_at(cgroup, "limit_bytes");

    if (is_false(cgroup, "fails_cleanly") && is_false(container, "on_huge_pages") &&
        limit < bytes_at(search_pool(search, 0), "available"))
        search_report(
            search, SEVERITY_WARNING,
            PATH("the PostgreSQL in a container (process %" PRIu64 ") may use only %s of huge pages, but "
                 "sees more that are free; unless it has huge_pages = off, its next start can die of SIGBUS",
                 json_count_at(container, "pid"), SIZE(limit)),
            PATH("Raise the container's hugepages limit (%s). Or write the same limit to the rsvd file "
                 "beside that one, so that the server falls back to small pages.",
                 json_string_at(cgroup, "file")));
}

void find_thp_mode(Search *search, const json_t *status)
{
    const char *now = json_string_at(status, "thp"), *wanted = json_string_at(status, "thp_wanted");

    if (*wanted && !text_equal(now, wanted))
        search_report(
            search, SEVERITY_WARNING,
            PATH("transparent huge pages are set to %s, but hugekeep is configured for %s", now, wanted),
            PATH("Run " APPLY ". To stay with %s, set `thp = %s` under [kernel] in %s first.", now, now,
                 search->config_file));
}

void find_shm_group(Search *search, const json_t *status)
{
    uint64_t now = json_count_at(status, "shm_group"), wanted = json_count_at(status, "shm_group_wanted");

    if (*json_string_at(status, "shm_group_missing"))
        search_report(search, SEVERITY_WARNING,
                      PATH("shm_group is \"%s\", but there is no such group",
                           json_string_at(status, "shm_group_missing")),
                      PATH("Create the group, or set `shm_group = auto` under [kernel] in %s. Then run " APPLY
                           ".",
                           search->config_file));
    else if (json_is_integer(json_object_get(status, "shm_group_wanted")) && now != wanted)
        search_report(
            search, SEVERITY_WARNING,
            PATH("vm.hugetlb_shm_group, the group that may have System V segments on huge pages, is "
                 "%" PRIu64 ", but hugekeep is configured for %" PRIu64,
                 now, wanted),
            PATH("Run " APPLY ". To leave it alone, set `shm_group = keep` under [kernel] in %s first.",
                 search->config_file));
}

/* What hugekeep would write in the preset's place; "" if that is the same, or nothing. */
static Path disagreement(const Search *search, const Preset *preset)
{
    const json_t *pool = search_pool(search, preset->page_bytes);
    const json_t *wanted = preset->knob == PRESET_POOL ? json_object_get(pool, "needed")
                                                       : json_object_get(search->status, "shm_group_wanted");
    char *end;

    if (preset->knob == KNOB_THP)
        return path_format("%s", is(search->status, "thp_wanted", preset->value)
                                     ? ""
                                     : json_string_at(search->status, "thp_wanted"));
    bool agrees = strtoll(preset->value, &end, 0) == json_integer_value(wanted) && !*end;
    bool is_ours = preset->knob != PRESET_POOL || json_integer_value(wanted) || json_true_at(pool, "default");
    if (!json_is_integer(wanted) || agrees || !is_ours)
        return (Path){ 0 };
    return path_format(
        "%lld%s", json_integer_value(wanted),
        preset->knob == PRESET_POOL ? PATH(" pages of %s", SIZE(json_count_at(pool, "page_bytes"))) : "");
}

static Path preset_removal(const Preset *preset)
{
    const char *packaged = text_after(preset->file, "/etc/") ? NULL : strstr(preset->file, "/lib/");

    if (preset->source == PRESET_COMMAND_LINE)
        return path_format("Take `%s=` off the kernel command line (GRUB_CMDLINE_LINUX in /etc/default/grub, "
                           "or grubby), and reboot when it suits you.",
                           preset->key);
    if (packaged)
        return path_format("Copy %s to /etc%s, and comment out line %u of the copy.", preset->file,
                           packaged + strlen("/lib"), preset->line);
    return path_format("Comment out line %u of %s.", preset->line, preset->file);
}

void find_conflicting_setting(Search *search, const json_t *status)
{
    static const char *const keys[] = { [KNOB_THP] = "thp", [KNOB_SHM_GROUP] = "shm_group" };
    CLEANUP(presets_free) Presets presets = { 0 };

    (void)status;
    presets_find(&presets);
    FOR_EACH(preset, presets.items, presets.count) {
        Path wanted = disagreement(search, preset);
        if (!wanted.text[0])
            continue;
        bool can_lower = preset->knob == PRESET_POOL && preset->source != PRESET_COMMAND_LINE;
        search_report(
            search, SEVERITY_WARNING,
            PATH("%s:%u: sets %s to %s, but hugekeep wants %s%s", preset->file, preset->line, preset->key,
                 preset->value, wanted.text,
                 can_lower ? "; each time it is applied, it resizes the pool under running servers" : ""),
            PATH("%s%s %s", preset_removal(preset).text,
                 preset->source == PRESET_TUNED ? " Then restart tuned." : "",
                 preset->knob == PRESET_POOL
                     ? PATH("If something else needs those pages, give it a [reserve NAME] section in %s.",
                            search->config_file)
                     : PATH("Or let it stand: set `%s = keep` under [kernel] in %s, and run " APPLY ".",
                            keys[preset->knob], search->config_file)));
    }
}

void find_backing_off(Search *search, const json_t *status)
{
    if (json_true_at(status, "backing_off"))
        search_report(
            search, SEVERITY_WARNING,
            "something else keeps changing the pool or the settings, so the daemon has stopped repairing "
            "them",
            "Stop it: look for nr_hugepages and transparent_hugepage in cron jobs, units and configuration "
            "management. Then run " APPLY ".");
}

void find_commit_limit(Search *search, const json_t *status)
{
    uint64_t limit = memory_at(search, "commit_limit_bytes"),
             committed = memory_at(search, "committed_bytes");
    uint64_t keep = memory_at(search, "keep_available_bytes"), left = size_sub(limit, committed);
    uint64_t pools = MAX(all_pools_bytes(search, "total"), all_pools_bytes(search, "needed"));
    bool holds_back = false;
    json_t *cluster;
    size_t index;

    json_array_foreach(json_object_get(status, "clusters"), index, cluster)
        holds_back |= is_short_for(cluster, "commit-limit");
    /* All the memory outside the pools, and a limit that does not move with them. */
    uint64_t enough = MAX(size_sub(memory_at(search, "total_bytes"), pools), committed + 2 * keep);
    if (limit && pools && (holds_back || left < keep))
        search_report(
            search, SEVERITY_WARNING,
            PATH("with vm.overcommit_memory = 2 the kernel lets programs have %s, not counting huge "
                 "pages, and "
                 "only %s of that is left; %s",
                 SIZE(limit), SIZE(left),
                 holds_back ? "the pool cannot grow" : "queries will fail with \"out of memory\""),
            PATH("Run `sysctl -w vm.overcommit_kbytes=%" PRIu64 "` and " APPLY
                 ", and put that setting in /etc/sysctl.d in place of vm.overcommit_ratio.",
                 enough / 1024));
}

void find_over_limit(Search *search, const json_t *status)
{
    uint64_t bytes = all_pools_bytes(search, "total"), limit = memory_at(search, "max_memory_bytes");

    (void)status;
    if (bytes <= limit)
        return;
    search_report(search, SEVERITY_WARNING,
                  PATH("huge pages take %s of the host's %s, but max_memory allows %s", SIZE(bytes),
                       SIZE(memory_at(search, "total_bytes")), SIZE(limit)),
                  PATH("%s `max_memory = %" PRIu64 "MB` under [pool] in %s and run " APPLY ".",
                       bytes - all_pools_bytes(search, "idle") <= limit
                           ? "To give the unused ones back, set `adopt = yes`; to keep them,"
                           : "Lower shared_buffers and restart what uses them, or set",
                       pages_for(bytes, MiB(1)), search->config_file));
}

void find_bad_config(Search *search, const json_t *status)
{
    json_t *warning;
    size_t index;

    /* The one fault that only the clusters reveal. */
    json_array_foreach(json_object_get(status, "warnings"), index, warning)
        if (strstr(json_string_value(warning), ": keys before any section "))
            search_report_reason(search, SEVERITY_WARNING, "", json_string_value(warning));
    if (*json_string_at(status, "config_error"))
        search_report(search, SEVERITY_WARNING,
                      PATH("%s: %s",
                           json_true_at(status, "daemon") ? "the daemon runs on its last good config"
                                                          : "hugekeep's config is broken",
                           json_string_at(status, "config_error")),
                      "Correct that, then run " APPLY ".");
}

void find_daemon_silent(Search *search, const json_t *status)
{
    if (*json_string_at(status, "daemon_error"))
        search_report(
            search, SEVERITY_WARNING, json_string_at(status, "daemon_error"),
            "Read its log (`journalctl -u hugekeep`) and restart it, which leaves the pool and the servers "
            "alone.");
}

void find_switched_off(Search *search, const json_t *status)
{
    (void)status;
    if (kernel_says_off(kernel_real()))
        search_report(search, SEVERITY_WARNING,
                      "hugekeep=off is on the kernel command line, so hugekeep does nothing",
                      "Take `hugekeep=` off the kernel command line, and reboot.");
}
