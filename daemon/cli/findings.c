#include "cli/findings.h"

#include <ctype.h>

#include "kernel/presets.h"
#include "postgres/json.h"

#define APPLY "`hugekeep apply` as root"
#define WASTE_BYTES_MIN MiB(128)
#define WASTE_PERCENT_MIN 5

const char *const SEVERITY_NAMES[] = { "ok", "warning", "critical", "unknown" };

typedef struct {
    const json_t *status;
    const char *config_file;
    const char *id, *cluster; /* what is being looked for, and where */
    json_t *found[SEVERITY_UNKNOWN + 1];
} Search;

/* The status's strings are in JSON's form already. */
static json_t *sentence(const char *subject, const char *text)
{
    AUTO_FREE char *joined = text_format("%s%s%s", subject, *subject ? ": " : "", text);
    return json_text(text_from_utf8(joined));
}

static void report(Search *search, Severity severity, const char *message, const char *remedy)
{
    json_array_append_new(search->found[severity],
                          json_pack("{ss ss so so so}", "id", search->id, "severity",
                                    SEVERITY_NAMES[severity], "cluster", sentence("", search->cluster),
                                    "message", sentence(search->cluster, message), "remedy",
                                    sentence("", remedy)));
}

static bool is(const json_t *object, const char *key, const char *text)
{
    return text_equal(json_string_at(object, key), text);
}

static bool is_false(const json_t *object, const char *key)
{
    return json_is_false(json_object_get(object, key));
}

static uint64_t bytes_at(const json_t *object, const char *pages_key)
{
    return size_mul(json_count_at(object, pages_key), json_count_at(object, "page_bytes"));
}

static uint64_t all_pools_bytes(const Search *search, const char *pages_key)
{
    uint64_t bytes = 0;
    json_t *pool;
    size_t index;

    json_array_foreach(json_object_get(search->status, "pools"), index, pool)
        bytes = size_add(bytes, bytes_at(pool, pages_key));
    return bytes;
}

/* 0 is the default size. */
static const json_t *pool_of(const Search *search, uint64_t page_bytes)
{
    json_t *pool;
    size_t index;

    json_array_foreach(json_object_get(search->status, "pools"), index, pool)
        if (page_bytes ? json_count_at(pool, "page_bytes") == page_bytes : json_true_at(pool, "default"))
            return pool;
    return NULL;
}

static uint64_t memory_at(const Search *search, const char *key)
{
    return json_count_at(json_object_get(search->status, "memory"), key);
}

/* What becomes of a server that finds too few pages. */
static Severity severity_without_pages(const json_t *cluster)
{
    return is(cluster, "huge_pages", "on") ? SEVERITY_CRITICAL : SEVERITY_WARNING;
}

static const char *fate_without_pages(const json_t *cluster)
{
    return is(cluster, "huge_pages", "on") ? "will fail, since it has huge_pages = on"
                                           : "will be on small pages";
}

static bool is_short_for(const json_t *cluster, const char *reason_id)
{
    return json_true_at(cluster, "wants_pages") && is_false(cluster, "next_start_fits") &&
           is(cluster, "reason_id", reason_id);
}

/* A reason ends with its remedy: a sentence, or else a clause. */
static void report_reason(Search *search, Severity severity, const char *lead, const char *reason)
{
    const char *end = strstr(reason, ". ") ? strstr(reason, ". ") : strrchr(reason, ';');
    Path remedy = path_format("%s", end && end[1] ? end + 2 : "mend that");

    remedy.text[0] = (char)toupper((unsigned char)remedy.text[0]);
    report(search, severity, PATH("%s%.*s", lead, end ? (int)(end - reason) : (int)strlen(reason), reason),
           PATH("%s%s%s", remedy.text, text_ends_with(remedy.text, ".") ? "" : ".",
                strstr(remedy.text, "apply") || strstr(remedy.text, "boot") ? "" : " Then run " APPLY "."));
}

static void fell_back(Search *search, const json_t *cluster)
{
    if (json_true_at(cluster, "wants_pages") && is_false(cluster, "on_huge_pages"))
        report(search, SEVERITY_WARNING,
               "runs on small pages, which is slower and costs memory for each connection; PostgreSQL takes "
               "huge pages only when it starts",
               json_true_at(cluster, "next_start_fits")
                   ? "Restart the cluster when it suits you; its pages are ready."
                   : "Mend what keeps its next start from fitting, then restart the cluster.");
}

