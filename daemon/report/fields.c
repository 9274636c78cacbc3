/* The one table of a Report's fields. A row gives a member its key, its way back from JSON and its line in
 * the Varlink description. Keys and type names are released, and never change. */
#include "report/fields.h"
#include "report/shape.h"

#define POOLS VIEW_POOLS
#define STATUS VIEW_STATUS
#define PLAN VIEW_PLAN
#define ALL (POOLS | STATUS | PLAN)

/* clang-format off */
#define KIND_OF(value) _Generic((value),                                             \
    uint64_t: KIND_NUMBER, Count: KIND_COUNT, bool: KIND_BOOL, Truth: KIND_TRUTH,    \
    char *: KIND_TEXT, Reason: KIND_REASON, Words: KIND_WORDS, NodesReport: KIND_NODES)
/* clang-format on */

/* The rows of each struct are about the type that IN names. */
#define PLACE(member) offsetof(IN, member), sizeof(((IN *)0)->member)
#define RENAMED(key, member) key, PLACE(member), .kind = KIND_OF(((IN *)0)->member)
#define MEMBER(member) RENAMED(#member, member)
#define CHOICE(key, member, of) key, PLACE(member), .kind = KIND_CHOICE, .names = (of)
#define NESTED(member, how, of) #member, PLACE(member), .kind = (how), .shape = &(of)
#define ROWS(rows) .bytes = sizeof(IN), .fields = (rows), .count = ARRAY_SIZE(rows)

/* `reason` comes before `reason_cause`, which replaces it on the way back unless the daemon is too old to
 * send one. */
/* clang-format off */
#define REASON_ROWS                                      \
    { ALL, CHOICE("reason_id", reason.id, REASON_IDS) }, \
    { ALL, MEMBER(reason) },                             \
    { ALL, RENAMED("reason_cause", reason.cause) },      \
    { ALL, RENAMED("reason_remedy", reason.remedy) }
/* clang-format on */

static const char *const SIZINGS[] = {
    [SIZING_EXACT] = "exact", [SIZING_ESTIMATE] = "estimate", [SIZING_LAST] = "last", NULL
};
static const char *const MODES[] = { [MODE_OFF] = "off", [MODE_TRY] = "try", [MODE_ON] = "on", NULL };

const char *const BACKING_NAMES[] = {
    [BACKING_POOL] = "pool", [BACKING_MIXED] = "mixed", [BACKING_THP] = "thp", [BACKING_SMALL] = "small", NULL
};

const char *const NEXT_START_NAMES[] = { [NEXT_START_POOL] = "pool",
                                         [NEXT_START_ON_DEMAND] = "on-demand",
                                         [NEXT_START_NO_POOL] = "no-pool",
                                         [NEXT_START_FAILS] = "fails",
                                         NULL };

static const char *const HOLDER_KINDS[] = { [HOLDER_MAPPING] = "mapping",
                                            [HOLDER_SYSV] = "sysv",
                                            [HOLDER_FILE] = "file",
                                            [HOLDER_UNKNOWN] = "unknown",
                                            NULL };

const char *sizing_name(Sizing sizing)
{
    return SIZINGS[sizing];
}

/* One row a line. */
/* clang-format off */

#define IN NodeReport
static const Field NODE_FIELDS[] = {
    { ALL, MEMBER(node) },
    { POOLS | STATUS, MEMBER(total) },
    { POOLS | STATUS, MEMBER(free) },
    { POOLS | STATUS, MEMBER(surplus) },
    { PLAN, MEMBER(current) },
    { PLAN, MEMBER(target) },
};
static const Shape NODE = { "PoolNode", "NodePlan", ROWS(NODE_FIELDS) };
#undef IN

#define IN Holder
static const Field HOLDER_FIELDS[] = {
    { ALL, CHOICE("kind", kind, HOLDER_KINDS) },
    { ALL, MEMBER(pages) },
    { ALL, MEMBER(pid) },
    { ALL, MEMBER(user) },
    { ALL, MEMBER(command) },
    { ALL, MEMBER(unit) },
    { ALL, MEMBER(place) },
    { ALL, MEMBER(cluster) },
};
static const Shape HOLDER = { ROWS(HOLDER_FIELDS) };
#undef IN

