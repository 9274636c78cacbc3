#!/usr/bin/env bats
# THP for shared memory: the setting, the switches that override it, and what each server is on.
# shellcheck disable=SC2016 # jq expands its own

load helpers
load check

SIZE_SWITCHES=/sys/kernel/mm/transparent_hugepage/hugepages-2048kB

setup() { tree_or_pools_setup; }
teardown() { pools_teardown; }

# shmem_after_apply BEFORE [LINE...]
shmem_after_apply() {
    hugekeep release >/dev/null
    echo "$1" >"$THP_SHMEM"
    printf '%s\n' '[kernel]' "${@:2}" | configure
    hugekeep apply >/dev/null
    thp_shmem
}

@test "never becomes advise, and release or keep puts it back" {
    is "$(shmem_after_apply never)" advise
    is "$(hugekeep status --json | jq -r .thp_shmem)" advise
    hugekeep release
    is "$(thp_shmem)" never

    hugekeep apply
    printf '[kernel]\nthp_shmem = keep\n' | configure
    hugekeep apply
    is "$(thp_shmem)" never
}

@test "any other mode is left, and so is never under thp = never or keep" {
    for mode in deny always within_size; do
        is "$(shmem_after_apply "$mode")" "$mode"
        finds
    done
    is "$(shmem_after_apply never 'thp = never')" never
    is "$(shmem_after_apply never 'thp = keep')" never
}

@test "tree: a switch for one size that overrides the config is a finding" {
    put "$THP_SHMEM" 'always within_size [advise] never deny force'
    put "${THP%/*}/hpage_pmd_size" 2097152
    put "$SIZE_SWITCHES/enabled" 'always [inherit] madvise never'
    put "$SIZE_SWITCHES/shmem_enabled" 'always [inherit] within_size advise never'
    finds

    put "$SIZE_SWITCHES/enabled" '[always] inherit madvise never'
    finds thp-mode
    contains "$(finding thp-mode message)" "$SIZE_SWITCHES/enabled says always"
    follow thp-mode thp
    finds

    configure </dev/null
    put "$SIZE_SWITCHES/enabled" 'always inherit [madvise] never'
    put "$SIZE_SWITCHES/shmem_enabled" 'always inherit within_size advise [never]'
    finds thp-mode
    is "$(quoted thp-mode echo)" "echo inherit >$SIZE_SWITCHES/shmem_enabled"
    follow thp-mode thp_shmem
    finds
}

# start_with_library: under whatever pool there is.
start_with_library() {
    as "$OWNER" "$T/hugekeep" exec -- "$DEBIAN_BIN/pg_ctl" -sw -D "$T/home/db" -l "$T/home/db.log" start 3>&-
}

backing_is() {
    field_is status db 'backing as $backing | "\($backing) \(.on_huge_pages)"' "$1 $2"
    is "$(hugekeep status --format prometheus | grep '^hugekeep_cluster_backing.* 1$')" \
        "hugekeep_cluster_backing{cluster=\"db\",backing=\"$1\"} 1"
}

@test "status, check and the metrics tell what a server is on" {
    make_cluster db '' 'shared_buffers = 64MB' 'huge_pages = try'
    section db | configure
    field_is status db backing null
    hugekeep apply
    pages=$(pool)
    pg db start
    backing_is pool true
    finds
    pg db stop

    # A pool that is set by hand, and no one's grant: there is no account in this directory.
    export HUGEKEEP_RUNTIME_DIR=$T/other-run
    set_pool $((pages - 3))
    start_with_library
    backing_is mixed false
    contains "$(finding fell-back message)" "has only $((pages - 3)) pages of the pool"
    pg db stop

    set_pool 0
    start_with_library
    backing_is thp false
    contains "$(finding fell-back message)" 'runs on transparent huge pages'
    lacks "$(finding fell-back remedy)" convert
    pg db stop

    pg db start
    backing_is small false
}

@test "the remedy for a server on small pages offers convert only where that works" {
    make_cluster db '' 'shared_buffers = 64MB' 'huge_pages = try'
    section db | configure
    echo advise >"$THP_SHMEM"
    pg db start
    command=$(quoted fell-back 'hugekeep convert')
    $command
    backing_is thp false
    lacks "$(finding fell-back remedy)" convert

    pg db restart
    echo deny >"$THP_SHMEM"
    lacks "$(finding fell-back remedy)" convert
    run ! hugekeep convert --cluster db
}

@test "a reservation of a part takes the room that is left, and no neighbour's grant" {
    make_cluster db '' 'shared_buffers = 16MB'
    section db '[pool]' 'max_memory = 100MB' | configure
    start_daemon
    granted=$(pool)
    is "$(call io.hugekeep.Reserve '{"size_bytes":209715200}' | jq -r .parameters.unclaimed)" 0
    is "$(call io.hugekeep.Reserve '{"size_bytes":209715200,"partial":true}' |
        jq -r '.parameters | "\(.fits) \(.unclaimed)"')" "false $((50 - granted))"
    pool_is 50
}
