/* What the findings share. Private to findings*.c. */
#pragma once

#include "base/file.h"
#include "cli/findings.h"
#include "postgres/json.h"

#define APPLY "`hugekeep apply` as root"

typedef struct {
    const json_t *status;
    const char *config_file;
    const char *id, *cluster; /* what is being looked for, and where */
    json_t *found[SEVERITY_UNKNOWN + 1];
} Search;

void search_report(Search *search, Severity severity, const char *message, const char *remedy);

/* A reason of the keeper's ends with its remedy: a sentence, or else a clause. */
void search_report_reason(Search *search, Severity severity, const char *lead, const char *reason);

/* 0 is the default size. */
const json_t *search_pool(const Search *search, uint64_t page_bytes);

static inline bool is(const json_t *object, const char *key, const char *text)
{
    return text_equal(json_string_at(object, key), text);
}

static inline bool is_false(const json_t *object, const char *key)
{
    return json_is_false(json_object_get(object, key));
}

static inline uint64_t bytes_at(const json_t *object, const char *pages_key)
{
    return size_mul(json_count_at(object, pages_key), json_count_at(object, "page_bytes"));
}

static inline bool is_short_for(const json_t *cluster, const char *reason_id)
{
    return json_true_at(cluster, "wants_pages") && is_false(cluster, "next_start_fits") &&
           is(cluster, "reason_id", reason_id);
}

typedef void Finder(Search *search, const json_t *subject);

/* findings_cluster.c */
Finder find_surplus_in_use, find_cgroup_limit, find_numa_short, find_unsized, find_stale_size, find_estimated,
    find_next_start_short, find_fell_back, find_rounding_waste;

/* findings_host.c */
Finder find_switched_off, find_bad_config, find_daemon_silent, find_conflicting_setting, find_backing_off,
    find_container_limit, find_commit_limit, find_over_limit, find_reserve_short, find_idle_pages,
    find_thp_mode, find_shm_group;