static void next_start_short(Search *search, const json_t *cluster)
{
    bool has_no_pool = is(cluster, "reason_id", "no-page-size") || is(cluster, "reason_id", "no-hugetlb");
    bool has_own_finding = is_short_for(cluster, "cgroup-limit") || is_short_for(cluster, "numa-short");

    if (is_false(cluster, "next_start_fits") && !has_own_finding &&
        (json_true_at(cluster, "wants_pages") || has_no_pool))
        report_reason(search, severity_without_pages(cluster),
                      PATH("its next start %s: %s", fate_without_pages(cluster),
                           has_no_pool                         ? ""
                           : is(cluster, "sizing", "estimate") ? "by an estimate it "
                                                               : "it "),
                      json_string_at(cluster, "reason"));
}

static void reserve_short(Search *search, const json_t *reserve)
{
    Path lead = path_format("[reserve %s]: ", json_string_at(reserve, "name"));
    uint64_t pages = json_count_at(reserve, "pages"),
             total = json_count_at(pool_of(search, json_count_at(reserve, "page_bytes")), "total");

    if (!json_true_at(reserve, "granted"))
        report_reason(search, SEVERITY_WARNING, lead.text, json_string_at(reserve, "reason"));
    else if (pages > total)
        report(search, SEVERITY_WARNING,
               PATH("%sneeds %" PRIu64 " pages, but the pool has %" PRIu64, lead.text, pages, total),
               "Run " APPLY ".");
}

static void surplus_in_use(Search *search, const json_t *cluster)
{
    uint64_t mapped_page_bytes = json_count_at(cluster, "mapped_page_bytes");
    const json_t *pool =
        pool_of(search, mapped_page_bytes ? mapped_page_bytes : json_count_at(cluster, "page_bytes"));

    if (json_true_at(cluster, "on_huge_pages") && json_count_at(pool, "surplus"))
        report(
            search, severity_without_pages(cluster),
            PATH("the pool is set %s lower than what is in use, and the kernel takes those pages away once "
                 "they are free; if one backend crashes, the server's automatic restart %s",
                 SIZE(bytes_at(pool, "surplus")), fate_without_pages(cluster)),
            "Run " APPLY " now, before any restart; it does not disturb the server.");
}

static void idle_pages(Search *search, const json_t *pool)
{
    uint64_t idle = json_count_at(pool, "idle");

    if (!idle)
        return;
    report(
        search, SEVERITY_WARNING,
        PATH("%s of memory is set aside as %" PRIu64 " huge pages of %s that nothing uses or is planned to",
             SIZE(bytes_at(pool, "idle")), idle, SIZE(json_count_at(pool, "page_bytes"))),
        json_count_at(pool, "inherited") <= size_sub(json_count_at(pool, "total"), idle)
            ? "Run " APPLY " to give it back."
            : PATH("hugekeep did not add them. To give them back, set `adopt = yes` under [pool] in %s and "
                   "run " APPLY ". If something else needs them, give it a [reserve NAME] section there.",
                   search->config_file));
}

static void rounding_waste(Search *search, const json_t *cluster)
{
    uint64_t taken = bytes_at(cluster, "pages"), smaller = 0;
    json_t *pool;
    size_t index;

    json_array_foreach(json_object_get(search->status, "pools"), index, pool) {
        if (json_count_at(pool, "page_bytes") >= json_count_at(cluster, "page_bytes"))
            break;
        smaller = json_count_at(pool, "page_bytes");
        if (json_true_at(pool, "default"))
            break;
    }
    uint64_t needed = size_sub(taken, json_count_at(cluster, "rounding_bytes"));
    uint64_t gain = size_sub(taken, pages_for(needed, smaller) * smaller);
    if (json_true_at(cluster, "wants_pages") && smaller && gain >= WASTE_BYTES_MIN &&
        gain >= taken / 100 * WASTE_PERCENT_MIN)
        report(search, SEVERITY_WARNING,
               PATH("needs %s, which whole pages of %s round up to %s; pages of %s would give %s back",
                    SIZE(needed), SIZE(json_count_at(cluster, "page_bytes")), SIZE(taken), SIZE(smaller),
                    SIZE(gain)),
               PATH("Set `huge_page_size = %s` in its postgresql.conf, stop the cluster, run " APPLY
                    ", and start it. Or raise shared_buffers to fill its last page.",
                    SIZE(smaller)));
}

