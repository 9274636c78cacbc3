/* A Report through JSON and back, and its Varlink types. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include "report/fields.h"
#include "report/json.h"

#include <cmocka.h>

#define ODD_NAME "a\"b\\\n\xff\xc3\xa9"
#define KNOWN(value) \
    {                \
        true, value  \
    }

static Report full_report(void)
{
    Report report = {
        .memory = { GiB(16), GiB(12), GiB(11), GiB(1), KNOWN(GiB(8)), KNOWN(0) },
        .thp = "never",
        .thp_wanted = "madvise",
        .shm_group = KNOWN(7),
        .shm_group_name = "lp",
        .shm_group_foreign = true,
        .clusters_group = "postgres",
        .is_short = true,
        .alone = true,
        .daemon = true,
        .config_error = "hugekeep.conf:1: " ODD_NAME,
    };
    PoolReport *pool = ADD_TO(report.pools);

    *pool = (PoolReport){ MiB(2),          true, .total = 10, .free = 4, .target = 80, .others = KNOWN(0),
                          .idle = KNOWN(3) };
    *ADD_TO(pool->nodes) = (NodeReport){ .node = 1, .total = 10, .target = 80 };
    *ADD_TO(report.clusters) = (ClusterReport){
        .name = ODD_NAME,
        .wants_pages = true,
        .reason = reason_make(REASON_MAX_MEMORY, "Raise it. Then apply.", "needs more. Much more; really"),
        .sizing = SIZING_LAST,
        .sizing_problem = reason_make(REASON_NO_ANSWER, "Mend the mount.", "/mnt hangs"),
        .sizing_warning = "a guess",
        .huge_pages = MODE_OFF,
        .huge_page_size_bytes = KNOWN(0),
        .next_start_fails = true,
        .next_start_fits = TRUTH_NO,
        .fits_after_apply = true,
        .running = TRUTH_YES,
        .has_passing_options = true,
        .nodes = { true, UINT64_C(1) << 63 | 1 },
        .cgroup = { true, "/sys/fs/cgroup/" ODD_NAME, 0, MiB(4), true, true, MiB(1) },
    };
    *ADD_TO(report.clusters) = (ClusterReport){ .name = "unknown" };
    *ADD_TO(report.reserves) = (ReserveReport){ "vm", MiB(200), .granted_after_apply = true };
    *ADD_TO(report.containers) = (ContainerReport){ 42, true, .mapped_bytes = KNOWN(MiB(72)) };
    *ADD_TO(report.problems) = reason_make(REASON_UNREADABLE, "Open it.", "/etc/postgresql: denied");
    *ADD_TO(report.changes) = (Change){ "/proc/sys/vm/nr_hugepages", "10", "80" };
    *ADD_TO(report.answers) = (Answer){ .fits = true };
    words_add(&report.warnings, ODD_NAME);
    words_add(&report.errors, "refused");
    return report;
}

/* As text, since that is what the socket carries. Takes the reference. */
static json_t *send_and_receive(json_t *sent)
{
    AUTO_FREE char *text = json_dumps(sent, 0);

    json_decref(sent);
    assert_non_null(text);
    return json_loads(text, 0, NULL);
}

static void every_view_comes_back_the_same(void **state)
{
    static const View views[] = { VIEW_POOLS, VIEW_STATUS, VIEW_PLAN };
    CLEANUP(report_free) Report report = full_report();

    (void)state;
    FOR_EACH(view, views, ARRAY_SIZE(views)) {
        json_auto_t *json = send_and_receive(report_to_json(&report, *view));
        CLEANUP(report_free) Report back = report_from_json(json, *view);
        json_auto_t *again = report_to_json(&back, *view);
        assert_int_equal(back.pools.count, 1);
        assert_true(json_equal(json, again));
    }
}

