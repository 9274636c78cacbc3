#!/usr/bin/env bats
# apply and release, on the real kernel with real servers.

load helpers
load mishaps

setup() {
    pools_setup
    make_cluster a "" "huge_pages = on"
    section a | configure
    NEED=$(field plan a pages)
}

teardown() { pools_teardown; }

@test "the pool is exact: the server starts with none to spare, and not with one fewer" {
    run -0 hugekeep plan
    pool_is 0
    run -0 hugekeep apply
    pool_is "$NEED"
    pg a start
    on_huge_pages a
    field_is status a on_huge_pages true
    field_is status a next_start_fits true
    is "$(hugekeep status --json | jq '.pools[] | select(.default) | .available')" 0
    pg a stop
    set_pool $((NEED - 1))
    run ! pg a start
    run -1 hugekeep ask --cluster a
}

@test "a second apply writes nothing, and says so" {
    is "$(hugekeep apply --json | jq .changed)" true
    run -0 strace -f -o "$T/calls" -e trace=openat "$T/hugekeep" apply --config "$T/hugekeep.conf" --json
    is "$(jq -c '[.changed, .changes]' <<<"$output")" "[false,[]]"
    run -1 grep -E '"/(sys|proc)/.*O_WRONLY' "$T/calls"
}

@test "THP and the group are set, and release restores everything" {
    echo never >"$THP"
    run -0 hugekeep apply
    contains "$output" "were set to never"
    is "$(thp) $(<"$SHM_GROUP")" "madvise $(id -g "$OWNER")"
    run -0 hugekeep release
    is "$(thp) $(<"$SHM_GROUP") $(pool)" "never 0 0"
}

@test "a group that is set already, and thp = keep, are left alone" {
    echo 4242 >"$SHM_GROUP"
    echo always >"$THP"
    section a "[kernel]" "thp = keep" | configure
    hugekeep apply
    is "$(thp) $(<"$SHM_GROUP")" "always 4242"
}

@test "a wrong config is exit 2 and changes nothing" {
    section a "[pool]" "max_memroy = 10%" | configure
    run -2 hugekeep apply
    contains "$output" "hugekeep.conf:5"
    contains "$output" max_memory
    is "$(pool) $(<"$SHM_GROUP")" "0 0"
}

@test "whole clusters only, by priority" {
    make_cluster b
    { section a && section b "priority = 1" "[pool]" "max_memory = $((NEED * 3))MB"; } | configure
    run -1 hugekeep apply
    contains "$output" "a: needs $NEED pages"
    contains "$output" "postgresql.conf:"
    pool_is "$NEED"
    field_is plan b granted true
}

@test "a running server keeps its pages whatever is asked, and recovers from a crash" {
    hugekeep apply
    pg a start
    append_conf a "shared_buffers = 16MB"
    hugekeep apply
    pool_is "$NEED"
    run -0 hugekeep release
    contains "$output" "a is running"
    pool_is "$NEED"
    crash_backend a
    on_huge_pages a
    pg a stop
    hugekeep release
    pool_is 0
}

@test "growth that cannot be had keeps the grant" {
    hugekeep apply
    append_conf a "shared_buffers = 4TB"
    run -1 hugekeep apply
    contains "$output" "it keeps the $NEED"
    pool_is "$NEED"
}

@test "a half-saved config and a missing data directory keep the last grant, until released" {
    hugekeep apply
    append_conf a "shared_buffers = '1G"
    run -0 hugekeep apply
    contains "$output" "its size is the last one known"
    field_is plan a sizing last
    rm -r "$T/home/a"
    hugekeep apply
    pool_is "$NEED"
    hugekeep release --cluster a
    pool_is 0
}

@test "a neighbour's pages and a pool that was there before survive apply and release" {
    set_pool 30
    hold_pages 20
    hugekeep apply
    pool_is $((NEED + 20))
    pg a start && pg a stop
    hugekeep release
    pool_is 30
    is "$(<"$POOL/surplus_hugepages")" 0
}

