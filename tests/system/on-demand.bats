#!/usr/bin/env bats
# Starts that do not ask: pg_ctl, with huge_pages = on, and with neither the library nor a drop-in.
# REPEATS=20 goes through each way of starting 20 times.
# shellcheck disable=SC2016 # jq expands its own

load helpers
load check
load mishaps

setup() {
    pools_setup
    make_cluster db '' 'shared_buffers = 16MB' 'huge_pages = on'
    serve_with
}

teardown() {
    [[ -z ${T:-} ]] || mend_probes
    pools_teardown
}

# serve_with [LINE...]: the config.
serve_with() { section db '[pool]' "max_memory = ${LIMIT:-800MB}" "$@" | configure; }
repeats() { seq "${REPEATS:-1}"; }
need() { field plan "${1:-db}" pages; }
on_demand() { hugekeep status --json | jq '.pools[0].on_demand'; }

# has_settled [OVERCOMMIT]: db is on huge pages that are permanent, and the allowance is gone.
has_settled() {
    on_huge_pages db && is "$(<"$POOL/surplus_hugepages") $(overcommit)" "0 ${1:-0}"
}

# And then the daemon, as if it were installed beside it.
start_on_small_pages() {
    append_conf db 'huge_pages = try'
    pg db start
    append_conf db 'huge_pages = on'
    start_daemon
}

start_afresh() {
    stop_daemon
    pg db stop
    hugekeep release >/dev/null
}

@test "installed beside a running cluster, its plain restart is on huge pages" {
    for _ in $(repeats); do
        start_on_small_pages
        is "$(pool) $(overcommit) $(on_demand)" "0 $(need) $(need)"
        pg db restart
        PATIENCE=30 eventually has_settled
        pool_is "$(need)"
        crash_backend db
        start_afresh
    done
}

@test "a start that depends on the allowance is not said to fit" {
    start_on_small_pages
    field_is status db 'next_start_fits as $fits | "\($fits) \(.next_start_on_demand)"' 'false true'
    contains "$(hugekeep status)" "may make another $(need) pages"
    run -1 hugekeep ask --cluster db
    contains "$output" 'on demand'
    is "$(finding next-start-short severity)" warning
    contains "$(hugekeep status --format prometheus)" 'hugekeep_cluster_next_start_on_demand{cluster="db"} 1'
    follow next-start-short
    finds fell-back
    eventually overcommit_is 0
}

@test "a restart right after ALTER SYSTEM is on huge pages" {
    start_daemon
    pg db start
    for round in $(repeats); do
        sql db "alter system set shared_buffers = '$((16 + 30 * round))MB'"
        pg db restart
        PATIENCE=30 eventually has_settled
        pool_is "$(need)"
    done
}

@test "the allowance is there before any probe has answered" {
    gated_section db '[pool]' 'max_memory = 800MB' | configure
    start_daemon
    pg db start
    hang_probes
    append_conf db 'shared_buffers = 200MB'
    hung_probe
    is "$(($(pool) + $(overcommit)))" 400
    pg db restart
    mend_probes
    eventually has_settled
}

# restore SHARED_BUFFERS: slowly, and the control file last.
restore() {
    local data=$T/home/db
    tar -C "$T/backup" --exclude=pg_control -c . | as "$OWNER" tar -C "$data" -x
    append_conf db "shared_buffers = $1"
    eventually field_is status db sizing_problem_id missing
    as "$OWNER" cp "$T/backup/global/pg_control" "$data/global/"
}

@test "a backup with larger shared_buffers, restored into the emptied directory, starts on huge pages" {
    cp -a "$T/home/db" "$T/backup"
    start_daemon
    for round in $(repeats); do
        find "$T/home/db" -mindepth 1 -delete
        eventually jq -en 'input | .changed_usec == 0 and .records[0].fault == "missing"' "$HUGEKEEP_RUNTIME_DIR/account.json"
        restore "$((16 + 30 * round))MB"
        pg db start
        PATIENCE=30 eventually has_settled
        pool_is "$(need)"
        pg db stop
    done
}