static void a_status_keeps_what_check_reads(void **state)
{
    CLEANUP(report_free) Report report = full_report();
    json_auto_t *json = send_and_receive(report_to_json(&report, VIEW_STATUS));
    CLEANUP(report_free) Report back = report_from_json(json, VIEW_STATUS);
    const ClusterReport *cluster = &back.clusters.items[0];

    (void)state;
    assert_string_equal(cluster->name, ODD_NAME);
    assert_int_equal(cluster->reason.id, REASON_MAX_MEMORY);
    assert_string_equal(cluster->reason.cause, "needs more. Much more; really");
    assert_string_equal(cluster->reason.remedy, "Raise it. Then apply.");
    assert_int_equal(cluster->sizing_problem.id, REASON_NO_ANSWER);
    assert_string_equal(cluster->sizing_problem.cause, "/mnt hangs");
    assert_string_equal(cluster->sizing_problem.remedy, "Mend the mount.");
    assert_string_equal(cluster->sizing_warning, "a guess");
    assert_int_equal(cluster->huge_pages, MODE_OFF);
    assert_int_equal(cluster->next_start_fits, TRUTH_NO);
    assert_true(cluster->next_start_fails && cluster->fits_after_apply && cluster->has_passing_options);
    assert_true(cluster->huge_page_size_bytes.known);
    assert_int_equal(cluster->nodes.nodes, UINT64_C(1) << 63 | 1);
    assert_true(cluster->cgroup.known && cluster->cgroup.fails_cleanly);
    assert_int_equal(cluster->cgroup.used_bytes, MiB(4));

    assert_false(back.reserves.items[0].granted);
    assert_true(back.reserves.items[0].granted_after_apply);
    assert_int_equal(back.containers.items[0].mapped_bytes.value, MiB(72));
    assert_int_equal(back.problems.items[0].id, REASON_UNREADABLE);
    assert_string_equal(back.problems.items[0].remedy, "Open it.");
    assert_true(back.shm_group_foreign);
    assert_string_equal(back.shm_group_name, "lp");
    assert_string_equal(back.clusters_group, "postgres");
    assert_string_equal(back.warnings.items[0], ODD_NAME);
}

static void what_is_not_known_is_null(void **state)
{
    static const char *const keys[] = { "running", "on_huge_pages", "next_start_fits", "pages", "huge_pages",
                                        "sizing",  "reason_id",     "reason",          "nodes", "cgroup" };
    CLEANUP(report_free) Report report = full_report();
    json_auto_t *json = report_to_json(&report, VIEW_STATUS);
    const json_t *cluster = json_array_get(json_object_get(json, "clusters"), 1);

    (void)state;
    FOR_EACH(key, keys, ARRAY_SIZE(keys))
        assert_true(json_is_null(json_object_get(cluster, *key)));
}

static void a_plan_has_its_own_keys(void **state)
{
    CLEANUP(report_free) Report report = full_report();
    json_auto_t *json = report_to_json(&report, VIEW_PLAN);
    const json_t *cluster = json_array_get(json_object_get(json, "clusters"), 0);
    const json_t *pool = json_array_get(json_object_get(json, "pools"), 0);

    (void)state;
    assert_true(json_true_at(json, "short") && json_true_at(cluster, "granted"));
    assert_string_equal(json_string_at(cluster, "reason"),
                        "needs more. Much more; really. Raise it. Then apply.");
    assert_true(json_is_integer(json_object_get(pool, "inherited")));
    assert_null(json_object_get(cluster, "next_start_fits"));
    assert_null(json_object_get(json, "answers"));
}

static void an_answer_comes_back(void **state)
{
    Answer answer = { .granted = true,
                      .pages = KNOWN(58),
                      .available = 36,
                      .sizing = SIZING_ESTIMATE,
                      .warning = "in doubt",
                      .reason = reason_make(REASON_POOL_SHORT, "", "needs 58") };
    json_auto_t *json = send_and_receive(answer_to_json(&answer));
    Answer back = answer_from_json(json);

    (void)state;
    assert_true(back.granted && !back.fits && !back.page_bytes.known);
    assert_int_equal(back.pages.value, 58);
    assert_int_equal(back.available, 36);
    assert_int_equal(back.sizing, SIZING_ESTIMATE);
    assert_int_equal(back.reason.id, REASON_POOL_SHORT);
    assert_string_equal(reason_text(&back.reason).text, "needs 58");
    assert_string_equal(back.warning, "in doubt");
}

/* `now` may have more members, at any depth. */
static void assert_has_all_of(json_t *now, json_t *released, const char *path)
{
    const char *key;
    json_t *value;
    size_t index;

    if (json_is_object(released)) {
        json_object_foreach(released, key, value)
            assert_has_all_of(json_object_get(now, key), value, PATH("%s.%s", path, key));
    } else if (json_is_array(released)) {
        assert_true(json_is_array(now));
        assert_int_equal(json_array_size(now), json_array_size(released));
        json_array_foreach(released, index, value)
            assert_has_all_of(json_array_get(now, index), value, path);
    } else if (!json_equal(now, released)) {
        fail_msg("%s is missing or has changed", path);
    }
}

static Report read_released(const char *file, View view)
{
    json_auto_t *released = json_load_file(file, 0, NULL);
    Report report = report_from_json(released, view);
    json_auto_t *now = report_to_json(&report, view);

    assert_non_null(released);
    assert_has_all_of(now, released, "");
    return report;
}