static void cgroup_limit(Search *search, const json_t *cluster)
{
    const json_t *cgroup = json_object_get(cluster, "cgroup");
    uint64_t limit = json_count_at(cgroup, "limit_bytes");
    uint64_t mapped = json_count_at(cluster, "mapped_pages") * json_count_at(cluster, "mapped_page_bytes");
    uint64_t needed = MAX(mapped, bytes_at(cluster, "pages"));
    uint64_t others = size_sub(json_count_at(cgroup, "used_bytes"), mapped);
    bool is_clean = json_true_at(cgroup, "fails_cleanly");
    bool is_over = mapped && !is_clean && mapped + others > limit;

    if (json_is_object(cgroup) && (is_over || is_short_for(cluster, "cgroup-limit")))
        report(search, is_clean ? severity_without_pages(cluster) : SEVERITY_CRITICAL,
               PATH("needs %s of huge pages, but its control group leaves it %s, so %s%s", SIZE(needed),
                    SIZE(size_sub(limit, others)), is_over ? "" : "its next start ",
                    is_over    ? "a backend will die of SIGBUS as shared_buffers fills"
                    : is_clean ? fate_without_pages(cluster)
                               : "can die of SIGBUS"),
               PATH("Write %" PRIu64 " to %s, and raise the limit in what made the group (a container's or "
                    "pod's hugepages limit). Or set `huge_pages = off` and restart the cluster.",
                    needed + others, json_string_at(cgroup, "file")));
}

/* It will map whatever the pool has free, and learn of the limit only when it touches the pages. */
static void container_limit(Search *search, const json_t *container)
{
    const json_t *cgroup = json_object_get(container, "cgroup");
    uint64_t limit = json_count_at(cgroup, "limit_bytes");

    if (is_false(cgroup, "fails_cleanly") && is_false(container, "on_huge_pages") &&
        limit < bytes_at(pool_of(search, 0), "available"))
        report(
            search, SEVERITY_WARNING,
            PATH("the PostgreSQL in a container (process %" PRIu64 ") may use only %s of huge pages, but "
                 "sees more that are free; unless it has huge_pages = off, its next start can die of SIGBUS",
                 json_count_at(container, "pid"), SIZE(limit)),
            PATH("Raise the container's hugepages limit (%s). Or write the same limit to the rsvd file "
                 "beside that one, so that the server falls back to small pages.",
                 json_string_at(cgroup, "file")));
}

static void numa_short(Search *search, const json_t *cluster)
{
    char nodes[4 * NODES_MAX] = "";
    json_t *node;
    size_t index;

    if (!is_short_for(cluster, "numa-short"))
        return;
    json_array_foreach(json_object_get(cluster, "nodes"), index, node)
        SET(nodes, PATH("%s%s%lld", nodes, index ? "," : "", json_integer_value(node)));
    report(
        search, severity_without_pages(cluster),
        PATH("may use only the memory of NUMA node %s, and too few of the pool's pages are there for the "
             "%" PRIu64 " that it needs; its next start %s",
             nodes, json_count_at(cluster, "pages"), fate_without_pages(cluster)),
        PATH("Let it use all nodes (AllowedMemoryNodes=, NUMAMask= or numactl in its unit) and restart it. "
             "Or move the pages: set `nodes = %s` under [pool] in %s, stop the cluster, run `hugekeep "
             "release --cluster` with its name and " APPLY ", and start it.",
             nodes, search->config_file));
}

static void thp_mode(Search *search, const json_t *status)
{
    const char *now = json_string_at(status, "thp"), *wanted = json_string_at(status, "thp_wanted");

    if (*wanted && !text_equal(now, wanted))
        report(search, SEVERITY_WARNING,
               PATH("transparent huge pages are set to %s, but hugekeep is configured for %s", now, wanted),
               PATH("Run " APPLY ". To stay with %s, set `thp = %s` under [kernel] in %s first.", now, now,
                    search->config_file));
}