@test "the end of a restore is noticed, though nothing starts" {
    cp -a "$T/home/db" "$T/backup"
    start_daemon
    rm -r "$T/home/db/global/pg_control"
    call io.hugekeep.Apply
    append_conf db 'shared_buffers = 100MB'
    call io.hugekeep.Apply
    inode=$(printf %x "$(stat -c %i "$T/home/db/global")")
    grep -qs "^inotify wd:.* ino:$inode " "/proc/$DAEMON"/fdinfo/*
    cp -a "$T/backup/global/pg_control" "$T/home/db/global/"
    eventually pool_is "$(need)"
    eventually overcommit_is 0
}

@test "a cluster that does not start at boot is started by pg_ctl, as Pacemaker does" {
    version=$(basename "${DEBIAN_BIN%/bin}")
    install -d -o "$OWNER" "$T/etc/$version/db"
    append_conf db "data_directory = '$T/home/db'"
    mv "$T/home/db/postgresql.conf" "$T/etc/$version/db/"
    echo manual >"$T/etc/$version/db/start.conf"
    configure </dev/null
    private_mounts
    inside mount --bind "$T/etc" /etc/postgresql
    start_daemon
    is "$(pool) $(overcommit)" "0 $(need "$version/db")"
    field_is status "$version/db" next_start_on_demand true
    pg db start -o "-c config_file=$T/etc/$version/db/postgresql.conf"
    eventually has_settled
}

# bats test_tags=slow
@test "a backend's crash right after the pool was lowered is survived" {
    append_conf db 'shared_buffers = 128MB'
    for _ in $(repeats); do
        start_daemon
        pg db start
        server=$(postmaster db)
        eventually jq -en "input | .records[0].pid == $server" "$HUGEKEEP_RUNTIME_DIR/account.json"
        set_pool 10
        crash_backend db
        is "$(postmaster db)" "$server"
        PATIENCE=30 eventually has_settled
        pool_is "$(need)"
        start_afresh
    done
}

# bats test_tags=slow
@test "a pool that is lowered through another /proc is repaired without waiting for the tick" {
    start_daemon
    pg db start
    eventually jq -en "input | .records[0].pid == $(postmaster db)" "$HUGEKEEP_RUNTIME_DIR/account.json"
    for _ in 1 2 3; do
        unshare --mount --mount-proc sysctl -q vm.nr_hugepages=1
        eventually pool_is "$(need)"
    done
    is "$(grep -c 'nr_overcommit_hugepages for root (lowered pool' "$T/daemon.log")" 3
}

@test "the allowance goes on top of the administrator's value, and goes when the daemon stops" {
    echo 7 >"$POOL/nr_overcommit_hugepages"
    append_conf db 'shared_buffers = 32MB'
    start_on_small_pages
    overcommit_is $((7 + $(need)))
    is "$(on_demand)" "$(need)"
    echo 3 >"$POOL/nr_overcommit_hugepages"
    touch "$T/home/db/wake"
    eventually overcommit_is $((3 + $(need)))
    stop_daemon
    overcommit_is 3
}

@test "a daemon that stops first makes permanent what a server has just mapped" {
    start_on_small_pages
    kill -STOP "$DAEMON"
    pg db restart
    is "$(<"$POOL/surplus_hugepages")" "$(need)"
    stop_daemon
    has_settled 0
}

@test "a killed daemon's allowance is withdrawn by the next one, by apply and by release" {
    echo 7 >"$POOL/nr_overcommit_hugepages"
    for next in start_daemon 'hugekeep apply' 'hugekeep release'; do
        serve_with 'on_demand = always'
        start_daemon
        is "$(($(pool) + $(overcommit)))" 400
        kill -KILL "$DAEMON"
        wait "$DAEMON" || true
        serve_with
        $next
        overcommit_is 7
        stop_daemon
    done
}

@test "the allowance is withdrawn also where the runtime directory was deleted meanwhile" {
    serve_with 'on_demand = always'
    for goes_on in false true; do
        start_daemon
        (($(overcommit) > 0))
        rm -r "$HUGEKEEP_RUNTIME_DIR"
        if $goes_on; then
            kill -HUP "$DAEMON"
            eventually daemon_has_applied
        fi
        stop_daemon
        overcommit_is 0
    done
    hugekeep release
    pool_is 0
}

@test "there is no allowance with on_demand = never, with follow = no, or without the daemon" {
    append_conf db 'huge_pages = try'
    pg db start
    for setting in 'on_demand = never' 'follow = no'; do
        serve_with "$setting"
        start_daemon
        append_conf db '# changed'
        call io.hugekeep.Reserve '{"size_bytes":1}'
        field_is status db next_start_on_demand false
        stop_daemon
    done
    serve_with 'on_demand = always'
    hugekeep apply
    run ! grep nr_overcommit "$T/daemon.log"
    overcommit_is 0
}

# stranger_maps PAGES: as hold_pages, but as another user. A pass that falls into the middle of the mmap() takes the
# pages so far off the allowance, which can fail that call, so it is tried again.
stranger_maps() {
    cp "$TOOLS/hold_pages" "$T/"
    HOLDER=
    eventually stranger_has_mapped "$1"
}

stranger_has_mapped() {
    if [[ -z $HOLDER ]] || is_gone "$HOLDER"; then
        setpriv --reuid "$NEIGHBOUR" "$T/hold_pages" "$1" >"$T/held" 3>&- &
        HOLDER=$!
        end_later "$HOLDER"
    fi
    test -s "$T/held"
}

# It touches at each try, since a look that is under way clears the note before it can be seen.
change_is_noted() {
    touch "$T/home/db/wake"
    jq -en 'input | .changed_usec > 0' "$HUGEKEEP_RUNTIME_DIR/account.json"
}

# Two looks, since the second is the one that goes by what the first has left.
look_twice() {
    for _ in 1 2; do
        eventually change_is_noted
        eventually jq -en 'input | .changed_usec == 0' "$HUGEKEEP_RUNTIME_DIR/account.json"
    done
}

# db runs, and another user has mapped the $ROOM pages that max_memory leaves beside it.
stranger_takes_the_room() {
    LIMIT=200MB serve_with 'on_demand = always'
    start_daemon
    pg db start
    ROOM=$((100 - $(need)))
    stranger_maps "$ROOM"
}

stranger_ends() {
    kill "$HOLDER"
    eventually is_gone "$HOLDER"
    rm "$T/held"
}

nothing_more_can_be_mapped() {
    run -1 timeout 10 setpriv --reuid "$NEIGHBOUR" "$T/hold_pages" 1
}

# The daemon reads its config again, and applies nothing.
go_back_to_pending() {
    LIMIT=200MB serve_with
    kill -USR1 "$DAEMON"
    look_twice
}

# bats test_tags=slow
@test "another user who maps the allowance stays within max_memory, and keeps nothing" {
    stranger_takes_the_room
    look_twice
    is "$(pool) $(overcommit)" "100 0"
    nothing_more_can_be_mapped
    crash_backend db
    on_huge_pages db

    go_back_to_pending
    stranger_ends
    touch "$T/home/db/wake"
    eventually pool_is "$(need)"
    eventually has_settled
}

@test "a cluster whose pages paid off another user's surplus when it stopped can start again" {
    LIMIT=200MB serve_with 'on_demand = always'
    start_daemon
    pg db start
    kill -STOP "$DAEMON"
    stranger_maps $((100 - $(need)))
    pg db stop
    kill -CONT "$DAEMON"
    eventually pool_is 100
    field_is status db next_start_fits true
    pg db start
    on_huge_pages db
}

# bats test_tags=slow
@test "a daemon that stops leaves no allowance, and what another user took goes back at the next plan" {
    for next in start_daemon 'hugekeep apply' 'hugekeep release'; do
        stranger_takes_the_room
        stop_daemon
        is "$(pool) $(overcommit)" "100 0"
        nothing_more_can_be_mapped
        crash_backend db
        on_huge_pages db

        stranger_ends
        serve_with
        $next
        pool_is "$(need)"
        has_settled
        start_afresh
    done
}

@test "what another user took counts against the allowance, also for a daemon that is restarted" {
    start_on_small_pages
    stranger_maps 5
    eventually pool_is 5
    overcommit_is $(($(need) - 5))
    stop_daemon
    is "$(pool) $(overcommit)" "5 0"
    start_daemon
    is "$(pool) $(overcommit)" "5 $(($(need) - 5))"
    run -1 timeout 10 setpriv --reuid "$NEIGHBOUR" "$T/hold_pages" "$(need)"
}

# bats test_tags=slow
@test "what a cluster's request took into the pool of another user's pages goes back when they are unmapped" {
    stranger_takes_the_room
    go_back_to_pending
    pg db stop
    hugekeep ask --reserve --cluster db
    is "$(pool) $(overcommit)" "100 0"
    pg db start
    stranger_ends
    PATIENCE=30 eventually pool_is "$(need)"
    has_settled
}

# bats test_tags=slow
@test "a cluster that was refused gets no allowance with which to take its neighbour's pages" {
    make_cluster two '' 'shared_buffers = 64MB'
    { section db && section two '[pool]' 'max_memory = 200MB'; } | configure
    start_daemon
    append_conf db 'shared_buffers = 150MB'
    eventually field_is status db reason_id max-memory
    look_twice
    : >"$T/daemon.log"
    look_twice
    run ! grep nr_overcommit "$T/daemon.log"
    run ! pg db start
    pg two start
    on_huge_pages two
}

@test "the daemon runs ahead of other processes, but not its server or a probe" {
    make_cluster db
    # shellcheck disable=SC2016 # the script expands it
    printf '#!/bin/sh\necho "FATAL:  at nice $(nice)" >&2\nexit 1\n' >fake
    chmod 755 fake
    printf '[cluster db]\ndata_directory = %s\npostgres = %s\n' "$T/home/db" "$T/fake" | configure
    start_daemon
    is "$(ps -o ni= -p "$DAEMON" | xargs)" -15
    is "$(ps -o ni= --ppid "$DAEMON" | sort -u | xargs)" 0
    contains "$(field status db sizing_problem)" 'at nice 0'
}
