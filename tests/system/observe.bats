#!/usr/bin/env bats
# A trial run: with observe = yes the daemon changes nothing, and logs what it would do.

load helpers
load check

setup() {
    pools_setup
    echo never >"$THP"
    make_cluster db '' 'shared_buffers = 16MB'
    observe yes
    NEED=$(field plan db pages)
}

teardown() { pools_teardown; }

observe() { section db '[pool]' "observe = $1" 'return_after = 0s' "${@:2}" | configure; }
times_logged() { grep -cF "$1" "$T/daemon.log"; }
is_logged() { grep -qF "$1" "$T/daemon.log"; }
has_written_nothing() { run -1 grep 'wrote ' "$T/daemon.log"; }

@test "through a start, a change, a request, a reload and a stop, nothing is written and each is logged" {
    start_daemon
    is_logged "observing (start): would set aside $NEED pages of 2MB for db"
    is_logged "would set the pool of 2MB from 0 to $NEED pages"
    is_logged "would set $THP from never to madvise"
    contains "$(hugekeep status)" 'only observing'
    contains "$(hugekeep check)" 'does change the host'
    is "$(hugekeep status --json | jq -c '[.observing, .clusters[0].next_start]')" '[true,"no-pool"]'

    run -1 hugekeep ask --reserve --cluster db
    contains "$output" 'observe = yes'
    is_logged "observing (reserve): would set aside $NEED pages"
    is "$(call io.hugekeep.Reserve '{"size_bytes":4194304}' | jq -c '.parameters | [.fits, .granted]')" '[false,false]'

    append_conf db 'shared_buffers = 32MB'
    eventually is_logged "(noticed change): would set aside $(field plan db pages) pages"
    pg db start
    eventually is_logged 'would let the kernel make pages of 2MB on demand'
    kill -HUP "$DAEMON"
    eventually is_logged 'observing (apply)'
    stop_daemon
    has_written_nothing
    is "$(pool) $(overcommit) $(thp) $(<"$SHM_GROUP")" '0 0 never 0'
}

@test "the same plan is logged once" {
    start_daemon
    for _ in 1 2 3; do
        kill -USR1 "$DAEMON"
        daemon_has_applied
    done
    append_conf db 'shared_buffers = 32MB'
    eventually is_logged "would set aside $(field plan db pages) pages"
    is "$(times_logged "would set aside $NEED pages")" 1
}

@test "root's apply still applies, and the daemon then neither repairs the pool nor gives it back" {
    start_daemon
    hugekeep apply
    is "$(pool) $(thp)" "$NEED madvise"
    append_conf db 'huge_pages = off'
    eventually is_logged "would set the pool of 2MB from $NEED to 0 pages"
    append_conf db 'huge_pages = try'
    set_pool 3
    eventually is_logged "would set the pool of 2MB from 3 to $NEED pages"
    has_written_nothing
    call io.hugekeep.Apply
    pool_is "$NEED"
}

@test "a reload ends the trial, and another begins one with no allowance left open" {
    start_daemon
    observe no 'on_demand = always' 'max_memory = 100MB'
    kill -HUP "$DAEMON"
    eventually overcommit_is $((50 - NEED))
    eventually pool_is "$NEED"
    observe yes 'on_demand = always'
    kill -HUP "$DAEMON"
    eventually overcommit_is 0
    pool_is "$NEED"
}
