#!/usr/bin/env bats
# A pool that was set by hand fits `a`, which has huge_pages = on. Whatever hugekeep does, `a` starts as it
# would without it; and whatever befalls the daemon's files and jobs, it can still undo what it did.

load helpers
load check
load mishaps

setup() {
    pools_setup
    make_cluster a '' 'huge_pages = on'
    section a '[pool]' 'max_memory = 400MB' | configure
    NEED=$(field plan a pages)
}

teardown() {
    [[ -z ${T:-} ]] || mend_probes
    pools_teardown
}

is_allowed() { (($(overcommit) > 0)); }

# A change to a's config opens the allowance, and another user maps 21 pages before the daemon has looked.
stranger_uses_the_allowance() {
    set_pool "$NEED"
    gated_section a '[pool]' 'max_memory = 400MB' | configure
    start_daemon
    pg a start
    hang_probes
    sql a "alter system set work_mem = '5MB'"
    eventually is_allowed
    hung_probe
    cp "$TOOLS/hold_pages" "$T/"
    setpriv --reuid "$NEIGHBOUR" "$T/hold_pages" 21 >"$T/held" 3>&- &
    HOLDER=$!
    end_later "$HOLDER"
    eventually test -s "$T/held"
    mend_probes
}

daemon_has_made_up_for_it() { is "$(pool) $(<"$POOL/surplus_hugepages") $(overcommit)" "$((NEED + 21)) 0 0"; }

@test "after another user's use of the allowance, a stopped cluster starts with the daemon stopped or restarted" {
    stranger_uses_the_allowance
    eventually daemon_has_made_up_for_it
    pg a stop
    stop_daemon
    pg a start
    pg a stop
    start_daemon
    pg a start

    kill "$HOLDER"
    touch "$T/home/a/wake"
    eventually pool_is "$NEED"
}

@test "after another user's use of the allowance, a crash is survived with the overcommit set to 0" {
    stranger_uses_the_allowance
    eventually daemon_has_made_up_for_it
    server=$(postmaster a)
    kill -STOP "$DAEMON"
    echo 0 >"$POOL/nr_overcommit_hugepages"
    crash_backend a
    is "$(postmaster a)" "$server"
}

@test "a daemon that stops makes up for a use of the allowance that it had not seen yet" {
    set_pool "$NEED"
    section a '[pool]' 'max_memory = 400MB' 'on_demand = always' | configure
    start_daemon
    pg a start
    kill -STOP "$DAEMON"
    hold_pages 21
    pg a stop
    stop_daemon
    daemon_has_made_up_for_it
    pg a start
}

@test "a size that was set by hand in the meantime is what release leaves" {
    hugekeep apply
    set_pool 10
    hugekeep apply
    pool_is "$NEED"
    hugekeep release
    pool_is 10
}

@test "a reservation that is too large for a hand-set pool leaves that pool free" {
    set_pool "$NEED"
    section a 'enabled = no' '[pool]' 'max_memory = 400MB' | configure
    start_daemon
    hugekeep ask --reserve --size 200MB
    hold_pages 100
    call io.hugekeep.Apply
    pg a start
}

@test "surplus under the administrator's own overcommit is left alone" {
    echo 30 >"$POOL/nr_overcommit_hugepages"
    # Before the daemon, for which a server's start is a change that opens its own allowance.
    hugekeep apply
    pg a start
    start_daemon
    hold_pages 21
    stop_daemon
    start_daemon
    is "$(pool) $(<"$POOL/surplus_hugepages") $(overcommit)" "$NEED 21 30"
    is "$(findings | jq 'any(.severity == "critical")')" false
    crash_backend a
}

# account_is_lost_by COMMAND...: the daemon's copy stands in, so everything is still undone.
account_is_lost_by() {
    echo never >"$THP"
    section a '[pool]' 'max_memory = 400MB' 'on_demand = always' | configure
    start_daemon
    is_allowed
    "$@"
    stop_daemon
    overcommit_is 0
    hugekeep release
    is "$(pool) $(thp) $(<"$SHM_GROUP")" '0 never 0'
}

empty_the_account() {
    : >"$HUGEKEEP_RUNTIME_DIR/account.json"
    finds
    next_tick
    eventually test -s "$HUGEKEEP_RUNTIME_DIR/account.json"
}

delete_the_account_and_apply() {
    kill -STOP "$DAEMON"
    rm "$HUGEKEEP_RUNTIME_DIR/account.json"
    hugekeep apply
}

@test "an account that is emptied under the daemon comes back" {
    fake_clock
    account_is_lost_by empty_the_account
}

@test "an apply goes by the daemon's copy of an account that was deleted" {
    account_is_lost_by delete_the_account_and_apply
}

@test "with no daemon, a deleted account beside an allowance is a warning" {
    section a '[pool]' 'max_memory = 400MB' 'on_demand = always' | configure
    start_daemon
    kill -KILL "$DAEMON"
    wait "$DAEMON" || true
    rm "$HUGEKEEP_RUNTIME_DIR/account.json"
    contains "$(finding unseen message)" 'account.json was deleted'
    run -0 hugekeep release
    contains "$output" 'account.json was deleted'
}

# bats test_tags=slow
@test "a Reserve that began with the old config does not undo an apply" {
    gated_section a '[reserve vm]' 'size = 100MB' | configure
    start_daemon
    hang_probes
    hugekeep ask --reserve --cluster a 3>&- &
    asker=$!
    probe=$(hung_probe)
    # The job stands still in place of its probe, for whose lock apply would wait.
    job=$(job_of_probe "$probe")
    kill -STOP "$job"
    mend_probes
    section a | configure
    hugekeep apply
    pool_is "$NEED"
    : >"$T/daemon.log"
    kill -CONT "$job"
    eventually is_gone "$job"
    wait "$asker"
    call io.hugekeep.Reserve '{"cluster":"a"}'
    pool_is "$NEED"
    run -1 grep -a 'to .*/nr_hugepages' "$T/daemon.log"
}

@test "a changed file gets its allowance while a growth holds the lock" {
    section a '[pool]' 'max_memory = 1GB' | configure
    start_daemon
    freeze_next_growth "$NEED"
    hugekeep ask --reserve --size 800MB >"$T/ask.log" 3>&- &
    asker=$!
    eventually test -s "$T/frozen"

    append_conf a 'shared_buffers = 140MB'
    PATIENCE=20 eventually overcommit_is $((512 - 400 - NEED))
    kill -CONT "$(<"$T/frozen")"
    wait "$asker"
    eventually overcommit_is 0
}