#define IN PoolReport
static const Field POOL_FIELDS[] = {
    { ALL, MEMBER(page_bytes) },
    { POOLS | STATUS, MEMBER(total) },
    { POOLS | STATUS, MEMBER(free) },
    { POOLS | STATUS, MEMBER(reserved) },
    { POOLS | STATUS, MEMBER(surplus) },
    { POOLS | STATUS, MEMBER(available) },
    { POOLS | STATUS, MEMBER(overcommit) },
    { ALL, RENAMED("default", is_default) },
    { PLAN, MEMBER(current) },
    { PLAN, MEMBER(target) },
    { PLAN, MEMBER(granted) },
    { PLAN, MEMBER(others), .never_null = true },
    { PLAN, MEMBER(inherited), .never_null = true },
    { ALL, NESTED(nodes, KIND_LIST, NODE) },
    { STATUS, MEMBER(others) },
    { STATUS, MEMBER(inherited) },
    { STATUS, MEMBER(idle) },
    { STATUS, MEMBER(needed) },
    { STATUS, MEMBER(on_demand) },
    { STATUS, MEMBER(returning) },
    { STATUS, MEMBER(uneven) },
    { VIEW_HOLDERS, NESTED(holders, KIND_LIST, HOLDER) },
};
static const Shape POOL = { "Pool", "PoolPlan", ROWS(POOL_FIELDS),
    .comment = "total includes surplus, free includes reserved, and available is free minus reserved." };
#undef IN

#define IN CgroupReport
static const Field CGROUP_FIELDS[] = {
    { ALL, MEMBER(file), .never_null = true },
    { ALL, MEMBER(limit_bytes) },
    { ALL, MEMBER(used_bytes) },
    { ALL, MEMBER(fails_cleanly) },
    { ALL, MEMBER(is_memory) },
    { ALL, MEMBER(other_bytes) },
};
static const Shape CGROUP = { "CgroupLimit", ROWS(CGROUP_FIELDS) };
#undef IN

#define IN ContainerReport
static const Field CONTAINER_FIELDS[] = {
    { ALL, MEMBER(pid) },
    { ALL, MEMBER(on_huge_pages) },
    { ALL, MEMBER(mapped_bytes) },
    { ALL, NESTED(cgroup, KIND_OBJECT_IF_KNOWN, CGROUP) },
};
static const Shape CONTAINER = { "Container", ROWS(CONTAINER_FIELDS) };
#undef IN

#define IN Unit
static const Field UNIT_FIELDS[] = {
    { ALL, MEMBER(name), .never_null = true },
    { ALL, MEMBER(cluster) },
    { ALL, MEMBER(asks) },
    { ALL, CHOICE("problem_id", problem.id, REASON_IDS) },
    { ALL, RENAMED("problem", problem.cause) },
    { ALL, RENAMED("problem_remedy", problem.remedy) },
};
static const Shape UNIT = { "Unit", ROWS(UNIT_FIELDS),
    .comment = "An enabled unit that starts a server. With asks, it asks for its pages before each start." };
#undef IN

#define IN FellBackReport
static const Field FELL_BACK_FIELDS[] = {
    { ALL, MEMBER(time) },
    { ALL, MEMBER(pages) },
    { ALL, MEMBER(available) },
    { ALL, CHOICE("reason_id", reason.id, REASON_IDS) },
    { ALL, MEMBER(reason) },
};
static const Shape FELL_BACK = { "FellBack", ROWS(FELL_BACK_FIELDS),
    .comment = "A start that missed the pool: when, what it needed, and what the pool had then." };
#undef IN

