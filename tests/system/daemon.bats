#!/usr/bin/env bats
# serve: its two processes, its signals, its socket, and what it does unattended.

load helpers

setup() {
    pools_setup
    make_cluster a "" "huge_pages = on"
    section a | configure
    NEED=$(field plan a pages)
}

teardown() { pools_teardown; }

server_pid() { pgrep -P "$DAEMON" -u "$(id -un hugekeep 2>/dev/null || echo nobody)"; }
logged() { grep -q -- "$1" "$T/daemon.log"; }
pool_is_planned() { pool_is "$(field plan a pages)"; }

@test "it reports ready only once the pool is there, and its server has no privileges" {
    socat -u "UNIX-RECVFROM:$T/notify,fork" SYSTEM:"echo \$(cat) pool=\$(cat $POOL/nr_hugepages) >>$T/notified" 3>&- &
    end_later $!
    eventually test -S "$T/notify"
    NOTIFY_SOCKET=$T/notify start_daemon
    eventually grep -q READY=1 "$T/notified"
    is "$(grep -m 1 READY=1 "$T/notified")" "READY=1 pool=$NEED"
    eventually grep -q "STATUS=$NEED pages of 2MB" "$T/notified"
    grep -q '^CapPrm:.0*$' "/proc/$(server_pid)/status"
    is "$(stat -c %a "$HUGEKEEP_RUNTIME_DIR/lock")" 600
}

@test "SIGHUP applies again, a broken config stays out, and SIGTERM leaves the pool" {
    start_daemon
    section a "[reserve r]" "size = 20MB" | configure
    kill -HUP "$DAEMON"
    eventually pool_is $((NEED + 10))

    section a "[reserve r]" "size = 40" | configure
    kill -HUP "$DAEMON"
    eventually logged "hugekeep.conf:5"
    contains "$(hugekeep status)" "last good config"
    hugekeep ask --reserve --cluster a
    pool_is $((NEED + 10))

    kill "$DAEMON"
    wait "$DAEMON"
    pool_is $((NEED + 10))
    [[ ! -e $HUGEKEEP_RUNTIME_DIR/hugekeep.sock ]]
}

@test "with a broken config it starts on the last good one, and exits 2 if there is none" {
    cp "$T/hugekeep.conf" "$T/good.conf"
    echo "typo = 1" >"$T/hugekeep.conf"
    run -2 hugekeep serve
    cp "$T/good.conf" "$T/hugekeep.conf"
    hugekeep apply
    set_pool 0
    echo "typo = 1" >"$T/hugekeep.conf"
    start_daemon
    pool_is "$NEED"
    logged "CONFIG IS BROKEN"
}

@test "a second daemon and a release are refused, and release --cluster is not undone" {
    start_daemon
    run -3 hugekeep serve
    run -3 hugekeep release
    pool_is "$NEED"
    hugekeep release --cluster a
    pool_is 0
    hugekeep ask --reserve --size 2MB
    pool_is 1
    hugekeep ask --reserve --cluster a
    pool_is $((NEED + 1))
}

@test "--daemonize returns once ready" {
    run -0 hugekeep serve --daemonize 3>&-
    pid=$(<"$HUGEKEEP_RUNTIME_DIR/hugekeep.pid")
    end_later "$pid"
    pool_is "$NEED"
    kill "$pid"
    eventually is_gone "$pid"
}

@test "a killed server is replaced, and a killed keeper takes its server along" {
    start_daemon
    kill -KILL "$(server_pid)"
    contains "$(call io.hugekeep.GetPools)" "\"total\":$NEED"
    server=$(server_pid)
    kill -KILL "$DAEMON"
    eventually is_gone "$server"
    field_is status a next_start_fits true
}

# bats test_tags=slow
@test "ask goes by unclaimed pages, and a stopped daemon is given up on" {
    section a "[reserve r]" "size = 20MB" | configure
    start_daemon
    run -0 hugekeep ask --size 20MB --json
    is "$(jq -c '[.pages, .available, .unclaimed]' <<<"$output")" "[10,$((NEED + 10)),10]"
    run -1 hugekeep ask --size 21MB
    pg a start
    run -0 as "$NEIGHBOUR" "$T/hugekeep" ask --size 20MB --json
    is "$(jq -c '[.available, .unclaimed]' <<<"$output")" "[10,10]"
    run -0 hugekeep ask --cluster a
    run -1 hugekeep ask --size 1GB --page-size 4MB

    kill -STOP "$DAEMON"
    run -3 hugekeep ask --reserve --cluster a --timeout 0.5
    field_is status a on_huge_pages true
}

