/* Who gets pages, one case for each rule. The histories have what needs a long past. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include "plan/plan.h"

#include <cmocka.h>

enum {
    SMALL,
    LARGE
};

/* A cluster, or a reserve, with its record. Counts are in pages of its pool. */
typedef struct {
    const char *name;
    uint64_t pages;
    size_t pool;
    ConsumerKind kind;
    int priority;
    unsigned version;
    enum {
        STOPPED,
        RUNNING,
        CRASHED
    } state;
    uint64_t mapped, had, promised; /* of the small pool */
    bool is_unsized, is_dormant, has_asked;
} Described;

static Host host;
static Intent intent;
static Request request;
static Consumers consumers;
static State state;
static Plan plan;

/* 8GB, all of it available, with empty pools of 2MB and 1GB pages, on which some server has run. */
static int fresh_host(void **unused)
{
    (void)unused;
    host = (Host){ .memory_bytes = GiB(8), .available_bytes = GiB(8), .pool_count = 2, .now_usec = 1 };
    host.pools[SMALL] = (Pool){ .page_bytes = MiB(2), .is_default = true };
    host.pools[LARGE] = (Pool){ .page_bytes = GiB(1) };
    intent = (Intent){ .is_daemon = true, .requests = &request };
    intent.policy = (Policy){ .max_memory.permyriad = 7500,
                              .keep_available.permyriad = 500,
                              .follow = true,
                              .return_after_usec = SECONDS(900),
                              .on_demand = ON_DEMAND_PENDING,
                              .nodes = NODES_ALL,
                              .thp = "keep",
                              .shm_group = "keep" };
    consumers = (Consumers){ .matches = must(calloc(1, sizeof(Match))), .any_has_started = true };
    request = (Request){ 0 };
    return 0;
}

static int end_host(void **unused)
{
    (void)unused;
    plan_free(&plan);
    consumers_free(&consumers);
    state_free(&state);
    return 0;
}

/* Pages that hugekeep did not add. */
static void pool_has(size_t p, uint64_t pages, uint64_t in_use)
{
    Pool *pool = &host.pools[p];

    host.available_bytes += pool->total * pool->page_bytes;
    pool->total = MAX(pages, in_use);
    pool->free = pool->total - in_use;
    pool->surplus = pool->total - pages;
    host.available_bytes -= pool->total * pool->page_bytes;
}

static void we_added(size_t p, uint64_t pages, uint64_t in_use)
{
    pool_has(p, pages, in_use);
    state.ledgers[p] = (Ledger){ .known = true, .floor = pages, .ceiling = pages };
}

static void we_allowed(uint64_t pages)
{
    host.pools[SMALL].overcommit = pages;
    state.ledgers[SMALL].allowance = (AllowanceLedger){ .least = pages, .most = pages, .opened = pages };
}

static void add(Described described)
{
    Consumer *consumer = ADD_TO(consumers);
    Record *record = ADD_TO(state.records);
    uint64_t page_bytes = host.pools[described.pool].page_bytes;

    *consumer = (Consumer){ .identity.kind = described.kind,
                            .is_managed = true,
                            .exists = true,
                            .dormancy.id = described.is_dormant ? REASON_NOT_STARTED_AT_BOOT : REASON_NONE,
                            .priority = described.priority,
                            .usage = { .pid = described.state != STOPPED,
                                       .visible = described.state != STOPPED,
                                       .settled = described.state == RUNNING,
                                       .huge_bytes = described.mapped * MiB(2),
                                       .page_bytes = MiB(2) } };
    if (!described.is_unsized)
        consumer->size = (Size){ SIZING_EXACT,
                                 size_mul(described.pages, page_bytes),
                                 { .huge_pages = described.pages ? HUGE_PAGES_ON : HUGE_PAGES_OFF,
                                   .page_bytes = page_bytes },
                                 .version = described.version };
    FOR_EACH(cgroup, consumer->cgroups, POOLS_MAX)
        *cgroup = CGROUP_NO_LIMIT;
    SET(consumer->identity.name, described.name);
    SET(consumer->identity.data_directory, described.name);
    *record = (Record){ consumer->identity, .grant.in[SMALL] = described.had,
                        .promised.in[SMALL] = described.promised,
                        .until_usec = described.has_asked ? ASKED_USEC : 0 };
}

#define CLUSTER(called, need, ...) add((Described){ .name = (called), .pages = (need), __VA_ARGS__ })
#define RESERVE(need, ...) CLUSTER("reserve", need, .kind = CONSUMER_RESERVE, __VA_ARGS__)
#define RUNNING_ON(pages) .state = RUNNING, .mapped = (pages)
#define HAVING(pages) .had = (pages), .promised = (pages)

static Consumer *consumer_named(const char *name)
{
    FOR_EACH_IN(consumer, consumers)
        if (text_equal(consumer->identity.name, name))
            return consumer;
    abort();
}

static void now_needs(const char *name, uint64_t pages)
{
    Size *size = &consumer_named(name)->size;

    size->segment_bytes = pages * size->memory.page_bytes;
}

static void ask_for_size(uint64_t pages, bool accepts_fewer)
{
    request = (Request){ .caller.pid = 7, .size_bytes = pages * MiB(2), .accepts_fewer = accepts_fewer };
    request.cgroups[SMALL] = CGROUP_NO_LIMIT;
    intent.request_count = 1;
}

static void make_plan(const Occasion *occasion)
{
    plan_free(&plan);
    intent.occasion = occasion;
    intent.limits = limits_read(&host, &intent.policy);
    plan = plan_make(&consumers, &host, &state, &intent);
}

