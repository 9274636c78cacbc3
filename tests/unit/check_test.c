/* The findings, on hand-made Reports. Each test starts from a healthy host with one running cluster. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include "report/fields.h"
#include "tool/check/check.h"

#include <cmocka.h>

#define KNOWN(value) ((Count){ true, value })
#define REMEDY "Do this; and that. Then run it."
#define REASON(id) reason_make(id, REMEDY, "the cause. With two parts; or three")
#define LIMIT_FILE "/sys/fs/cgroup/pod/hugetlb.2MB.max"

static Report report;
static CheckContext context;
static Findings findings;
static PoolReport *pool;
static ClusterReport *db;

static int make_healthy_host(void **state)
{
    (void)state;
    context = (CheckContext){ .config_file = "/etc/hugekeep.conf", .is_root = true };
    report = (Report){
        .memory = { .total_bytes = GiB(16), .max_memory_bytes = GiB(12), .keep_available_bytes = GiB(1) },
        .thp = "madvise",
        .thp_wanted = "madvise",
        .shm_group = KNOWN(0),
        .shm_group_name = "root",
    };
    pool = ADD_TO(report.pools);
    *pool = (PoolReport){ MiB(2), true, .total = 72, .needed = KNOWN(72), .idle = KNOWN(0) };
    db = ADD_TO(report.clusters);
    *db = (ClusterReport){
        .name = "db",
        .managed = true,
        .wants_pages = true,
        .sizing = SIZING_EXACT,
        .huge_pages = MODE_TRY,
        .page_bytes = KNOWN(MiB(2)),
        .pages = KNOWN(72),
        .next_start_fits = TRUTH_YES,
        .running = TRUTH_YES,
        .on_huge_pages = TRUTH_YES,
        .pid = KNOWN(100),
        .mapped_page_bytes = KNOWN(MiB(2)),
        .mapped_pages = KNOWN(72),
        .text_bytes = KNOWN(MiB(8)),
    };
    return 0;
}

static int free_host(void **state)
{
    (void)state;
    findings_free(&findings);
    report_free(&report);
    free(context.presets.items);
    return 0;
}

/* "id:severity" of each finding, in order. A report that came from the daemon has to give the same. */
static Path look(void)
{
    json_auto_t *json = report_to_json(&report, VIEW_STATUS);
    CLEANUP(report_free) Report received = report_from_json(json, VIEW_STATUS);
    CLEANUP(findings_free) Findings theirs = check_report(&received, &context);
    Path all = { "" };

    findings_free(&findings);
    findings = check_report(&report, &context);
    assert_int_equal(theirs.count, findings.count);
    for (size_t i = 0; i < MIN(findings.count, theirs.count); i++) {
        const Finding *finding = &findings.items[i];
        assert_string_equal(theirs.items[i].message, finding->message);
        assert_string_equal(theirs.items[i].remedy, finding->remedy);
        all = path_format("%s%s%s:%s", all.text, i ? " " : "", finding_name(finding->id),
                          severity_name(finding->severity));
    }
    return all;
}

#define assert_finds(expected) assert_string_equal(look().text, expected)
#define assert_has(text, part) assert_non_null(strstr(text, part))
#define FIRST (findings.items[0])

static void make_short(ReasonId reason)
{
    db->next_start_fits = TRUTH_NO;
    db->reason = REASON(reason);
}

static void put_on_small_pages(void)
{
    db->on_huge_pages = TRUTH_NO;
    db->mapped_pages = KNOWN(0);
    db->mapped_page_bytes = (Count){ 0 };
}

static void want_no_pages(ReasonId reason)
{
    put_on_small_pages();
    db->wants_pages = false;
    db->next_start_fits = TRUTH_UNKNOWN;
    db->pages = KNOWN(0);
    db->reason = REASON(reason);
}

static void a_healthy_host_is_ok(void **state)
{
    (void)state;
    assert_finds("");
    assert_int_equal(findings_worst(&findings), SEVERITY_OK);
}

static void a_reason_is_used_as_it_is(void **state)
{
    (void)state;
    make_short(REASON_MAX_MEMORY);
    assert_finds("next-start-short:warning");
    assert_string_equal(FIRST.message,
                        "db: its next start will be on small pages: the cause. With two parts; or three");
    assert_string_equal(FIRST.remedy, REMEDY);

    db->huge_pages = MODE_ON;
    db->reason.remedy[0] = '\0';
    assert_finds("next-start-short:critical");
    assert_has(FIRST.remedy, "hugekeep apply");
}

