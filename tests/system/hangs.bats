#!/usr/bin/env bats
# A mount or a probe that hangs, a job that is killed, and a daemon that restarts or stands still.

load helpers
load check
load mishaps

setup() {
    pools_setup
    make_cluster db '' 'shared_buffers = 16MB' 'huge_pages = on'
}

teardown() {
    [[ -z ${T:-} ]] || { mend_mounts && mend_probes; }
    STARTED+=("${ASKERS[@]}")
    pools_teardown
}

# ask_later NAME [FLAG...]: its pid is added to ASKERS.
ask_later() {
    "$T/hugekeep" ask --config "$T/hugekeep.conf" --cluster "$@" >>"$T/ask.log" 2>&1 3>&- &
    ASKERS+=($!)
}

all_asks_succeed() {
    local pid
    for pid in "${ASKERS[@]}"; do
        ASKERS=("${ASKERS[@]:1}")
        wait "$pid"
    done
}

# db is healthy, and far is on a mount.
serve_beside_a_mount() {
    make_cluster far '' 'shared_buffers = 32MB'
    { section db && section far; } | configure
    private_mounts
    mount_cluster far
    hugekeep apply
    field_is plan far sizing exact
    FAR=$(field plan far pages)
}

@test "beside a cluster on a hung mount, every ask of a healthy one succeeds, and it starts" {
    serve_beside_a_mount
    start_daemon
    hang_mounts
    append_conf db 'shared_buffers = 64MB'
    for _ in {1..8}; do ask_later db --reserve; done
    all_asks_succeed
    for _ in {1..8}; do ask_later db; done
    all_asks_succeed
    pg db start
    is "$(($(<"$POOL/free_hugepages") - $(<"$POOL/resv_hugepages")))" "$FAR"
}

# Those among the private mounts that are neither the test's own nor the daemon's two.
strays_at_most() {
    local strays
    strays=$(pgrep --ns "$NAMESPACE" --nslist mnt | grep -cvxFf <(printf '%s\n' "${STARTED[@]}" "$DAEMON" "$SERVER"))
    ((strays <= $1)) || { echo "$strays processes are left" >&2 && return 1; }
}

# bats test_tags=slow
@test "a hung mount keeps its cluster's grant and one process at most, and all is well once it answers" {
    serve_beside_a_mount
    before=$(pool)
    start_daemon
    SERVER=$(pgrep -o -P "$DAEMON" -u "$(id -un hugekeep 2>/dev/null || echo nobody)")
    eventually strays_at_most 0
    hang_mounts
    for _ in 1 2 3; do
        contains "$(call io.hugekeep.GetStatus)" '"name":"far"'
        contains "$(call io.hugekeep.Ask '{"cluster":"far"}')" '"fits"'
    done
    PATIENCE=20 eventually strays_at_most 1
    contains "$(call io.hugekeep.Apply)" '"changed":false'
    pool_is "$before"
    eventually strays_at_most 1

    mend_mounts
    eventually strays_at_most 0
    eventually field_is status far sizing exact
    finds
    pool_is "$before"
}

# bats test_tags=slow
@test "a hung mount is no-answer, and its remedy is about the mount" {
    serve_beside_a_mount
    hang_mounts
    # Side by side, since each waits for the mount.
    field status far sizing_problem_id >"$T/problem" 3>&- &
    remedy=$(finding_of far stale-size remedy)
    wait $!
    is "$(<"$T/problem")" no-answer
    contains "${remedy,,}" mount
    for word in setting 'user =' 'owner read' postgresql.conf; do lacks "$remedy" "$word"; done
    mend_mounts
    # The mount takes a moment to answer again, and frees what hangs on it then.
    eventually strays_at_most 0
    finds
}

@test "a healthy cluster's Reserve is answered while another cluster's probe still hangs" {
    make_cluster slow '' 'shared_buffers = 16MB'
    { section db && gated_section slow; } | configure
    start_daemon
    hang_probes
    append_conf slow 'shared_buffers = 32MB'
    ask_later slow --reserve
    probe=$(hung_probe)
    append_conf db 'shared_buffers = 64MB'
    hugekeep ask --reserve --cluster db
    run ! is_gone "$probe"
    pg db start
    mend_probes
    all_asks_succeed
}

# Leaves an `ask --reserve` waiting for $PROBE, whose scratch directory is in $TMPDIR.
ask_in_mid_probe() {
    install -d -m 1777 "$T/scratch"
    export TMPDIR=$T/scratch
    gated_section db '[pool]' 'follow = no' | configure
    start_daemon
    hang_probes
    append_conf db 'shared_buffers = 64MB'
    ask_later db --reserve
    PROBE=$(hung_probe)
    contains "$(ls "$TMPDIR")" hugekeep-probe.
}