/* As if the kernel had given all that the last plan asked for. */
static void carry_out(void)
{
    const Occasion *occasion = intent.occasion;
    State intended = state_before_writes(&plan, &host, &state);

    for (size_t p = 0; p < host.pool_count; p++) {
        pool_has(p, plan.pools[p].target, pool_in_use(&host.pools[p]));
        host.pools[p].overcommit = plan.pools[p].ledger.allowance.theirs + plan.allowances.of[p].pages;
    }
    state_free(&state);
    state = intended;
    make_plan(occasion);
    assert_false(plan_has_writes(&plan));
    intended = state_after_writes(&plan, &host, &state);
    state_free(&state);
    state = intended;
}

static const Verdict *verdict_of(const char *name)
{
    FOR_EACH_IN(verdict, plan.verdicts)
        if (text_equal(verdict->record.identity.name, name))
            return verdict;
    abort();
}

#define assert_targets(occasion, small, large)             \
    do {                                                   \
        make_plan(&OCCASION_##occasion);                   \
        assert_int_equal(plan.pools[SMALL].target, small); \
        assert_int_equal(plan.pools[LARGE].target, large); \
    } while (0)
#define assert_allowance(expected) assert_int_equal(plan.allowances.of[SMALL].pages, expected)
#define assert_lot(name, id) \
    assert_string_equal(     \
        verdict_of(name)->covered ? "covered" : REASON_IDS[verdict_of(name)->share.shortfall], id)
#define ALLOCATION "process 7"

#define CASE(name) static void name(__attribute__((unused)) void **unused)

/* 1. Exact */

CASE(each_pool_gets_the_sum_of_its_clusters)
{
    CLUSTER("a", 72);
    CLUSTER("b", 100);
    CLUSTER("c", 2, .pool = LARGE);
    CLUSTER("off", 0);
    assert_targets(APPLY, 172, 2);
}

CASE(default_page_size_may_be_512mb_and_the_limits_count_whole_pages)
{
    host.pools[SMALL].is_default = false;
    host.pools[LARGE] = (Pool){ .page_bytes = MiB(512), .is_default = true };
    intent.policy.max_memory.bytes = MiB(2000);
    CLUSTER("a", 1);
    CLUSTER("b", 1);
    consumer_named("a")->size.segment_bytes = MiB(1025);
    consumer_named("b")->size.segment_bytes = MiB(143);
    consumer_named("a")->size.memory.page_bytes = consumer_named("b")->size.memory.page_bytes = 0;
    assert_targets(APPLY, 0, 3);
    assert_lot("b", "max-memory");
}

/* 2. Whole or nothing, in order */

CASE(cluster_that_half_fits_gets_no_pages)
{
    CLUSTER("big", 16384);
    CLUSTER("small", 72);
    assert_targets(APPLY, 72, 0);
    assert_lot("big", "max-memory");
    assert_int_equal(verdict_of("big")->share.room_bytes, GiB(6));
    assert_lot("small", "covered");
}

CASE(priority_comes_first_then_promises_then_running_then_version_then_name)
{
    intent.policy.max_memory.bytes = GiB(2);
    CLUSTER("z", 1000, .version = 15);
    CLUSTER("y", 1001, .version = 15);
    assert_targets(APPLY, 1001, 0);
    CLUSTER("zz", 1002, .version = 17);
    assert_targets(APPLY, 1002, 0);
    CLUSTER("running", 1003, .state = RUNNING);
    assert_targets(APPLY, 1003, 0);
    CLUSTER("asking", 1004, .has_asked = true);
    assert_targets(APPLY, 1004, 0);
    CLUSTER("promised", 1005, .promised = 1005);
    assert_targets(APPLY, 1005, 0);
    CLUSTER("preferred", 1006, .priority = 1);
    assert_targets(APPLY, 1006, 0);
}

CASE(short_growth_serves_whom_it_can_and_the_rest_goes_back)
{
    we_added(SMALL, 900, 0);
    intent.outcome.pools[SMALL].growth = STOP_NO_MEMORY;
    CLUSTER("big", 1000, .priority = 1);
    CLUSTER("small", 72);
    assert_targets(APPLY, 72, 0);
    assert_lot("big", "kernel-short");
}

CASE(failed_growth_keeps_the_last_grant)
{
    we_added(SMALL, 900, 0);
    intent.outcome.pools[SMALL].growth = STOP_NO_MEMORY;
    CLUSTER("a", 1000, .had = 500);
    assert_targets(APPLY, 500, 0);
    assert_lot("a", "kernel-short");
}

CASE(need_that_overflows_is_refused)
{
    CLUSTER("a", UINT64_MAX, .pool = LARGE);
    CLUSTER("b", 1, .pool = LARGE);
    assert_targets(APPLY, 0, 1);
    assert_lot("a", "max-memory");
}

/* 3. Never under a running server */

CASE(running_cluster_keeps_what_it_uses_and_gets_what_it_will_need)
{
    we_added(SMALL, 500, 500);
    CLUSTER("a", 72, RUNNING_ON(500));
    assert_targets(APPLY, 500, 0);
    now_needs("a", 600);
    assert_targets(APPLY, 600, 0);
    intent.policy.max_memory.bytes = MiB(2);
    assert_targets(APPLY, 500, 0);
}

CASE(cluster_that_changes_its_page_size_has_both_until_it_restarts)
{
    we_added(SMALL, 500, 500);
    CLUSTER("a", 1, .pool = LARGE, RUNNING_ON(500));
    assert_targets(APPLY, 500, 1);
}

CASE(crashed_server_keeps_the_pages_that_look_free)
{
    we_added(SMALL, 500, 0);
    intent.policy.max_memory.bytes = MiB(2);
    CLUSTER("a", 72, .state = CRASHED, .had = 500);
    assert_targets(APPLY, 500, 0);
}

CASE(surplus_under_a_server_is_taken_back_even_while_backing_off)
{
    we_added(SMALL, 600, 500);
    pool_has(SMALL, 100, 500);
    CLUSTER("a", 600, RUNNING_ON(500), HAVING(600));
    assert_targets(FOLLOW, 600, 0);
    intent.backing_off = true;
    assert_targets(FOLLOW, 500, 0);
    intent.policy.follow = false;
    assert_targets(FOLLOW, 100, 0);
}

CASE(lowered_pool_is_allowed_what_its_grants_have_lost_before_any_look)
{
    we_added(SMALL, 600, 0);
    CLUSTER("a", 600, HAVING(600));
    pool_has(SMALL, 100, 0);
    consumers.count = 0;
    assert_targets(LOWERED, 100, 0);
    assert_allowance(500);
}

/* 4. Never starve the host */

CASE(max_memory_counts_all_pools_to_the_page)
{
    CLUSTER("a", 5, .pool = LARGE);
    CLUSTER("b", 512);
    assert_targets(APPLY, 512, 5);
    now_needs("b", 513);
    assert_targets(APPLY, 0, 5);
    assert_lot("b", "max-memory");
    assert_int_equal(verdict_of("b")->share.room_bytes, GiB(1));
}

CASE(growth_leaves_keep_available)
{
    host.available_bytes = GiB(2);
    intent.policy.keep_available.bytes = GiB(1);
    CLUSTER("a", 512);
    assert_targets(APPLY, 512, 0);
    now_needs("a", 513);
    assert_targets(APPLY, 0, 0);
    assert_lot("a", "keep-available");
}

CASE(pages_that_are_there_serve_however_little_is_available)
{
    we_added(SMALL, 512, 0);
    host.available_bytes = 0;
    CLUSTER("a", 512);
    /* Giving those back would not make room for this one either. */
    CLUSTER("b", 1, .pool = LARGE, .priority = 1);
    assert_targets(APPLY, 512, 0);
}

CASE(strict_overcommit_counts_the_share_that_comes_off_commit_limit)
{
    host.strict_overcommit = true;
    host.commit_percent = 50;
    host.commit_limit_bytes = MiB(4000);
    host.committed_bytes = MiB(3000);
    intent.policy.keep_available.bytes = MiB(500);
    CLUSTER("a", 500);
    assert_targets(APPLY, 500, 0);
    now_needs("a", 501);
    assert_targets(APPLY, 0, 0);
    assert_lot("a", "commit-limit");
    /* overcommit_kbytes does not move with the pools. */
    host.commit_percent = 0;
    assert_targets(APPLY, 501, 0);
}

CASE(surplus_of_others_is_not_memory_to_be_had)
{
    pool_has(SMALL, 0, 2048);
    CLUSTER("a", 3, .pool = LARGE);
    assert_targets(APPLY, 0, 0);
    assert_lot("a", "max-memory");
}

CASE(pool_that_cannot_be_lowered_is_not_memory_to_be_had)
{
    we_added(SMALL, 2048, 0);
    CLUSTER("a", 3, .pool = LARGE);
    assert_targets(APPLY, 0, 3);
    intent.outcome.pools[SMALL].cannot_shrink = true;
    assert_targets(APPLY, 2048, 0);
}

/* 5. Only our own */

CASE(pages_of_others_are_added_and_count_against_a_reserve_first)
{
    we_added(SMALL, 100, 30);
    CLUSTER("a", 100);
    assert_targets(APPLY, 130, 0);
    RESERVE(20);
    assert_targets(APPLY, 130, 0);
    now_needs("reserve", 50);
    assert_targets(APPLY, 150, 0);
    assert_lot("reserve", "covered");
}

CASE(allocation_is_added_like_a_stranger_and_yields_to_clusters)
{
    ask_for_size(2000, false);
    RESERVE(50);
    assert_targets(RESERVE, 2000, 0);
    CLUSTER("z", 2000, .priority = -1);
    assert_targets(RESERVE, 2050, 0);
    assert_lot(ALLOCATION, "max-memory");
}

CASE(allocation_that_takes_a_part_gets_what_no_one_else_has)
{
    intent.policy.max_memory.bytes = MiB(400);
    CLUSTER("a", 72);
    ask_for_size(150, false);
    assert_targets(RESERVE, 72, 0);
    ask_for_size(150, true);
    assert_targets(RESERVE, 200, 0);
    assert_lot("a", "covered");
    assert_lot(ALLOCATION, "max-memory");
}

CASE(pool_that_was_there_serves_and_is_trimmed_only_with_adopt)
{
    pool_has(SMALL, 500, 0);
    CLUSTER("a", 600);
    assert_targets(APPLY, 600, 0);
    now_needs("a", 72);
    assert_targets(APPLY, 500, 0);
    intent.policy.adopt = true;
    assert_targets(FOLLOW, 500, 0);
    assert_targets(APPLY, 72, 0);
}

CASE(pool_that_was_there_serves_beyond_max_memory)
{
    pool_has(LARGE, 7, 0);
    CLUSTER("a", 7, .pool = LARGE);
    assert_targets(APPLY, 0, 7);
    assert_lot("a", "covered");
}

CASE(size_that_is_set_by_hand_is_kept_whether_it_is_higher_or_lower)
{
    we_added(SMALL, 100, 0);
    pool_has(SMALL, 300, 0);
    assert_targets(APPLY, 300, 0);
    pool_has(SMALL, 20, 0);
    assert_targets(APPLY, 20, 0);
}

CASE(surplus_under_the_administrators_overcommit_is_left_alone_until_someone_asks_for_pages)
{
    host.pools[SMALL].overcommit = 1000;
    pool_has(SMALL, 0, 40);
    assert_targets(APPLY, 0, 0);

    we_added(SMALL, 100, 140);
    state.ledgers[SMALL].allowance.theirs = 1000;
    CLUSTER("a", 100, RUNNING_ON(100), HAVING(100));
    assert_targets(FOLLOW, 100, 0);
    assert_targets(APPLY, 140, 0);
}

CASE(what_others_gain_by_the_allowance_joins_the_pool_even_once_it_is_no_longer_surplus)
{
    we_added(SMALL, 140, 21);
    we_allowed(50);
    CLUSTER("a", 140, HAVING(140));
    assert_targets(FOLLOW, 161, 0);
    assert_targets(STOP, 161, 0);
    assert_allowance(0);
    intent.backing_off = true;
    assert_targets(FOLLOW, 161, 0);
    we_allowed(5);
    assert_targets(FOLLOW, 145, 0);
}

CASE(what_others_took_counts_against_the_allowance_until_someone_asks_and_goes_back_once_unmapped)
{
    we_added(SMALL, 0, 0);
    CLUSTER("a", 72, .is_dormant = true);
    assert_targets(FOLLOW, 0, 0);
    assert_allowance(72);
    carry_out();

    pool_has(SMALL, 0, 50);
    assert_targets(FOLLOW, 50, 0);
    assert_allowance(22);
    carry_out();
    assert_targets(RESERVE, 50, 0);
    assert_allowance(72);

    pool_has(SMALL, 50, 0);
    assert_targets(FOLLOW, 0, 0);
    assert_allowance(72);
}

CASE(use_of_a_reserve_does_not_count_against_the_allowance)
{
    we_added(SMALL, 50, 50);
    we_allowed(72);
    RESERVE(50, HAVING(50));
    CLUSTER("a", 72, .is_dormant = true);
    assert_targets(FOLLOW, 50, 0);
    assert_allowance(72);
}

/* 6. Unknown is not zero */

CASE(cluster_of_unknown_size_keeps_its_grant_ahead_of_all_growth)
{
    we_added(SMALL, 2000, 0);
    CLUSTER("unsized", 0, .is_unsized = true, .had = 2000);
    CLUSTER("b", 2000, .priority = 9);
    assert_targets(APPLY, 2000, 0);
    assert_lot("b", "max-memory");
}

/* 7. Gentle when unattended */

CASE(spare_grant_lasts_until_another_needs_the_room)
{
    we_added(SMALL, 2000, 0);
    CLUSTER("old", 2000, .is_dormant = true, HAVING(2000));
    assert_targets(RESERVE, 2000, 0);
    CLUSTER("new", 2001);
    assert_targets(FOLLOW, 2000, 0);
    assert_targets(RESERVE, 2001, 0);
}

CASE(lowered_max_memory_takes_a_grant_only_at_an_apply)
{
    we_added(SMALL, 500, 0);
    intent.policy.max_memory.bytes = MiB(100);
    CLUSTER("a", 500, HAVING(500));
    assert_targets(FOLLOW, 500, 0);
    assert_targets(RESERVE, 500, 0);
    assert_targets(APPLY, 0, 0);
}

CASE(cluster_on_small_pages_waits_even_for_a_repair)
{
    we_added(SMALL, 500, 0);
    pool_has(SMALL, 0, 0);
    CLUSTER("a", 500, .state = RUNNING, HAVING(500));
    assert_targets(FOLLOW, 0, 0);
    assert_lot("a", "held-back-while-running");
    assert_allowance(500);
    assert_targets(RESERVE, 500, 0);

    CLUSTER("b", 600);
    assert_targets(FOLLOW, 600, 0);
    assert_lot("b", "covered");
}

CASE(pages_that_others_took_are_replaced_only_when_asked)
{
    we_added(SMALL, 100, 30);
    CLUSTER("a", 100, HAVING(100));
    assert_targets(FOLLOW, 100, 0);
    assert_lot("a", "pages-taken");
    assert_int_equal(verdict_of("a")->share.room_bytes, MiB(140));
    assert_allowance(0);
    assert_targets(RESERVE, 130, 0);
}

CASE(unattended_growth_leaves_a_quarter_of_ram)
{
    host.available_bytes = GiB(3);
    CLUSTER("a", 512);
    assert_targets(FOLLOW, 512, 0);
    now_needs("a", 513);
    assert_targets(FOLLOW, 0, 0);
    assert_lot("a", "held-back-for-memory");
    assert_targets(APPLY, 513, 0);
}

CASE(repairing_one_pool_does_not_empty_another)
{
    we_added(SMALL, 1024, 0);
    host.available_bytes = GiB(1);
    CLUSTER("a", 2, .pool = LARGE, .priority = 1);
    state.records.items->grant.in[LARGE] = state.records.items->promised.in[LARGE] = 2;
    CLUSTER("b", 1024, HAVING(1024));
    assert_targets(FOLLOW, 1024, 0);
}

CASE(without_follow_nothing_grows)
{
    intent.policy.follow = false;
    CLUSTER("a", 72);
    assert_targets(FOLLOW, 0, 0);
    assert_lot("a", "not-following");
}

static void wait_seconds(unsigned seconds)
{
    make_plan(&OCCASION_FOLLOW);
    carry_out();
    host.now_usec += SECONDS(seconds);
}

CASE(idle_pages_go_back_after_the_wait_but_not_what_is_mapped_or_needed)
{
    we_added(SMALL, 800, 200);
    CLUSTER("a", 72, RUNNING_ON(200), HAVING(500));
    CLUSTER("b", 100, .is_dormant = true, HAVING(300));
    wait_seconds(899);
    assert_targets(FOLLOW, 800, 0);
    assert_int_equal(plan.return_usec, host.now_usec + SECONDS(1));
    make_plan(&OCCASION_LOOK);
    assert_int_equal(plan.pools[SMALL].returning, 500);
    wait_seconds(1);
    assert_targets(FOLLOW, 300, 0);
    intent.policy.follow = false;
    assert_targets(FOLLOW, 800, 0);
    intent.policy.follow = true;
    intent.policy.return_after_usec = RETURN_NEVER;
    assert_targets(FOLLOW, 800, 0);
}

CASE(wait_begins_anew_when_more_becomes_idle_or_a_change_is_undone)
{
    we_added(SMALL, 500, 0);
    CLUSTER("a", 400, HAVING(500));
    wait_seconds(800);
    now_needs("a", 100);
    wait_seconds(800);
    assert_targets(FOLLOW, 500, 0);
    now_needs("a", 500);
    wait_seconds(1);
    now_needs("a", 100);
    wait_seconds(899);
    assert_targets(FOLLOW, 500, 0);
    wait_seconds(1);
    assert_targets(FOLLOW, 100, 0);
}

CASE(cluster_that_is_not_found_keeps_its_pages_unless_it_is_known_to_be_gone)
{
    we_added(SMALL, 500, 0);
    CLUSTER("a", 500, HAVING(500));
    consumers.count = 0;
    wait_seconds(900);
    assert_targets(FOLLOW, 500, 0);
    words_add(&consumers.gone, "a");
    wait_seconds(900);
    assert_targets(FOLLOW, 0, 0);
}

CASE(last_size_of_a_gone_cluster_does_not_bring_its_pages_back)
{
    we_added(SMALL, 500, 0);
    CLUSTER("a", 500, HAVING(500));
    words_add(&consumers.gone, "a");
    wait_seconds(900);
    wait_seconds(1);
    assert_targets(APPLY, 0, 0);
    words_free(&consumers.gone);
    assert_targets(FOLLOW, 500, 0);
}

/* 8. Read back */

CASE(last_plan_of_a_pass_writes_nothing_and_grants_only_what_is_there)
{
    we_added(SMALL, 100, 0);
    we_allowed(9);
    CLUSTER("a", 200);
    CLUSTER("b", 40);
    intent.outcome.is_final = true;
    assert_targets(APPLY, 100, 0);
    assert_false(plan_has_writes(&plan));
    assert_true(plan.is_provisional);
    assert_lot("a", "interrupted");
    assert_int_equal(verdict_of("a")->grant.in[SMALL], 0);
    assert_lot("b", "covered");
}

/* 9. Never worse than without */

CASE(cluster_that_fits_a_hand_set_pool_comes_before_one_that_does_not)
{
    pool_has(SMALL, 140, 0);
    intent.policy.max_memory.bytes = MiB(500);
    CLUSTER("fits", 140);
    CLUSTER("large", 200, .state = RUNNING, .version = 18);
    assert_targets(APPLY, 140, 0);
    assert_lot("fits", "covered");
}

CASE(allocation_that_does_not_fit_a_hand_set_pool_leaves_that_free_also_once_it_is_mapped)
{
    pool_has(SMALL, 80, 0);
    ask_for_size(80, false);
    assert_targets(RESERVE, 80, 0);
    ask_for_size(320, false);
    assert_targets(RESERVE, 400, 0);
    carry_out();
    intent.request_count = 0;
    pool_has(SMALL, 400, 320);
    assert_targets(APPLY, 400, 0);
    carry_out();
    pool_has(SMALL, 400, 0);
    assert_targets(FOLLOW, 80, 0);
}

/* 11. Facts apart from plans */

CASE(short_growth_is_told_by_what_stopped_it)
{
    we_added(SMALL, 100, 0);
    CLUSTER("a", 200);
    intent.outcome.pools[SMALL].growth = STOP_INTERRUPTED;
    assert_targets(APPLY, 0, 0);
    assert_lot("a", "interrupted");
    intent.outcome.pools[SMALL].growth = STOP_DEADLINE;
    assert_targets(APPLY, 0, 0);
    assert_lot("a", "deadline");
}

/* 12. The one that changed gives way */

CASE(running_cluster_that_grows_yields_to_a_stopped_one_unless_its_priority_is_higher)
{
    we_added(SMALL, 800, 270);
    intent.policy.max_memory.bytes = MiB(2304);
    CLUSTER("main", 780, RUNNING_ON(270), HAVING(270));
    CLUSTER("two", 530, HAVING(530));
    assert_targets(APPLY, 800, 0);
    assert_lot("main", "max-memory");
    assert_lot("two", "covered");
    consumer_named("main")->priority = 1;
    assert_targets(FOLLOW, 800, 0);
    assert_targets(APPLY, 780, 0);
    assert_lot("main", "covered");
    assert_int_equal(verdict_of("two")->promised.in[SMALL], 0);
}

CASE(promise_holds_at_a_boot_and_when_the_daemon_starts_late)
{
    intent.policy.max_memory.bytes = MiB(2304);
    CLUSTER("main", 780, .promised = 270, .version = 18);
    CLUSTER("two", 530, .promised = 530);
    assert_targets(START, 530, 0);
    assert_lot("main", "max-memory");
    consumers.any_has_started = false;
    assert_targets(START, 530, 0);
    assert_lot("main", "max-memory");
}

CASE(promise_without_pages_yields_to_one_with_them)
{
    we_added(SMALL, 530, 0);
    intent.policy.max_memory.bytes = MiB(1200);
    CLUSTER("main", 270, .promised = 270, .has_asked = true);
    CLUSTER("two", 530, HAVING(530));
    assert_targets(RESERVE, 530, 0);
    assert_lot("main", "max-memory");
}

CASE(third_cluster_that_grows_does_not_put_a_promise_ahead_of_a_higher_priority)
{
    we_added(SMALL, 530, 0);
    intent.policy.max_memory.bytes = MiB(1200);
    CLUSTER("low", 530, HAVING(530));
    CLUSTER("high", 500, .priority = 1);
    CLUSTER("third", 10, .state = RUNNING);
    assert_targets(APPLY, 510, 0);
}

CASE(pages_taken_from_a_neighbour_are_never_promised_and_return_to_it)
{
    we_added(SMALL, 800, 780);
    intent.policy.max_memory.bytes = MiB(2304);
    CLUSTER("main", 780, RUNNING_ON(780), HAVING(270));
    CLUSTER("two", 530, HAVING(530));
    assert_targets(APPLY, 780, 0);
    assert_int_equal(verdict_of("main")->promised.in[SMALL], 270);
    assert_int_equal(verdict_of("two")->promised.in[SMALL], 530);
    carry_out();

    consumer_named("main")->usage = (Usage){ 0 };
    pool_has(SMALL, 780, 0);
    assert_targets(FOLLOW, 800, 0);
    assert_lot("two", "covered");
}

CASE(room_is_not_allowed_where_a_refused_cluster_could_start_on_its_neighbours_pages)
{
    we_added(SMALL, 800, 270);
    intent.policy.max_memory.bytes = MiB(2304);
    CLUSTER("main", 270, RUNNING_ON(270), HAVING(270));
    CLUSTER("two", 530, HAVING(530));
    state.changed_usec = 1;
    assert_targets(FOLLOW, 800, 0);
    assert_allowance(352);
    now_needs("main", 900);
    assert_targets(FOLLOW, 800, 0);
    assert_allowance(0);
}

CASE(awaited_cluster_is_allowed_the_room_unless_that_could_do_harm)
{
    intent.policy.max_memory.bytes = MiB(2304);
    consumers.awaits_cluster = true;
    assert_targets(FOLLOW, 0, 0);
    assert_allowance(1152);
    assert_int_equal(plan.allowances.of[LARGE].pages, 0);

    *ADD_TO(consumers.containers) = (Container){ .usage.pid = 7 };
    assert_targets(FOLLOW, 0, 0);
    assert_allowance(0);
    assert_int_equal(plan.allowances.exposed, 7);

    consumers.containers.count = 0;
    intent.policy.on_demand = ON_DEMAND_NEVER;
    assert_targets(FOLLOW, 0, 0);
    assert_allowance(0);
}

/* 12. An upgrade, with room for 400 pages */

static void upgrade_from(uint64_t old_pages, uint64_t new_pages)
{
    we_added(SMALL, old_pages, 0);
    intent.policy.max_memory.bytes = MiB(800);
    CLUSTER("old", old_pages, .version = 15, HAVING(old_pages));
    CLUSTER("new", new_pages, .version = 17);
    consumer_named("new")->is_new = true;
}

static void now_runs(const char *name, uint64_t pages)
{
    consumer_named(name)->usage = (Usage){
        .pid = 1, .visible = true, .settled = true, .huge_bytes = pages * MiB(2), .page_bytes = MiB(2)
    };
    pool_has(SMALL, pool_persistent(&host.pools[SMALL]), pages);
}

CASE(successor_is_allowed_its_need_less_the_elders_grant_and_no_other_cluster_is)
{
    upgrade_from(239, 250);
    assert_targets(FOLLOW, 239, 0);
    assert_allowance(11);

    consumer_named("new")->identity.owner.uid = 5;
    assert_targets(FOLLOW, 239, 0);
    assert_allowance(0);
    consumer_named("new")->identity.owner.uid = 0;
    consumer_named("new")->size.version = 15;
    assert_targets(FOLLOW, 239, 0);
    assert_allowance(0);
    consumer_named("new")->size.version = 17;
    consumer_named("new")->is_new = false;
    assert_targets(FOLLOW, 239, 0);
    assert_allowance(0);
}

CASE(successor_is_allowed_nothing_that_would_start_it_beside_the_elder_on_a_thirds_pages)
{
    upgrade_from(100, 250);
    now_runs("old", 100);
    intent.policy.max_memory.bytes = MiB(600);
    assert_targets(FOLLOW, 100, 0);
    assert_allowance(150);

    intent.policy.max_memory.bytes = MiB(800);
    we_added(SMALL, 220, 100);
    CLUSTER("third", 120, .version = 17, HAVING(120));
    assert_targets(FOLLOW, 220, 0);
    assert_allowance(0);
    consumer_named("old")->may_be_upgraded = true;
    assert_targets(FOLLOW, 220, 0);
    assert_allowance(150);
}

CASE(elder_keeps_its_promise_through_an_upgrade_and_has_its_pages_again_when_that_is_given_up)
{
    upgrade_from(250, 200);
    consumer_named("old")->may_be_upgraded = true;
    assert_targets(APPLY, 200, 0);
    assert_allowance(50);
    carry_out();

    consumer_named("old")->may_be_upgraded = false;
    assert_targets(FOLLOW, 250, 0);
    assert_lot("old", "covered");
}

CASE(elder_that_asks_for_its_pages_does_not_come_last)
{
    upgrade_from(250, 200);
    consumer_named("old")->may_be_upgraded = true;
    make_plan(&OCCASION_FOLLOW);
    carry_out();
    consumers.matches[0] = (Match){ .has_consumer = true };
    request.cgroups[SMALL] = CGROUP_NO_LIMIT;
    intent.request_count = 1;
    assert_targets(RESERVE, 250, 0);
}

CASE(elders_pages_go_back_without_a_wait_but_only_once_its_successor_is_in_service)
{
    upgrade_from(100, 110);
    Consumer *old = consumer_named("old");
    old->may_be_upgraded = old->is_replaced = true;
    old->dormancy.id = REASON_NOT_STARTED_AT_BOOT;
    assert_targets(FOLLOW, 210, 0);
    old->is_retired = true;
    assert_targets(FOLLOW, 210, 0);
    consumer_named("new")->is_new = false;
    assert_targets(FOLLOW, 110, 0);
}

#define ON_A_FRESH_HOST(name) cmocka_unit_test_setup_teardown(name, fresh_host, end_host)

static void growth_that_is_refused_leaves_its_room_to_a_smaller_need(void **unused)
{
    (void)unused;
    intent.policy.max_memory.bytes = MiB(600);
    consumers.any_has_started = false;
    CLUSTER("a", 100, .version = 15, .promised = 100);
    CLUSTER("b", 220, .version = 17, .promised = 80);
    CLUSTER("c", 150, .version = 16);
    assert_targets(START, 250, 0);
    assert_true(verdict_of("a")->covered && !verdict_of("b")->covered && verdict_of("c")->covered);
    assert_int_equal(plan.allowances.of[SMALL].pages, 0);
}

static void higher_priority_takes_a_stopped_clusters_pages_and_not_a_running_ones(void **unused)
{
    (void)unused;
    intent.policy.max_memory.bytes = MiB(600);
    we_added(SMALL, 250, 100);
    CLUSTER("a", 100, RUNNING_ON(100), HAVING(100));
    CLUSTER("b", 150, HAVING(150));
    CLUSTER("c", 120, .priority = 5);
    assert_targets(APPLY, 220, 0);
    assert_true(verdict_of("a")->covered && !verdict_of("b")->covered && verdict_of("c")->covered);
    assert_int_equal(plan.allowances.of[SMALL].pages, 0);
}

static void daemon_grows_for_a_stopped_cluster_and_allows_for_one_on_small_pages(void **unused)
{
    (void)unused;
    intent.policy.max_memory.bytes = MiB(1000);
    we_added(SMALL, 200, 100);
    CLUSTER("a", 60, RUNNING_ON(100), HAVING(100));
    CLUSTER("b", 180, HAVING(100));
    CLUSTER("c", 150, .state = RUNNING);
    assert_targets(FOLLOW, 280, 0);
    assert_int_equal(plan.allowances.of[SMALL].pages, 150);
}

static void outgrown_promise_whose_pages_are_gone_yields_to_a_neighbours(void **unused)
{
    (void)unused;
    intent.policy.max_memory.bytes = MiB(200);
    CLUSTER("grown", 99, HAVING(38));
    CLUSTER("neighbour", 72, HAVING(72));
    assert_targets(APPLY, 72, 0);
}

static void last_known_size_makes_no_pages_idle(void **unused)
{
    (void)unused;
    intent.policy.return_after_usec = 0;
    we_added(SMALL, 100, 0);
    CLUSTER("broken", 60, HAVING(100));
    state.records.items[0].size = consumer_named("broken")->size;
    consumer_named("broken")->size = (Size){ .problem.id = REASON_CONFIG_ERROR };
    assert_targets(FOLLOW, 100, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_A_FRESH_HOST(each_pool_gets_the_sum_of_its_clusters),
        ON_A_FRESH_HOST(default_page_size_may_be_512mb_and_the_limits_count_whole_pages),
        ON_A_FRESH_HOST(cluster_that_half_fits_gets_no_pages),
        ON_A_FRESH_HOST(priority_comes_first_then_promises_then_running_then_version_then_name),
        ON_A_FRESH_HOST(short_growth_serves_whom_it_can_and_the_rest_goes_back),
        ON_A_FRESH_HOST(failed_growth_keeps_the_last_grant),
        ON_A_FRESH_HOST(need_that_overflows_is_refused),
        ON_A_FRESH_HOST(running_cluster_keeps_what_it_uses_and_gets_what_it_will_need),
        ON_A_FRESH_HOST(cluster_that_changes_its_page_size_has_both_until_it_restarts),
        ON_A_FRESH_HOST(crashed_server_keeps_the_pages_that_look_free),
        ON_A_FRESH_HOST(surplus_under_a_server_is_taken_back_even_while_backing_off),
        ON_A_FRESH_HOST(lowered_pool_is_allowed_what_its_grants_have_lost_before_any_look),
        ON_A_FRESH_HOST(max_memory_counts_all_pools_to_the_page),
        ON_A_FRESH_HOST(growth_leaves_keep_available),
        ON_A_FRESH_HOST(pages_that_are_there_serve_however_little_is_available),
        ON_A_FRESH_HOST(strict_overcommit_counts_the_share_that_comes_off_commit_limit),
        ON_A_FRESH_HOST(surplus_of_others_is_not_memory_to_be_had),
        ON_A_FRESH_HOST(pool_that_cannot_be_lowered_is_not_memory_to_be_had),
        ON_A_FRESH_HOST(pages_of_others_are_added_and_count_against_a_reserve_first),
        ON_A_FRESH_HOST(allocation_is_added_like_a_stranger_and_yields_to_clusters),
        ON_A_FRESH_HOST(allocation_that_takes_a_part_gets_what_no_one_else_has),
        ON_A_FRESH_HOST(pool_that_was_there_serves_and_is_trimmed_only_with_adopt),
        ON_A_FRESH_HOST(pool_that_was_there_serves_beyond_max_memory),
        ON_A_FRESH_HOST(size_that_is_set_by_hand_is_kept_whether_it_is_higher_or_lower),
        ON_A_FRESH_HOST(
            surplus_under_the_administrators_overcommit_is_left_alone_until_someone_asks_for_pages),
        ON_A_FRESH_HOST(what_others_gain_by_the_allowance_joins_the_pool_even_once_it_is_no_longer_surplus),
        ON_A_FRESH_HOST(
            what_others_took_counts_against_the_allowance_until_someone_asks_and_goes_back_once_unmapped),
        ON_A_FRESH_HOST(use_of_a_reserve_does_not_count_against_the_allowance),
        ON_A_FRESH_HOST(cluster_of_unknown_size_keeps_its_grant_ahead_of_all_growth),
        ON_A_FRESH_HOST(spare_grant_lasts_until_another_needs_the_room),
        ON_A_FRESH_HOST(lowered_max_memory_takes_a_grant_only_at_an_apply),
        ON_A_FRESH_HOST(cluster_on_small_pages_waits_even_for_a_repair),
        ON_A_FRESH_HOST(pages_that_others_took_are_replaced_only_when_asked),
        ON_A_FRESH_HOST(unattended_growth_leaves_a_quarter_of_ram),
        ON_A_FRESH_HOST(repairing_one_pool_does_not_empty_another),
        ON_A_FRESH_HOST(without_follow_nothing_grows),
        ON_A_FRESH_HOST(idle_pages_go_back_after_the_wait_but_not_what_is_mapped_or_needed),
        ON_A_FRESH_HOST(wait_begins_anew_when_more_becomes_idle_or_a_change_is_undone),
        ON_A_FRESH_HOST(cluster_that_is_not_found_keeps_its_pages_unless_it_is_known_to_be_gone),
        ON_A_FRESH_HOST(last_size_of_a_gone_cluster_does_not_bring_its_pages_back),
        ON_A_FRESH_HOST(last_plan_of_a_pass_writes_nothing_and_grants_only_what_is_there),
        ON_A_FRESH_HOST(cluster_that_fits_a_hand_set_pool_comes_before_one_that_does_not),
        ON_A_FRESH_HOST(allocation_that_does_not_fit_a_hand_set_pool_leaves_that_free_also_once_it_is_mapped),
        ON_A_FRESH_HOST(growth_that_is_refused_leaves_its_room_to_a_smaller_need),
        ON_A_FRESH_HOST(higher_priority_takes_a_stopped_clusters_pages_and_not_a_running_ones),
        ON_A_FRESH_HOST(daemon_grows_for_a_stopped_cluster_and_allows_for_one_on_small_pages),
        ON_A_FRESH_HOST(outgrown_promise_whose_pages_are_gone_yields_to_a_neighbours),
        ON_A_FRESH_HOST(last_known_size_makes_no_pages_idle),
        ON_A_FRESH_HOST(short_growth_is_told_by_what_stopped_it),
        ON_A_FRESH_HOST(running_cluster_that_grows_yields_to_a_stopped_one_unless_its_priority_is_higher),
        ON_A_FRESH_HOST(promise_holds_at_a_boot_and_when_the_daemon_starts_late),
        ON_A_FRESH_HOST(promise_without_pages_yields_to_one_with_them),
        ON_A_FRESH_HOST(third_cluster_that_grows_does_not_put_a_promise_ahead_of_a_higher_priority),
        ON_A_FRESH_HOST(pages_taken_from_a_neighbour_are_never_promised_and_return_to_it),
        ON_A_FRESH_HOST(awaited_cluster_is_allowed_the_room_unless_that_could_do_harm),
        ON_A_FRESH_HOST(room_is_not_allowed_where_a_refused_cluster_could_start_on_its_neighbours_pages),
        ON_A_FRESH_HOST(successor_is_allowed_its_need_less_the_elders_grant_and_no_other_cluster_is),
        ON_A_FRESH_HOST(successor_is_allowed_nothing_that_would_start_it_beside_the_elder_on_a_thirds_pages),
        ON_A_FRESH_HOST(
            elder_keeps_its_promise_through_an_upgrade_and_has_its_pages_again_when_that_is_given_up),
        ON_A_FRESH_HOST(elder_that_asks_for_its_pages_does_not_come_last),
        ON_A_FRESH_HOST(elders_pages_go_back_without_a_wait_but_only_once_its_successor_is_in_service),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