@test "Reserve grows and shrinks for its own cluster, and for no other" {
    make_cluster b
    { section a && section b "[pool]" "follow = no"; } | configure
    start_daemon
    append_conf b "shared_buffers = 16MB"
    append_conf a "shared_buffers = 300MB"
    as "$OWNER" "$T/hugekeep" ask --reserve -D "$T/home/a"
    pool_is $(($(field plan a pages) + NEED))
    append_conf a "shared_buffers = 16MB"
    hugekeep ask --reserve --cluster a
    pool_is $(($(field plan a pages) + NEED))
}

@test "two clusters that start at once each get their own pages" {
    make_cluster b "" "huge_pages = on"
    configure </dev/null
    start_daemon
    for name in a b; do
        (as "$OWNER" "$T/hugekeep" ask --reserve -D "$T/home/$name" && pg $name start) 3>&- &
        starts+=($!)
    done
    for pid in "${starts[@]}"; do wait "$pid"; done
    pool_is $((2 * NEED))
}

@test "a reservation by size goes back once it is unused" {
    start_daemon
    hugekeep ask --reserve --size 20MB
    hold_pages 10
    hugekeep ask --reserve --cluster a
    pool_is $((NEED + 10))
    kill "$HOLDER"
    eventually is_gone "$HOLDER"
    touch "$T/home/a/wake"
    eventually pool_is "$NEED"
}

@test "who may do what" {
    section a "[pool]" "max_memory = 1GB" | configure
    start_daemon
    contains "$(call io.hugekeep.GetStatus '{}' nobody)" '"name":"a"'
    contains "$(call io.hugekeep.Ask '{"cluster":"a"}' nobody)" '"fits":true'
    contains "$(call io.hugekeep.Ask '{"data_directory":"/root"}' nobody)" PermissionDenied
    contains "$(call io.hugekeep.Ask '{"data_directory":"/root"}' "$OWNER")" PermissionDenied
    contains "$(call io.hugekeep.Reserve '{"size_bytes":1}' nobody)" PermissionDenied
    contains "$(call io.hugekeep.Apply '{}' "$OWNER")" PermissionDenied
    contains "$(call io.hugekeep.Reserve '{"size_bytes":2147483648}' "$OWNER")" max-memory
    contains "$(call io.hugekeep.Reserve '{"size_bytes":72057594037927936}' "$OWNER")" '"fits":false'
    pool_is "$NEED"

    OWNER=$NEIGHBOUR configure < <(section a)
    contains "$(call io.hugekeep.Apply)" '"changed":false'
    contains "$(call io.hugekeep.Reserve '{"cluster":"a"}' "$NEIGHBOUR")" PermissionDenied
    contains "$(call io.hugekeep.Reserve '{"cluster":"a"}' "$OWNER")" '"fits":true'
}

# bats test_tags=slow
@test "Debian's Go client talks to the socket, and every reply is as described" {
    [[ -d /usr/share/gocode/src/github.com/varlink/go ]] || skip "needs golang-github-varlink-go-dev"
    GO111MODULE=off GOPATH=/usr/share/gocode GOCACHE=$BUILD/go-cache \
        go build -o "$T/client" "$BATS_TEST_DIRNAME/../tools/varlink_client.go"
    section a "[reserve r]" "size = 2MB" | configure
    start_daemon
    pg a start
    client() { "$T/client" "$HUGEKEEP_RUNTIME_DIR/hugekeep.sock" "$1" "$2" | jq -en "input | $3"; }
    client GetPools '{}' ".pools[0].total == $NEED + 1"
    client GetStatus '{}' '.clusters[] | select(.name == "a") | .on_huge_pages'
    client Ask '{"size_bytes": 1}' .fits
    client Reserve '{"cluster": "a"}' .fits
    client Apply '{}' '.changes == []'
}

# bats test_tags=slow
@test "under 1,000 bad clients and in the middle of a growth, another user is answered" {
    (($(awk '/^MemAvailable/ { print $2 }' /proc/meminfo) > 8 << 20)) || skip "needs 8GB of available memory"
    start_daemon
    cp "$TOOLS/besiege" "$T/"
    setpriv --reuid "$NEIGHBOUR" "$T/besiege" "$HUGEKEEP_RUNTIME_DIR/hugekeep.sock" 1000 >"$T/besieged" 3>&- &
    end_later $!
    eventually test -s "$T/besieged"

    freeze_next_growth "$NEED"
    hugekeep ask --reserve --size 6GB >"$T/ask.log" 3>&- &
    asker=$!
    eventually test -s "$T/frozen"

    total=$(call io.hugekeep.GetPools '{}' "$OWNER" | jq '.parameters.pools[0].total')
    ((total > NEED && total < NEED + 3072))
    contains "$(call io.hugekeep.GetStatus '{}' "$OWNER")" '"name":"a"'
    kill -CONT "$(<"$T/frozen")"
    wait "$asker"
}