kill_job() {
    local job
    job=$(job_of_probe "$PROBE")
    kill -KILL "$job"
    eventually is_gone "$PROBE"
    mend_probes
}

# restart_daemon SIGNAL
restart_daemon() {
    kill "-$1" "$DAEMON"
    wait "$DAEMON" || true
    mend_probes
    eventually is_gone "$PROBE"
    start_daemon
}

scratch_is_empty() { prints_nothing ls -A "$TMPDIR"; }

# bats test_tags=slow
@test "ask --reserve outlasts a job that is killed" {
    ask_in_mid_probe
    kill_job
    all_asks_succeed
    pg db start
}

@test "ask --reserve outlasts a daemon that is restarted" {
    ask_in_mid_probe
    restart_daemon TERM
    all_asks_succeed
    pg db start
    PATIENCE=10 eventually scratch_is_empty
}

@test "ask --reserve outlasts a daemon that is killed and started again" {
    ask_in_mid_probe
    restart_daemon KILL
    all_asks_succeed
    pg db start
    PATIENCE=10 eventually scratch_is_empty
}

# bats test_tags=slow
@test "a killed job's scratch directory is gone after the next probe" {
    ask_in_mid_probe
    kill_job
    append_conf db 'shared_buffers = 32MB'
    hugekeep ask --reserve --cluster db
    PATIENCE=10 eventually scratch_is_empty
}

@test "a job that stands still is ended at its deadline, and its question is asked again" {
    fake_clock
    gated_section db '[pool]' 'follow = no' | configure
    start_daemon
    hang_probes
    append_conf db 'shared_buffers = 8MB'
    ask_later db --timeout 120
    PROBE=$(hung_probe)
    kill -STOP "$(job_of_probe "$PROBE")"
    mend_probes
    # Until SIGTERM, which a stopped job does not heed, and from there to SIGKILL.
    time_passes 35
    eventually grep -q 'is not done after' "$T/daemon.log"
    time_passes 5
    all_asks_succeed
    contains "$(<"$T/daemon.log")" 'is not done after'
}

# With a timeout of its own that no test outlasts, so that it ends only if it does not wait for that.
ask_patiently() { timeout 30 "$T/hugekeep" ask --config "$T/hugekeep.conf" --reserve --cluster db --timeout 86400; }

@test "with no daemon from the start, ask --reserve does not wait for one" {
    section db | configure
    run -1 ask_patiently
    contains "$output" 'no daemon is running'
    hugekeep apply
    run -0 ask_patiently
}

# bats test_tags=slow
@test "ask --reserve does not wait for a stopped daemon where the cluster's pages are in the pool" {
    section db | configure
    start_daemon
    kill -STOP "$DAEMON"
    run -0 ask_patiently
    pg db start
    pg db stop

    # Its grant is no answer once it needs more, or once the pool no longer holds it.
    append_conf db 'shared_buffers = 64MB'
    run ! hugekeep ask --reserve --cluster db --timeout 2
    sed -i '$d' "$T/home/db/postgresql.conf"
    set_pool 1
    run ! hugekeep ask --reserve --cluster db --timeout 2
}

@test "a hung mount that is taken away costs its cluster nothing more, though a process still hangs on it" {
    serve_beside_a_mount
    start_daemon
    hang_mounts
    contains "$(call io.hugekeep.GetStatus)" no-answer
    inside umount --lazy --no-canonicalize "$T/home/far"
    field_is plan far sizing exact
}

# ends COMMAND...: by itself, with any exit code of hugekeep's.
ends() {
    timeout 20 "$T/hugekeep" --config "$T/hugekeep.conf" "$@" &>"$T/output" ||
        (($? <= 3)) || { echo "$* hangs" >&2 && return 1; }
}

@test "a FIFO in place of any file of hugekeep's own hangs no command, and a stored one is set aside" {
    local name command
    section db | configure
    for name in state.json account.json last-good-given.json lock daemon.lock claims.lock hugekeep.pid; do
        echo "$name"
        hugekeep apply >/dev/null
        rm -f "run/$name"
        mkfifo "run/$name"
        ends status
        [[ $name != state.json ]] || contains "$(<"$T/output")" 'state.json: damaged'
        echo 'typo = 1' >>hugekeep.conf
        ends status
        section db | configure
        for command in check plan 'ask --size 2MB' apply release; do
            # shellcheck disable=SC2086 # a command line
            ends $command
        done
        [[ $name != *.json ]] || [[ -f run/$name && -p run/$name.unread ]]
        rm -f "run/$name"
    done
}