static void the_worst_comes_first_and_then_the_cause(void **state)
{
    (void)state;
    context.is_root = false;
    *ADD_TO(report.problems) = REASON(REASON_UNREADABLE);
    assert_finds("unseen:unknown");
    assert_int_equal(findings_worst(&findings), SEVERITY_UNKNOWN);

    put_on_small_pages();
    make_short(REASON_POOL_SHORT);
    db->huge_pages = MODE_ON;
    context.switched_off = true;
    assert_finds("next-start-short:critical switched-off:warning fell-back:warning unseen:unknown");
    assert_int_equal(findings_worst(&findings), SEVERITY_CRITICAL);
}

static void a_place_that_was_not_seen_is_never_ok(void **state)
{
    Reason *problem = ADD_TO(report.problems);

    (void)state;
    *problem = REASON(REASON_UNREADABLE);
    assert_finds("unseen:warning");
    assert_string_equal(FIRST.remedy, REMEDY);
    context.is_root = false;
    report.daemon = true;
    assert_finds("unseen:warning");
    report.daemon = false;
    problem->id = REASON_NO_ANSWER;
    assert_finds("unseen:warning");
    problem->id = REASON_AMBIGUOUS_CONFIG;
    assert_finds("bad-config:warning");
}

static void pages_are_not_called_idle_while_a_place_is_unseen(void **state)
{
    (void)state;
    pool->total = 100;
    pool->idle = KNOWN(28);
    assert_finds("idle-pages:warning");
    assert_null(strstr(FIRST.remedy, "adopt"));
    pool->inherited = KNOWN(100);
    assert_finds("idle-pages:warning");
    assert_has(FIRST.remedy, "`adopt = yes` under [pool] in /etc/hugekeep.conf");
    *ADD_TO(report.problems) = REASON(REASON_UNREADABLE);
    assert_finds("unseen:warning");
}

static void a_server_whose_mappings_are_hidden_is_not_ok(void **state)
{
    (void)state;
    db->on_huge_pages = TRUTH_UNKNOWN;
    assert_finds("");
    db->text_bytes = db->mapped_pages = (Count){ 0 };
    assert_finds("unseen:warning");
    context.is_root = false;
    assert_finds("unseen:unknown");
}

static void a_start_that_is_sure_to_fail_is_critical(void **state)
{
    (void)state;
    db->sizing = SIZING_LAST;
    db->sizing_problem = REASON(REASON_NO_ANSWER);
    assert_finds("stale-size:warning");
    assert_string_equal(FIRST.remedy, REMEDY);

    db->sizing_problem.id = REASON_CONFIG_ERROR;
    db->huge_pages = MODE_OFF;
    want_no_pages(REASON_HUGE_PAGES_OFF);
    assert_finds("");
    db->next_start_fails = true;
    assert_finds("stale-size:critical");
    db->sizing = SIZING_ESTIMATE;
    assert_finds("estimated:critical");
    db->sizing = SIZING_NONE;
    assert_finds("unsized:critical");
}

static void huge_pages_off_does_not_hold_once_the_config_is_out_of_sight(void **state)
{
    (void)state;
    want_no_pages(REASON_HUGE_PAGES_OFF);
    db->sizing = SIZING_LAST;
    db->sizing_problem = REASON(REASON_NO_ANSWER);
    assert_finds("stale-size:warning");
    db->reason.id = REASON_DISABLED;
    assert_finds("");
}

static void a_monitoring_user_goes_by_the_size_on_record(void **state)
{
    (void)state;
    context.is_root = false;
    db->sizing = SIZING_LAST;
    db->sizing_problem = REASON(REASON_UNREADABLE);
    assert_finds("");
    want_no_pages(REASON_UNREADABLE);
    db->sizing = SIZING_NONE;
    assert_finds("unsized:unknown");
    report.daemon = true;
    assert_finds("unsized:warning");
}

static void sysv_with_huge_pages_on_cannot_start(void **state)
{
    (void)state;
    want_no_pages(REASON_SYSV);
    assert_finds("");
    db->huge_pages = MODE_ON;
    db->next_start_fails = true;
    assert_finds("next-start-short:critical");
}

static void a_reserve_goes_by_what_the_pool_holds_now(void **state)
{
    ReserveReport *reserve = ADD_TO(report.reserves);

    (void)state;
    *reserve = (ReserveReport){ "vm", .pages = KNOWN(10), .granted_after_apply = true,
                                .reason = REASON(REASON_POOL_SHORT) };
    assert_finds("reserve-short:warning");
    assert_has(FIRST.message, "[reserve vm]: the cause.");
    reserve->granted = true;
    assert_finds("");
}