@test "follow: after ALTER SYSTEM a bare restart works, and nothing shrinks unasked" {
    start_daemon
    pg a start
    sql a "alter system set shared_buffers = '256MB'"
    PATIENCE=15 eventually pool_is_planned
    grown=$(pool)
    pg a restart
    on_huge_pages a

    sql a "alter system set shared_buffers = '16MB'"
    pg a restart
    eventually jq -en "input | .records[0].pid == $(postmaster a) and .records[0].mapped[\"2MB\"] < 30" "$HUGEKEEP_RUNTIME_DIR/account.json"
    pool_is "$grown"
}

@test "follow: an editor's change to an included file is noticed" {
    mkdir "$T/conf.d"
    append_conf a "include_dir '$T/conf.d'"
    start_daemon
    eventually pool_is "$NEED"
    echo "shared_buffers = 200MB" >"$T/conf.d/.draft"
    mv "$T/conf.d/.draft" "$T/conf.d/memory.conf"
    PATIENCE=15 eventually pool_is_planned
}

@test "follow: a pool lowered under a running server, and THP, are repaired" {
    start_daemon
    pg a start
    set_pool 0
    eventually pool_is "$NEED"
    crash_backend a
    echo always >"$THP"
    eventually grep -q '\[madvise\]' "$THP"
}

@test "follow: it backs off from a fight, but still protects a running server" {
    start_daemon
    pg a start
    for _ in 1 2 3 4 5; do
        set_pool 0
        eventually pool_is "$NEED"
    done
    eventually logged "keeps changing"
    is "$(hugekeep status --json | jq .backing_off)" true
    echo always >"$THP"
    set_pool 0
    eventually pool_is "$NEED"
    is "$(thp)" always
}

@test "started on a live host, it holds back for a cluster on small pages, and says so" {
    append_conf a "huge_pages = try"
    pg a start
    start_daemon
    pool_is 0
    field_is status a reason_id held-back-while-running
    logged "a: is not using huge pages yet"
    contains "$(hugekeep status)" 'the host holds its shared memory twice'
    lacks "$(hugekeep status)" 'fell back'
    pg a stop
    hugekeep ask --reserve --cluster a
    pg a start
    on_huge_pages a
}

@test "the two-line config goes to the first cluster that is asked for, with room for only one" {
    printf 'shared_buffers = 256MB\n[pool]\nmax_memory = 400MB\n' | configure
    start_daemon
    before=$(pool)
    hugekeep ask --reserve -D "$T/home/a"
    pool_is "$before"
    pg a start
    hugekeep ask --reserve -D "$T/home/a"
    pool_is "$before"
}

@test "follow: a configured directory is noticed when it appears" {
    append_conf a "shared_buffers = 300MB"
    mv "$T/home/a" "$T/aside"
    start_daemon
    mv "$T/aside" "$T/home/a"
    PATIENCE=15 eventually pool_is_planned
}

@test "follow: a probe that failed is tried again" {
    fake_clock
    start_daemon
    append_conf a "shared_buffers = 300MB" "shared_preload_libraries = '$T/late.so'"
    eventually logged late.so
    field_is status a next_start_fits null
    cp "$DEBIAN_BIN/../lib/auto_explain.so" "$T/late.so"
    time_passes 60
    eventually pool_is_planned
}

# bats test_tags=slow
@test "a job that began with the old config does not undo an apply" {
    make_cluster db
    printf '#!/bin/sh\n[ ! -e %s ] || { rm %s; sleep 2; }\nexec %s/postgres "$@"\n' "$T"/home/slow{,} "$DEBIAN_BIN" >slow
    chmod 755 slow
    local cluster=("[cluster db]" "data_directory = $T/home/db" "postgres = $T/slow") server job
    printf '%s\n' "${cluster[@]}" '[reserve vm]' 'size = 20MB' | configure
    start_daemon
    server=$(pgrep -oP "$DAEMON")
    touch home/slow
    append_conf db 'max_connections = 101'
    eventually test ! -e home/slow
    job=$(pgrep -P "$DAEMON" | grep -vx "$server")
    kill -STOP "$job"

    printf '%s\n' "${cluster[@]}" | configure
    hugekeep apply
    kill -CONT "$job"
    eventually is_gone "$job"
    PATIENCE=10 eventually pool_is "$(field plan db pages)"
}
