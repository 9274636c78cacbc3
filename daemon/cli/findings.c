/* The table of findings. */
#include <ctype.h>

#include "cli/search.h"

const char *const SEVERITY_NAMES[] = { "ok", "warning", "critical", "unknown" };

/* The status's strings are in JSON's form already. */
static json_t *sentence(const char *subject, const char *text)
{
    AUTO_FREE char *joined = text_format("%s%s%s", subject, *subject ? ": " : "", text);
    return json_text(text_from_utf8(joined));
}

void search_report(Search *search, Severity severity, const char *message, const char *remedy)
{
    json_array_append_new(search->found[severity],
                          json_pack("{ss ss so so so}", "id", search->id, "severity",
                                    SEVERITY_NAMES[severity], "cluster", sentence("", search->cluster),
                                    "message", sentence(search->cluster, message), "remedy",
                                    sentence("", remedy)));
}

void search_report_reason(Search *search, Severity severity, const char *lead, const char *reason)
{
    const char *end = strstr(reason, ". ") ? strstr(reason, ". ") : strrchr(reason, ';');
    Path remedy = path_format("%s", end && end[1] ? end + 2 : "mend that");

    remedy.text[0] = (char)toupper((unsigned char)remedy.text[0]);
    search_report(
        search, severity, PATH("%s%.*s", lead, end ? (int)(end - reason) : (int)strlen(reason), reason),
        PATH("%s%s%s", remedy.text, text_ends_with(remedy.text, ".") ? "" : ".",
             strstr(remedy.text, "apply") || strstr(remedy.text, "boot") ? "" : " Then run " APPLY "."));
}

const json_t *search_pool(const Search *search, uint64_t page_bytes)
{
    json_t *pool;
    size_t index;

    json_array_foreach(json_object_get(search->status, "pools"), index, pool)
        if (page_bytes ? json_count_at(pool, "page_bytes") == page_bytes : json_true_at(pool, "default"))
            return pool;
    return NULL;
}

/* Causes come before what follows from them. */
static const struct {
    const char *id;
    const char *each_of; /* an array in the status; NULL to look at the status itself */
    Finder *look;
} FINDINGS[] = {
    { "switched-off", NULL, find_switched_off },
    { "bad-config", NULL, find_bad_config },
    { "daemon-silent", NULL, find_daemon_silent },
    { "conflicting-setting", NULL, find_conflicting_setting },
    { "backing-off", NULL, find_backing_off },
    { "surplus-in-use", "clusters", find_surplus_in_use },
    { "cgroup-limit", "clusters", find_cgroup_limit },
    { "cgroup-limit", "containers", find_container_limit },
    { "numa-short", "clusters", find_numa_short },
    { "commit-limit", NULL, find_commit_limit },
    { "over-limit", NULL, find_over_limit },
    { "unsized", "clusters", find_unsized },
    { "stale-size", "clusters", find_stale_size },
    { "estimated", "clusters", find_estimated },
    { "next-start-short", "clusters", find_next_start_short },
    { "reserve-short", "reserves", find_reserve_short },
    { "fell-back", "clusters", find_fell_back },
    { "idle-pages", "pools", find_idle_pages },
    { "rounding-waste", "clusters", find_rounding_waste },
    { "thp-mode", NULL, find_thp_mode },
    { "shm-group", NULL, find_shm_group },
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