static void a_cluster_above_its_limit_is_critical(void **state)
{
    (void)state;
    db->cgroup = (CgroupReport){ true, LIMIT_FILE, .limit_bytes = MiB(150), .used_bytes = MiB(150) };
    assert_finds("");
    db->cgroup.used_bytes = MiB(160);
    assert_finds("cgroup-limit:critical");
    assert_non_null(text_after(FIRST.remedy, "Write 167772160 to " LIMIT_FILE ","));

    db->mapped_pages = db->mapped_page_bytes = db->text_bytes = (Count){ 0 };
    assert_finds("cgroup-limit:critical");
    assert_non_null(text_after(FIRST.remedy, "Write 167772160 to "));
}

static void a_limit_in_the_way_of_the_next_start_is_told_once(void **state)
{
    (void)state;
    make_short(REASON_CGROUP_LIMIT);
    assert_finds("next-start-short:warning");
    db->pages = KNOWN(100);
    db->cgroup = (CgroupReport){ true, LIMIT_FILE, MiB(150), MiB(144), .fails_cleanly = true };
    assert_finds("cgroup-limit:warning");
    assert_non_null(text_after(FIRST.remedy, "Write 209715200 to "));
    db->cgroup.fails_cleanly = false;
    assert_finds("cgroup-limit:critical");
}

static void a_container_above_its_limit_is_critical(void **state)
{
    ContainerReport *container = ADD_TO(report.containers);

    (void)state;
    *container = (ContainerReport){ 7, true, KNOWN(MiB(64)), { true, LIMIT_FILE, .limit_bytes = MiB(64) } };
    assert_finds("");
    container->mapped_bytes = KNOWN(MiB(78));
    assert_finds("cgroup-limit:critical");
    assert_non_null(text_after(FIRST.remedy, "Write 81788928 to " LIMIT_FILE ","));

    container->mapped_bytes = (Count){ 0 };
    container->cgroup.used_bytes = MiB(78);
    assert_finds("cgroup-limit:critical");
    container->cgroup.fails_cleanly = true;
    assert_finds("");
}

static void free_and_overcommit_pages_expose_a_container(void **state)
{
    (void)state;
    *ADD_TO(report.containers) = (ContainerReport){ 7, .cgroup = { true, LIMIT_FILE, .limit_bytes = 0 } };
    assert_finds("");
    pool->available = 1;
    assert_finds("cgroup-limit:warning");
    pool->available = 0;
    pool->overcommit = 5;
    assert_finds("cgroup-limit:warning");
    put_on_small_pages();
    pool->surplus = 5;
    assert_finds("fell-back:warning");
}

static void free_pages_expose_a_cluster_that_is_not_ours(void **state)
{
    (void)state;
    want_no_pages(REASON_OTHER_USER);
    db->managed = false;
    db->pages = KNOWN(72);
    db->cgroup = (CgroupReport){ true, LIMIT_FILE, .limit_bytes = MiB(10) };
    assert_finds("");
    pool->available = 72;
    assert_finds("cgroup-limit:warning");
    assert_ptr_equal(FIRST.cluster, db);
    db->huge_pages = MODE_OFF;
    assert_finds("");
}

static void an_enabled_service_without_a_daemon_is_told_once(void **state)
{
    (void)state;
    context.start_command = "start it";
    assert_finds("daemon-stopped:warning");
    assert_has(FIRST.remedy, "`start it`");
    context.switched_off = true;
    assert_finds("switched-off:warning");
    context.switched_off = false;
    SET(report.daemon_error, "it gave no answer");
    assert_finds("daemon-silent:warning");
}

static void a_foreign_group_is_found(void **state)
{
    (void)state;
    report.shm_group = KNOWN(999);
    report.shm_group_foreign = true;
    SET(report.shm_group_name, "kvm");
    assert_finds("");

    SET(report.clusters_group, "postgres");
    assert_finds("shm-group:warning");
    assert_non_null(
        text_after(FIRST.remedy, "Set `shm_group = postgres` under [kernel] in /etc/hugekeep.conf"));
    assert_has(FIRST.remedy, "`shm_group = keep`");

    report.shm_group_name[0] = report.clusters_group[0] = '\0';
    assert_finds("shm-group:warning");
    assert_non_null(text_after(FIRST.remedy, "Set `shm_group = 0` under"));
}

static void a_rescue_start_is_not_mended_by_a_restart(void **state)
{
    (void)state;
    put_on_small_pages();
    assert_finds("fell-back:warning");
    assert_has(FIRST.remedy, "restart db; its pages are ready");
    db->has_passing_options = true;
    assert_finds("fell-back:warning");
    assert_has(FIRST.remedy, "start it without the one-off options");
}