static void the_released_json_is_whole(void **state)
{
    CLEANUP(report_free) Report plan = read_released("tests/data/plan-0.1.0.json", VIEW_PLAN);
    CLEANUP(report_free) Report status = read_released("tests/data/status-0.1.0.json", VIEW_STATUS);
    const Reason *reason = &status.clusters.items[1].reason;

    (void)state;
    assert_true(plan.is_short && plan.clusters.items[1].fits_after_apply);
    assert_int_equal(reason->id, REASON_CGROUP_LIMIT);
    assert_true(text_ends_with(reason->cause, "leaves 40MB; raise that limit"));
    assert_string_equal(reason->remedy, "");
    assert_false(status.containers.items[0].mapped_bytes.known);
}

static void strange_json_leaves_members_unknown(void **state)
{
    json_auto_t *json = json_loads("{\"pools\": 1, \"memory\": [], \"warnings\": [1, \"w\"], \"new\": true,"
                                   " \"clusters\": [7, {\"name\": 1, \"pages\": -1, \"running\": 1,"
                                   " \"sizing\": \"new\", \"reason_id\": \"new\", \"reason\": \"why\","
                                   " \"nodes\": [-1, 2, 64], \"cgroup\": 3}]}",
                                   0, NULL);
    CLEANUP(report_free) Report report = report_from_json(json, VIEW_STATUS);
    const ClusterReport *cluster = &report.clusters.items[0];

    (void)state;
    assert_int_equal(report.pools.count, 0);
    assert_int_equal(report.warnings.count, 1);
    assert_int_equal(report.clusters.count, 1);
    assert_false(cluster->pages.known || cluster->cgroup.known);
    assert_int_equal(cluster->running, TRUTH_UNKNOWN);
    assert_int_equal(cluster->sizing, SIZING_NONE);
    assert_string_equal(cluster->reason.cause, "why");
    assert_int_equal(cluster->nodes.nodes, 1 << 2);
}

static size_t count_in(const char *text, const char *part)
{
    size_t count = 0;

    for (; (text = strstr(text, part)); text++)
        count++;
    return count;
}

static void the_released_types_are_described_once(void **state)
{
    static const char *const names[] = { "PoolNode",      "Pool",        "CgroupLimit", "Container",
                                         "ClusterStatus", "ClusterPlan", "ReservePlan", "NodePlan",
                                         "PoolPlan",      "Memory",      "Change" };
    AUTO_FREE char *types = describe_types();
    AUTO_FREE char *pools = describe_report(VIEW_POOLS);
    AUTO_FREE char *plan = describe_report(VIEW_PLAN);
    AUTO_FREE char *answer = describe_answer();

    (void)state;
    FOR_EACH(name, names, ARRAY_SIZE(names))
        assert_int_equal(count_in(types, PATH("type %s (", *name)), 1);
    assert_non_null(strstr(types, "type NodePlan (\n  node: int,\n  current: int,\n  target: int\n)\n\n"));
    assert_non_null(strstr(types, "  others: int,\n  inherited: int,\n  nodes: []NodePlan\n"));
    assert_non_null(strstr(types, "  nodes: ?[]int,\n  cgroup: ?CgroupLimit,\n"));
    assert_string_equal(pools, "(\n  pools: []Pool\n)");
    assert_non_null(strstr(plan, "  clusters: []ClusterPlan,\n"));
    assert_non_null(strstr(answer, "  pages: ?int,\n"));
}

static void pools_are_found_by_their_page_size(void **state)
{
    Host host = { .pool_count = 2,
                  .pools = { { MiB(2), .total = 9, .free = 5, .reserved = 2, .nodes = { { 3, 9, 5, 0 } },
                               .node_count = 1 },
                             { GiB(1), .is_default = true } } };
    CLEANUP(report_free) Report report = report_of_pools(&host);

    (void)state;
    assert_int_equal(report_find_pool(&report, 0)->page_bytes, GiB(1));
    assert_int_equal(report_find_pool(&report, MiB(2))->available, 3);
    assert_int_equal(report_find_pool(&report, MiB(2))->nodes.items[0].node, 3);
    assert_null(report_find_pool(&report, MiB(4)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_view_comes_back_the_same),
        cmocka_unit_test(a_status_keeps_what_check_reads),
        cmocka_unit_test(what_is_not_known_is_null),
        cmocka_unit_test(a_plan_has_its_own_keys),
        cmocka_unit_test(an_answer_comes_back),
        cmocka_unit_test(the_released_json_is_whole),
        cmocka_unit_test(strange_json_leaves_members_unknown),
        cmocka_unit_test(the_released_types_are_described_once),
        cmocka_unit_test(pools_are_found_by_their_page_size),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