#define IN ClusterReport
static const Field CLUSTER_FIELDS[] = {
    { ALL, MEMBER(name), .never_null = true },
    { ALL, MEMBER(data_directory) },
    { ALL, MEMBER(version) },
    { ALL, MEMBER(running) },
    { ALL, CHOICE("huge_pages", huge_pages, MODES) },
    { ALL, MEMBER(huge_page_size_bytes) },
    { ALL, MEMBER(shared_buffers_bytes) },
    { ALL, MEMBER(shared_buffers_source) },
    { ALL, MEMBER(max_connections) },
    { ALL, MEMBER(extension_bytes) },
    { PLAN, MEMBER(largest_rest) },
    { ALL, MEMBER(segment_bytes) },
    { ALL, MEMBER(extension_overhead_bytes) },
    { ALL, CHOICE("sizing", sizing, SIZINGS) },
    { ALL, CHOICE("sizing_problem_id", sizing_problem.id, REASON_IDS) },
    { ALL, RENAMED("sizing_problem", sizing_problem.cause) },
    { ALL, RENAMED("sizing_remedy", sizing_problem.remedy) },
    { ALL, MEMBER(sizing_warning) },
    { ALL, MEMBER(page_bytes) },
    { ALL, MEMBER(pages) },
    { ALL, MEMBER(rounding_bytes) },
    { ALL, MEMBER(managed) },
    REASON_ROWS,
    { ALL, CHOICE("next_start", next_start, NEXT_START_NAMES) },
    { ALL, MEMBER(next_start_fails) },
    { ALL, MEMBER(has_passing_options) },
    { PLAN, MEMBER(what_if) },
    { PLAN, RENAMED("granted", fits_after_apply) },
    { STATUS, MEMBER(pid) },
    { STATUS, MEMBER(on_huge_pages) },
    { STATUS, CHOICE("backing", backing, BACKING_NAMES) },
    { STATUS, NESTED(fell_back, KIND_OBJECT_IF_KNOWN, FELL_BACK) },
    { STATUS, MEMBER(restart_command) },
    { STATUS, MEMBER(restart_asks) },
    { STATUS, MEMBER(processes) },
    { STATUS, MEMBER(page_table_bytes) },
    { STATUS, MEMBER(can_convert) },
    { STATUS, MEMBER(mapped_page_bytes) },
    { STATUS, MEMBER(mapped_pages) },
    { STATUS, MEMBER(wants_pages) },
    { STATUS, MEMBER(due) },
    { STATUS, MEMBER(next_start_fits) },
    { STATUS, MEMBER(lacking_pages) },
    { STATUS, MEMBER(next_start_on_demand) },
    { STATUS, MEMBER(fits_after_apply) },
    { STATUS, MEMBER(nodes) },
    { STATUS, NESTED(cgroup, KIND_OBJECT_IF_KNOWN, CGROUP) },
    { STATUS, MEMBER(text_bytes) },
    { STATUS, MEMBER(text_huge_bytes) },
};
static const Shape CLUSTER = { "ClusterStatus", "ClusterPlan", ROWS(CLUSTER_FIELDS) };
#undef IN

#define IN ReserveReport
static const Field RESERVE_FIELDS[] = {
    { ALL, MEMBER(name), .never_null = true },
    { ALL, MEMBER(size_bytes) },
    { ALL, MEMBER(page_bytes) },
    { ALL, MEMBER(pages) },
    { ALL, MEMBER(granted) },
    { ALL, MEMBER(granted_after_apply) },
    REASON_ROWS,
};
static const Shape RESERVE = { "ReservePlan", ROWS(RESERVE_FIELDS) };
#undef IN

#define IN MemoryReport
static const Field MEMORY_FIELDS[] = {
    { ALL, MEMBER(total_bytes) },
    { ALL, MEMBER(available_bytes) },
    { ALL, MEMBER(max_memory_bytes) },
    { ALL, MEMBER(keep_available_bytes) },
    { ALL, MEMBER(commit_limit_bytes) },
    { ALL, MEMBER(committed_bytes) },
};
static const Shape MEMORY = { "Memory", ROWS(MEMORY_FIELDS) };
#undef IN

