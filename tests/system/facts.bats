#!/usr/bin/env bats
# What holds now is told apart from what is planned, and from what holds on another host.
# shellcheck disable=SC2016 # jq expands its own

load helpers
load check

setup() { pools_setup; }
teardown() { pools_teardown; }

reserve_is() { is "$(hugekeep status --json | jq -c '.reserves[0] | [.granted, .granted_after_apply]')" "$1"; }
fits_is() { field_is status db 'next_start_fits as $now | "\($now) \(.fits_after_apply)"' "$1"; }

@test "a reserve is granted only once the pool holds it" {
    printf '[reserve vm]\nsize = 200M\n' | configure
    reserve_is '[false,true]'
    hugekeep apply
    reserve_is '[true,true]'
    set_pool 99
    reserve_is '[false,true]'
    printf '[pool]\nmax_memory = 199M\n[reserve vm]\nsize = 200M\n' | configure
    reserve_is '[false,false]'
}

@test "a reserve is short where a cluster has mapped the pages that would cover it" {
    make_cluster db '' 'huge_pages = on'
    section db | configure
    hugekeep apply
    pg db start
    set_pool 110
    section db '[reserve vm]' 'size = 200M' | configure
    finds reserve-short
    reserve_is '[false,true]'
    follow reserve-short
    finds
    reserve_is '[true,true]'
}

@test "a cluster that would fit after an apply is told from one that fits, by the daemon too" {
    make_cluster db '' 'shared_buffers = 16MB'
    section db '[pool]' 'max_memory = 100MB' 'follow = no' '[reserve vm]' 'size = 2MB' | configure
    fits_is 'false true'
    start_daemon
    fits_is 'true true'
    set_pool 0
    fits_is 'false true'
    reserve_is '[false,true]'
    append_conf db 'shared_buffers = 128MB'
    eventually fits_is 'false false'
}

# interrupted_apply SIGNAL [FLAG...]: the signal arrives with the first write to the pool.
interrupted_apply() {
    strace -f -o "$T/calls" -P /proc/sys/vm/nr_hugepages -P "$POOL/nr_hugepages" -e trace=write \
        -e "inject=write:signal=$1:when=1" "$T/hugekeep" apply --config "$T/hugekeep.conf" "${@:2}"
}

@test "growth that a signal ends is interrupted, and not put down to fragmentation" {
    make_cluster db '' 'shared_buffers = 600MB'
    section db '[reserve vm]' 'size = 300MB' | configure
    for signal in SIGINT SIGTERM; do
        run -1 --separate-stderr interrupted_apply "$signal" --json
        is "$(jq -c '[.clusters[], .reserves[] | select(.name == "db" or .name == "vm") | .reason_id]' <<<"$output")" \
            '["interrupted","interrupted"]'
        lacks "$output" fragment
    done
    run -1 interrupted_apply SIGINT
    lacks "$output" fragment
    pool_is 0

    lacks "$(findings)" fragment
    follow next-start-short
    finds
}

@test "plan refuses a setting that PostgreSQL does not have, and names the one that is meant" {
    make_cluster db
    for way in '' --estimate "-D $T/home/db" "-D $T/home/db --estimate"; do
        # shellcheck disable=SC2086 # flags
        run -2 hugekeep plan $way -c shared_bufers=8GB
        contains "$output" shared_bufers
        contains "$output" 'shared_buffers? PostgreSQL cannot start with that config. Correct it'
        contains "$output" shared_buffers
    done
    run -2 hugekeep plan --estimate -c shared_buffers=1GB -c max_conections=500
    contains "$output" max_connections
}

@test "plan takes real settings that do not bear on the size, and an extension's" {
    for way in '' --estimate; do
        run -0 --separate-stderr hugekeep plan --json $way -c Shared_Buffers=256MB -c work_mem=64MB \
            -c log_min_duration_statement=1s -c DateStyle=iso -c auto_explain.log_analyze=on
        is "$(jq '.clusters[0].shared_buffers_bytes' <<<"$output")" $((256 << 20))
    done
}

# formats_with GID FLAG...: those in which the plan gives that gid.
formats_with() {
    local format plan found=()
    for format in json text sysctl cmdline; do
        plan=$(hugekeep plan --format "$format" "${@:2}") || return
        if grep -qE "shm_group.*\b$1\b" <<<"$plan"; then found+=("$format"); fi
    done
    echo "${found[*]}"
}

@test "a plan for another host gives no gid of this one's" {
    make_cluster db
    gid=$(id -g "$OWNER")
    for group in auto "$(id -gn "$OWNER")"; do
        section db '[kernel]' "shm_group = $group" | configure
        is "$(formats_with "$gid")" 'json text sysctl cmdline'
        prints_nothing formats_with "$gid" --memory 64GB
        prints_nothing formats_with "$gid" --memory 64GB -c shared_buffers=8GB
        is "$(hugekeep plan --memory 64GB --json | jq -c '[has("shm_group_wanted"), .shm_group_wanted]')" '[true,null]'
    done
    section db '[kernel]' 'shm_group = 4242' | configure
    is "$(formats_with 4242 --memory 64GB)" 'json text sysctl cmdline'
}