static void a_numa_binding_names_its_nodes(void **state)
{
    (void)state;
    make_short(REASON_NUMA_SHORT);
    assert_finds("next-start-short:warning");
    db->nodes = (NodesReport){ true, 0x5 };
    assert_finds("numa-short:warning");
    assert_has(FIRST.remedy, "`nodes = 0,2`");
}

static void a_preset_conflicts_only_with_another_value(void **state)
{
    Preset *preset = ADD_TO(context.presets);

    (void)state;
    *preset = (Preset){ PRESET_SYSCTL,
                        PRESET_POOL,
                        .key = "vm.nr_hugepages",
                        .value = "0x48",
                        .file = "/usr/lib/sysctl.d/a.conf",
                        .line = 3 };
    assert_finds("");
    SET(preset->value, "71");
    assert_finds("conflicting-setting:warning");
    assert_has(FIRST.remedy, "to /etc/sysctl.d/a.conf, and comment out line 3");

    preset->knob = KNOB_THP;
    SET(preset->value, "never");
    assert_finds("conflicting-setting:warning");
    report.thp_wanted[0] = '\0';
    assert_finds("");
}

static void the_commit_limit_is_found_behind_a_short_reserve(void **state)
{
    (void)state;
    report.memory.commit_limit_bytes = KNOWN(GiB(4));
    report.memory.committed_bytes = KNOWN(GiB(1));
    assert_finds("");
    *ADD_TO(report.reserves) = (ReserveReport){ "vm", .reason = REASON(REASON_COMMIT_LIMIT) };
    assert_finds("commit-limit:warning reserve-short:warning");
}

static Unit *add_unit(void)
{
    Unit *unit = ADD_TO(report.units);

    *unit = (Unit){ .name = "shop.service", .cluster = "db" };
    return unit;
}

static bool finds_uncovered_unit(void)
{
    CLEANUP(findings_free) Findings found = check_report(&report, &context);

    FOR_EACH_IN(finding, found)
        if (finding->id == FINDING_UNIT_UNCOVERED)
            return true;
    return false;
}

static void a_unit_is_covered_by_pages_that_are_ready_or_on_demand(void **state)
{
    (void)state;
    Unit *unit = add_unit();
    assert_finds("");

    make_short(REASON_POOL_SHORT);
    assert_finds("next-start-short:warning unit-uncovered:warning");
    db->next_start_on_demand = true;
    assert_false(finds_uncovered_unit());
    db->next_start_on_demand = false;
    unit->asks = true;
    assert_false(finds_uncovered_unit());
}

static void a_unit_whose_cluster_is_not_known_is_uncovered(void **state)
{
    (void)state;
    Unit *unit = add_unit();
    unit->cluster[0] = '\0';
    unit->problem = REASON(REASON_UNREADABLE);
    assert_finds("unit-uncovered:warning");
    assert_has(FIRST.message, "shop.service");
    assert_string_equal(FIRST.remedy, REMEDY);

    context.is_root = false;
    assert_finds("");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, make_healthy_host, free_host)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_healthy_host_is_ok),
        TEST(a_reason_is_used_as_it_is),
        TEST(the_worst_comes_first_and_then_the_cause),
        TEST(a_place_that_was_not_seen_is_never_ok),
        TEST(pages_are_not_called_idle_while_a_place_is_unseen),
        TEST(a_server_whose_mappings_are_hidden_is_not_ok),
        TEST(a_start_that_is_sure_to_fail_is_critical),
        TEST(huge_pages_off_does_not_hold_once_the_config_is_out_of_sight),
        TEST(a_monitoring_user_goes_by_the_size_on_record),
        TEST(sysv_with_huge_pages_on_cannot_start),
        TEST(a_reserve_goes_by_what_the_pool_holds_now),
        TEST(a_cluster_above_its_limit_is_critical),
        TEST(a_limit_in_the_way_of_the_next_start_is_told_once),
        TEST(a_container_above_its_limit_is_critical),
        TEST(free_and_overcommit_pages_expose_a_container),
        TEST(free_pages_expose_a_cluster_that_is_not_ours),
        TEST(a_unit_is_covered_by_pages_that_are_ready_or_on_demand),
        TEST(a_unit_whose_cluster_is_not_known_is_uncovered),
        TEST(an_enabled_service_without_a_daemon_is_told_once),
        TEST(a_foreign_group_is_found),
        TEST(a_rescue_start_is_not_mended_by_a_restart),
        TEST(a_numa_binding_names_its_nodes),
        TEST(a_preset_conflicts_only_with_another_value),
        TEST(the_commit_limit_is_found_behind_a_short_reserve),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