static void shm_group(Search *search, const json_t *status)
{
    uint64_t now = json_count_at(status, "shm_group"), wanted = json_count_at(status, "shm_group_wanted");

    if (*json_string_at(status, "shm_group_missing"))
        report(search, SEVERITY_WARNING,
               PATH("shm_group is \"%s\", but there is no such group",
                    json_string_at(status, "shm_group_missing")),
               PATH("Create the group, or set `shm_group = auto` under [kernel] in %s. Then run " APPLY ".",
                    search->config_file));
    else if (json_is_integer(json_object_get(status, "shm_group_wanted")) && now != wanted)
        report(search, SEVERITY_WARNING,
               PATH("vm.hugetlb_shm_group, the group that may have System V segments on huge pages, is "
                    "%" PRIu64 ", but hugekeep is configured for %" PRIu64,
                    now, wanted),
               PATH("Run " APPLY ". To leave it alone, set `shm_group = keep` under [kernel] in %s first.",
                    search->config_file));
}

/* What hugekeep would write in the preset's place; "" if that is the same, or nothing. */
static Path disagreement(const Search *search, const Preset *preset)
{
    const json_t *pool = pool_of(search, preset->page_bytes);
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

static void conflicting_setting(Search *search, const json_t *status)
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
        report(search, SEVERITY_WARNING,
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

static void backing_off(Search *search, const json_t *status)
{
    if (json_true_at(status, "backing_off"))
        report(
            search, SEVERITY_WARNING,
            "something else keeps changing the pool or the settings, so the daemon has stopped repairing "
            "them",
            "Stop it: look for nr_hugepages and transparent_hugepage in cron jobs, units and configuration "
            "management. Then run " APPLY ".");
}

static void commit_limit(Search *search, const json_t *status)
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
        report(search, SEVERITY_WARNING,
               PATH("with vm.overcommit_memory = 2 the kernel lets programs have %s, not counting huge "
                    "pages, and "
                    "only %s of that is left; %s",
                    SIZE(limit), SIZE(left),
                    holds_back ? "the pool cannot grow" : "queries will fail with \"out of memory\""),
               PATH("Run `sysctl -w vm.overcommit_kbytes=%" PRIu64 "` and " APPLY
                    ", and put that setting in /etc/sysctl.d in place of vm.overcommit_ratio.",
                    enough / 1024));
}

static void over_limit(Search *search, const json_t *status)
{
    uint64_t bytes = all_pools_bytes(search, "total"), limit = memory_at(search, "max_memory_bytes");

    (void)status;
    if (bytes <= limit)
        return;
    report(search, SEVERITY_WARNING,
           PATH("huge pages take %s of the host's %s, but max_memory allows %s", SIZE(bytes),
                SIZE(memory_at(search, "total_bytes")), SIZE(limit)),
           PATH("%s `max_memory = %" PRIu64 "MB` under [pool] in %s and run " APPLY ".",
                bytes - all_pools_bytes(search, "idle") <= limit
                    ? "To give the unused ones back, set `adopt = yes`; to keep them,"
                    : "Lower shared_buffers and restart what uses them, or set",
                pages_for(bytes, MiB(1)), search->config_file));
}

/* Without the daemon, a monitoring user cannot look into a data directory. That is no fault of the host's. */
static bool is_hidden(const Search *search, const json_t *cluster)
{
    return is(cluster, "sizing_problem_id", "unreadable") && !json_true_at(search->status, "daemon") &&
           geteuid() != 0;
}

static void report_sizing(Search *search, const json_t *cluster, const char *lead)
{
    static const char *const remedies[][2] = {
        { "no-binary",
          "Install its PostgreSQL, or name the server with `postgres =` in its [cluster] section" },
        { "config-error", "Correct that setting, since PostgreSQL will not start with it" },
        { "probe-failed", "Mend what the server complains of, since a real start may fail too" },
        { "unreadable",
          "Let the cluster's owner read it, or name the right `user =` in its [cluster] section" },
        { "missing", "Mount or restore its data directory" },
    };

    FOR_EACH(remedy, remedies, ARRAY_SIZE(remedies))
        if (is(cluster, "sizing_problem_id", (*remedy)[0]) && !is_hidden(search, cluster))
            report(search, SEVERITY_WARNING, PATH("%s: %s", lead, json_string_at(cluster, "sizing_problem")),
                   PATH("%s. Then run " APPLY ".", (*remedy)[1]));
}

static void estimated(Search *search, const json_t *cluster)
{
    if (json_true_at(cluster, "wants_pages") && is(cluster, "sizing", "estimate"))
        report_sizing(search, cluster, "its size is an estimate");
}

static void stale_size(Search *search, const json_t *cluster)
{
    if (json_true_at(cluster, "wants_pages") && is(cluster, "sizing", "last"))
        report_sizing(search, cluster, "its size is the last one known");
}

static void unsized(Search *search, const json_t *cluster)
{
    if (is(cluster, "reason_id", "no-such-cluster"))
        report_reason(search, SEVERITY_WARNING, "", json_string_at(cluster, "reason"));
    if (!is(cluster, "sizing", "") || !is(cluster, "reason_id", json_string_at(cluster, "sizing_problem_id")))
        return;
    if (is_hidden(search, cluster))
        report(search, SEVERITY_UNKNOWN, "this user cannot read its files, and no size is on record",
               "Start the daemon, or run " APPLY " once.");
    report_sizing(search, cluster, "its size is not known, so it gets no pages");
}

static void bad_config(Search *search, const json_t *status)
{
    if (*json_string_at(status, "config_error"))
        report(search, SEVERITY_WARNING,
               PATH("%s: %s",
                    json_true_at(status, "daemon") ? "the daemon runs on its last good config"
                                                   : "hugekeep's config is broken",
                    json_string_at(status, "config_error")),
               "Correct that, then run " APPLY ".");
}

static void daemon_silent(Search *search, const json_t *status)
{
    if (*json_string_at(status, "daemon_error"))
        report(
            search, SEVERITY_WARNING, json_string_at(status, "daemon_error"),
            "Read its log (`journalctl -u hugekeep`) and restart it, which leaves the pool and the servers "
            "alone.");
}

static void switched_off(Search *search, const json_t *status)
{
    (void)status;
    if (kernel_says_off(kernel_real()))
        report(search, SEVERITY_WARNING,
               "hugekeep=off is on the kernel command line, so hugekeep does nothing",
               "Take `hugekeep=` off the kernel command line, and reboot.");
}

/* Causes come before what follows from them. */
static const struct {
    const char *id;
    const char *each_of; /* an array in the status; NULL to look at the status itself */
    void (*look)(Search *search, const json_t *subject);
} FINDINGS[] = {
    { "switched-off", NULL, switched_off },
    { "bad-config", NULL, bad_config },
    { "daemon-silent", NULL, daemon_silent },
    { "conflicting-setting", NULL, conflicting_setting },
    { "backing-off", NULL, backing_off },
    { "surplus-in-use", "clusters", surplus_in_use },
    { "cgroup-limit", "clusters", cgroup_limit },
    { "cgroup-limit", "containers", container_limit },
    { "numa-short", "clusters", numa_short },
    { "commit-limit", NULL, commit_limit },
    { "over-limit", NULL, over_limit },
    { "unsized", "clusters", unsized },
    { "stale-size", "clusters", stale_size },
    { "estimated", "clusters", estimated },
    { "next-start-short", "clusters", next_start_short },
    { "reserve-short", "reserves", reserve_short },
    { "fell-back", "clusters", fell_back },
    { "idle-pages", "pools", idle_pages },
    { "rounding-waste", "clusters", rounding_waste },
    { "thp-mode", NULL, thp_mode },
    { "shm-group", NULL, shm_group },
};

json_t *findings_of(const Options *options, const json_t *status, Severity *ret_worst)
{
    static const Severity order[] = { SEVERITY_CRITICAL, SEVERITY_WARNING, SEVERITY_UNKNOWN };
    Search search = { .status = status,
                      .config_file =
                          options->config_file ? options->config_file : "/etc/hugekeep/hugekeep.conf" };
    json_t *findings = json_array(), *subject;
    size_t index;

    FOR_EACH(severity, order, ARRAY_SIZE(order))
        search.found[*severity] = json_array();
    FOR_EACH(finding, FINDINGS, ARRAY_SIZE(FINDINGS)) {
        search.id = finding->id;
        search.cluster = "";
        if (!finding->each_of) {
            finding->look(&search, status);
            continue;
        }
        json_array_foreach(json_object_get(status, finding->each_of), index, subject) {
            search.cluster = text_equal(finding->each_of, "clusters") ? json_string_at(subject, "name") : "";
            finding->look(&search, subject);
        }
    }
    *ret_worst = SEVERITY_OK;
    FOR_EACH(severity, order, ARRAY_SIZE(order)) {
        if (!json_array_size(findings) && json_array_size(search.found[*severity]))
            *ret_worst = *severity;
        json_array_extend(findings, search.found[*severity]);
        json_decref(search.found[*severity]);
    }
    return findings;
}