#define IN Change
static const Field CHANGE_FIELDS[] = {
    { ALL, MEMBER(path), .never_null = true },
    { ALL, MEMBER(from), .never_null = true },
    { ALL, MEMBER(to), .never_null = true },
};
static const Shape CHANGE = { "Change", ROWS(CHANGE_FIELDS) };
#undef IN

#define IN Reason
static const Field PROBLEM_FIELDS[] = {
    { ALL, CHOICE("id", id, REASON_IDS) },
    { ALL, MEMBER(cause), .never_null = true },
    { ALL, MEMBER(remedy) },
};
static const Shape PROBLEM = { "Problem", ROWS(PROBLEM_FIELDS),
    .comment = "A place that could not be looked at, or not be made sense of." };
#undef IN

#define IN Answer
static const Field ANSWER_FIELDS[] = {
    { ALL, MEMBER(fits) },
    { ALL, MEMBER(granted) },
    { ALL, MEMBER(on_demand) },
    { ALL, MEMBER(pages) },
    { ALL, MEMBER(page_bytes) },
    { ALL, MEMBER(available) },
    { ALL, MEMBER(unclaimed) },
    { ALL, MEMBER(granted_pages) },
    REASON_ROWS,
    { ALL, CHOICE("sizing", sizing, SIZINGS) },
    { ALL, MEMBER(warning) },
    { ALL, CHOICE("next_start", next_start, NEXT_START_NAMES) },
};
const Shape ANSWER_SHAPE = { ROWS(ANSWER_FIELDS) };
#undef IN

#define IN Report
static const Field REPORT_FIELDS[] = {
    { ALL, NESTED(pools, KIND_LIST, POOL) },
    { STATUS | PLAN, MEMBER(kernel_release) },
    { STATUS, MEMBER(thp) },
    { STATUS | PLAN, MEMBER(thp_wanted) },
    { STATUS, MEMBER(thp_shmem) },
    { STATUS | PLAN, MEMBER(thp_shmem_wanted) },
    { STATUS, NESTED(thp_overrides, KIND_LIST, CHANGE) },
    { STATUS, MEMBER(shm_group) },
    { STATUS | PLAN, MEMBER(shm_group_wanted) },
    { STATUS, MEMBER(shm_group_name) },
    { STATUS, MEMBER(shm_group_missing) },
    { STATUS, MEMBER(shm_group_foreign) },
    { STATUS, MEMBER(clusters_group) },
    { STATUS | PLAN, NESTED(clusters, KIND_LIST, CLUSTER) },
    { STATUS, NESTED(containers, KIND_LIST, CONTAINER) },
    { STATUS, NESTED(units, KIND_LIST, UNIT) },
    { STATUS | PLAN, NESTED(reserves, KIND_LIST, RESERVE) },
    { STATUS | PLAN, NESTED(memory, KIND_OBJECT, MEMORY) },
    { PLAN, NESTED(changes, KIND_LIST, CHANGE) },
    { PLAN, MEMBER(changed) },
    { PLAN, RENAMED("short", is_short) },
    { PLAN, MEMBER(alone) },
    { STATUS, MEMBER(daemon) },
    { STATUS, MEMBER(daemon_error) },
    { STATUS, MEMBER(observing) },
    { STATUS, MEMBER(backing_off) },
    { STATUS, MEMBER(on_demand_withheld_for) },
    { STATUS, MEMBER(awaits_patroni_member) },
    { STATUS, MEMBER(config_error) },
    { STATUS | PLAN, NESTED(problems, KIND_LIST, PROBLEM) },
    { STATUS | PLAN, MEMBER(warnings) },
    { PLAN, MEMBER(errors) },
    { 0, NESTED(answers, KIND_LIST, ANSWER_SHAPE) }, /* in no view; the row is for report_free() */
};
const Shape REPORT_SHAPE = { ROWS(REPORT_FIELDS) };
#undef IN