@test "a larger pool that was there before serves the cluster, and only adopt trims it" {
    set_pool 200
    hugekeep apply
    pool_is 200
    section a "[pool]" "adopt = yes" | configure
    hugekeep apply
    pool_is "$NEED"
}

@test "a neighbour counts against [reserve] first" {
    section a "[reserve guests]" "size = 100MB" | configure
    hugekeep apply
    pool_is $((NEED + 50))
    hold_pages 40
    hugekeep apply
    pool_is $((NEED + 50))
    hold_pages 15
    hugekeep apply
    pool_is $((NEED + 55))
}

@test "the static equivalents are the plan's" {
    run -0 hugekeep plan --format sysctl
    is "${lines[0]}; ${lines[1]}" "vm.nr_hugepages = $NEED; vm.hugetlb_shm_group = $(id -g "$OWNER")"
    run -0 hugekeep plan --format cmdline
    contains "$output" "hugepagesz=2M hugepages=$NEED transparent_hugepage=madvise"
}

@test "the two-line config does not double up once the cluster is there" {
    printf 'shared_buffers = 256MB\nextension_overhead = 20MB\n' | configure
    hugekeep apply
    before=$(pool)
    start_daemon
    append_conf a "shared_buffers = 256MB"
    pg a start
    hugekeep ask --reserve -D "$T/home/a"
    pool_is "$before"
    field_is status "$T/home/a" pages "$before"
    has_no_cluster status default
}

@test "a hand-started cluster is remembered, and forgotten after a boot without it" {
    configure </dev/null
    set_pool "$NEED"
    pg a start
    hugekeep apply --state-dir "$T/state"
    pg a stop
    pretend_reboot
    hugekeep apply --state-dir "$T/state"
    pool_is "$NEED"
    pretend_reboot
    hugekeep apply --state-dir "$T/state"
    pool_is 0
}

@test "a state file of format 1 opens whole" {
    configure </dev/null
    mkdir "$T/state"
    sed "s/\"uid\": 101/\"uid\": $(id -u "$OWNER")/" "$BATS_TEST_DIRNAME/../data/state-1.json" >"$T/state/state.json"
    run -0 --separate-stderr hugekeep apply --state-dir "$T/state" --json
    is "$(jq -c '.clusters[] | select(.managed) | [.name, .version, .sizing, .segment_bytes, .pages]' <<<"$output")" \
        '["/nonexistent/patroni",16,"last",149544960,72]'
    pool_is 72
    is "$(jq -S '.clusters[0] | del(.uid, .ran, .ran_last_boot, .mount)' "$T/state/state.json")" \
        "$(jq -S '.clusters[0] | del(.uid, .ran, .ran_last_boot)' "$BATS_TEST_DIRNAME/../data/state-1.json")"
}

@test "a damaged state file is set aside, and the clusters are served" {
    mkdir "$T/state"
    echo '{"version": 1, "clus' >"$T/state/state.json"
    run -0 hugekeep apply --state-dir "$T/state"
    contains "$output" "state.json: damaged"
    pool_is "$NEED"
    [[ -s $T/state/state.json.unread ]]
}

@test "without root, apply says what it lacks" {
    run -3 as "$OWNER" "$T/hugekeep" apply --config "$T/hugekeep.conf"
    contains "$output" "as root"
    run -3 as "$OWNER" "$T/hugekeep" apply --config "$T/hugekeep.conf" --runtime-dir "$T/home/run"
    contains "$output" "Permission denied"
    pool_is 0
}

@test "a data directory that was moved keeps its one grant" {
    configure </dev/null
    append_conf a "huge_pages = try" "unix_socket_directories = '.'"
    pg a start
    hugekeep apply
    pg a stop
    mv "$T/home/a" "$T/home/b" && mv "$T/a.bin" "$T/b.bin"
    pg b start
    hugekeep apply
    pool_is "$NEED"
}
