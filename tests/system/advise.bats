#!/usr/bin/env bats
# `hugekeep advise`, against /proc and against a real restart.

load helpers

setup() { pools_setup; }
teardown() { pools_teardown; }

advice() { hugekeep advise --for 1s --json | jq -cr ".clusters[] | select(.name == \"db\") | $1"; }

verdict_is() { is "$(advice .verdict)" "$1"; }

# within PERCENT GOT TRUE
within() {
    echo "$2, and in truth $3"
    ((100 * ($2 - $3) <= $1 * $3 && 100 * ($3 - $2) <= $1 * $3))
}

page_tables() {
    local pid
    for pid in "$(postmaster db)" $(pgrep -P "$(postmaster db)"); do cat "/proc/$pid/status"; done |
        awk '/^VmPTE/ { kilobytes += $2 } END { print kilobytes * 1024 }'
}

sleepers_are() { is "$(sql db "select count(*) from pg_stat_activity where wait_event = 'PgSleep'")" "$1"; }

# connect COUNT: sessions that read the whole table, and stay.
connect() {
    sql db "select pg_prewarm('t')"
    printf '%s\n' "select pg_prewarm('t'), count(*) from t;" 'select pg_sleep(600);' >script
    "$DEBIAN_BIN/pgbench" -n -h "$T/home/db" -U postgres postgres -c "$1" -t 1 -f script &>/dev/null 3>&- &
    end_later $!
    eventually sleepers_are "$1"
}

# bats test_tags=slow
@test "its page tables are those of /proc, and its forecast is what a restart on huge pages shows" {
    make_cluster db '' 'shared_buffers = 700MB' 'max_connections = 64' 'max_parallel_workers_per_gather = 0' autovacuum=off
    section db | configure
    pg db start
    sql db "create extension pg_prewarm;
        create unlogged table t with (fillfactor = 10) as select repeat('x', 700) from generate_series(1, 80000)"
    connect 60
    local before
    before=$(advice .)
    within 10 "$(jq .page_table_bytes <<<"$before")" "$(page_tables)"
    within 35 "$(jq .page_table_bytes_at_most <<<"$before")" "$(page_tables)"
    is "$(jq -c '[.verdict, .next_command, .pinned_bytes / 2097152]' <<<"$before")" \
        "[\"worth-it\",\"hugekeep apply\",$(field plan db pages)]"
    pool_is 0
    [[ ! -e $T/run ]]

    hugekeep apply
    pg db restart
    on_huge_pages db
    connect 60
    within 15 "$(jq .page_table_bytes_on_huge_pages <<<"$before")" "$(page_tables)"
    within 10 "$(advice .page_table_bytes)" "$(page_tables)"
    is "$(advice '[.verdict, .next_command] | join(" ")')" 'worth-it hugekeep check'
}

# bats test_tags=slow
@test "a small quiet cluster is not worth it, until new backends keep starting" {
    make_cluster db '' 'shared_buffers = 240MB' 'max_connections = 20'
    section db | configure
    pg db start
    run -0 hugekeep advise --for 1s
    contains "$output" 'db: Not worth it.'
    contains "$output" '0 started while it was watched for 1 s, which is too few to give a rate'
    is "$(advice '[.verdict, .new_backends_per_minute, .new_backends_seen, .watched_seconds]')" '["not-worth-it",null,0,1]'

    "$DEBIAN_BIN/pgbench" -n -h "$T/home/db" -U postgres postgres -C -T 120 -f <(echo 'select 1') &>/dev/null 3>&- &
    end_later $!
    eventually verdict_is worth-it
    contains "$(advice .reason)" 'new backends start'
}

@test "the watch counts each new backend, and shows its progress on a terminal" {
    make_cluster db '' autovacuum=off
    section db | configure
    pg db start
    script -qefc "$T/hugekeep advise --config $T/hugekeep.conf --for 4s" terminal </dev/null >/dev/null 3>&- &
    local watcher=$!
    eventually grep -qs 'counting new backends .* 1 of 4 s' terminal
    "$DEBIAN_BIN/pgbench" -n -h "$T/home/db" -U postgres postgres -C -t 5 -f <(echo 'select pg_sleep(0.05)')
    wait "$watcher"
    # pgbench makes one more connection to begin with, which may be too short to be seen.
    grep -E 'a minute; [56] started while it was watched for 4 s' terminal
}

@test "--for takes a time from a second to an hour" {
    local value
    for value in 10 0s 2h soon; do
        run -2 hugekeep advise --for "$value"
        contains "$output" 'from 1s to 1h'
    done
}

@test "a stopped cluster is judged by its settings, and what is not known is null" {
    make_cluster db '' 'shared_buffers = 1GB' 'huge_pages = off'
    section db | configure
    is "$(advice '[.verdict, .page_table_bytes, .new_backends_per_minute]')" '["marginal",null,null]'
    append_conf db 'max_connections = 1000'
    is "$(advice .verdict)" worth-it
    local command
    command=$(advice .next_command)
    contains "$($command)" 'Would set'

    append_conf db "shared_buffers = 'much'"
    run -0 hugekeep advise
    contains "$output" 'db: No verdict. It cannot be judged'
    is "$(advice .verdict)" null
}

@test "any user gets it from the daemon" {
    make_cluster db
    section db | configure
    start_daemon
    pg db start
    as "$NEIGHBOUR" "$T/hugekeep" advise --for 1s --json |
        jq -en 'input.clusters[] | select(.name == "db") | .verdict == "not-worth-it" and .page_table_bytes > 0'
}
