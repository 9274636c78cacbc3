#!/usr/bin/env bats
# libhugekeep.so's guard, on this machine's pool. Cgroups and NUMA are in tests/boot/cgroups.bats.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154 # inner shells expand their own; bats sets and scopes the rest
load helpers
load preload

setup() {
    pools_setup
    cp "$TOOLS/map_pages" "$T/postgres"
    export HUGEKEEP_TOUCH=never
}

teardown() { pools_teardown; }

# bats test_tags=slow
@test "library: every major starts on an empty pool, with all its code on huge pages, and recovers from a crash" {
    local bin name=0
    # Before the daemon, since initdb's own servers would map what it allows on demand.
    for bin in $(all_bins); do make_cluster $((++name)) "$bin"; done
    name=0
    start_daemon
    for bin in $(all_bins); do
        echo "$bin"
        ((++name))
        pool_is 0
        as "$OWNER" "$T/hugekeep" exec --huge-text -- "$bin/postgres" -D "$T/home/$name" \
            -c shared_buffers=$((name * 8))MB -c huge_pages=on &>"$T/home/$name.log" 3>&- &
        eventually sql "$name" 'select 1'
        pool_is "$(field status "$T/home/$name" mapped_pages)"
        field_is status "$T/home/$name" 'text_bytes > 4e6 and .text_huge_bytes == .text_bytes' true

        # Its pages become surplus, and are gone when it maps its segment again.
        set_pool 0
        crash_backend "$name"
        on_huge_pages "$name"
        run -1 grep hugekeep: "$T/home/$name.log"
        pg "$name" stop -m immediate
        hugekeep release --cluster "$T/home/$name"
    done
}

# bats test_tags=slow
@test "library: every major works when tuned, with its code on huge pages, and tells an error from a crash" {
    local bin name=0
    export HUGEKEEP_TUNE=1
    echo madvise >"$THP"
    for bin in $(all_bins); do
        echo "$bin"
        make_cluster $((++name)) "$bin" 'huge_pages = off' 'shared_buffers = 16MB'
        pg_preloaded "$name" ''
        field_is status "$T/home/$name" 'text_bytes > 4e6 and .text_huge_bytes == .text_bytes' true
        sql "$name" 'do $$ begin create table numbers as select generate_series(1, 100000) n; end $$'
        run -2 sql "$name" 'select pg_terminate_backend(pg_backend_pid()), pg_sleep(60)'
        is "$(sql "$name" 'select count(distinct n) from numbers')" 100000
        run -1 grep -E 'hugekeep:|reinitializing' "$T/home/$name.log"
        crash_backend "$name"
        is "$(sql "$name" 'select count(distinct n) from numbers')" 100000
        pg "$name" stop
        grep 'database system is shut down' "$T/home/$name.log"
        rm -r "${T:?}/home/$name"
    done
}

@test "library: initdb and its children work, on pages that go back afterwards" {
    fake_clock
    start_daemon
    HUGEKEEP_TOUCH=always run -0 preloaded --huge-text -- "$DEBIAN_BIN/initdb" -N -A trust --locale=C -D "$T/home/new"
    [[ $output != *hugekeep:* ]]
    grep 'The pool went from 0 to ' "$T/daemon.log"
    next_tick
    eventually pool_is 0
}

# bats test_tags=slow
@test "library: io_uring's mappings pass through" {
    local bin=/opt/hugekeep-test/postgresql-18/bin
    [[ -x $bin/postgres ]] || skip "needs PostgreSQL 18"
    run -0 "$bin/pg_config" --configure
    [[ $output == *--with-liburing* ]] || skip "needs a PostgreSQL 18 that is built with liburing"
    cp "$TOOLS/has_io_uring" "$T/"
    run -0 as "$OWNER" "$T/has_io_uring"
    [[ $output == yes ]] || skip "the kernel does not offer io_uring"
    make_cluster main "$bin" 'io_method = io_uring' 'max_connections = 5'
    pg main start
    pg main stop
    start_daemon
    HUGEKEEP_TOUCH=always pg_preloaded main '-c huge_pages=on -c shared_buffers=16MB'
    is "$(sql main 'select count(*) > 0 from pg_attribute')" t
}

# bats test_tags=slow
@test "library: with no daemon, or a dead one's socket, the server starts or fails as it would alone" {
    make_cluster main "" 'shared_buffers = 16MB'
    run -1 as "$OWNER" "$DEBIAN_BIN/postgres" -D "$T/home/main" -c huge_pages=on -c log_line_prefix=
    local plain=$output
    run -1 preloaded -- "$DEBIAN_BIN/postgres" -D "$T/home/main" -c huge_pages=on -c log_line_prefix=
    is "$output" "$plain"

    mock_daemon true
    kill -KILL "${STARTED[0]}"
    eventually is_gone "${STARTED[0]}"
    pg_preloaded main '-c huge_pages=try'
    run ! on_huge_pages main
    set_pool 20
    crash_backend main
    on_huge_pages main
    # The fallback's line, for the first start alone.
    is "$(grep -c hugekeep: "$T/home/main.log")" 1
}

@test "library: a frozen daemon costs a bounded wait and a line" {
    start_daemon
    set_pool 2
    local server
    server=$(pgrep -P "$DAEMON")
    STARTED+=("$server")
    kill -STOP "$DAEMON" "$server"
    HUGEKEEP_TIMEOUT=0.2 run -0 preloaded "$T/postgres" mmap 2
    contains "$output" 'going on without the daemon: it did not answer in time'
    HUGEKEEP_TIMEOUT=0 run -0 preloaded "$T/postgres" mmap 2
    is "$output" '0 touched'

    # The socket greets, and the root process does not answer.
    kill -CONT "$server"
    HUGEKEEP_TIMEOUT=0.5 run -1 preloaded "$T/postgres" mmap 3
    contains "$output" 'did not answer in time'
}

# bats test_tags=slow
@test "library: a crash recovery whose pages are there does not wait for a frozen daemon" {
    make_cluster main "" 'shared_buffers = 16MB'
    start_daemon
    HUGEKEEP_TIMEOUT=86400 pg_preloaded main '-c huge_pages=on'
    local server frozen
    server=$(pgrep -o -P "$DAEMON")
    STARTED+=("$server")
    for frozen in "$DAEMON" "$server" "$DAEMON $server"; do
        # shellcheck disable=SC2086 # one word a process
        kill -STOP $frozen
        # A postmaster that waits does not turn psql away either.
        PGCONNECT_TIMEOUT=2 crash_backend main
        on_huge_pages main
        kill -CONT "$DAEMON" "$server"
    done
    [ "$(grep -c 'going on without the daemon' "$T/home/main.log")" -ge 3 ]
}

@test "library: a start whose pages are there sends its Reserve without waiting for a greeting" {
    set_pool 2
    mock_daemon "tr '\\0' '\\n' >$T/calls"
    HUGEKEEP_TIMEOUT=86400 run -0 preloaded "$T/postgres" mmap 2
    eventually test -s "$T/calls"
    is "$(jq -r '"\(.method) \(.parameters.size_bytes)"' "$T/calls")" "io.hugekeep.Reserve $((4 << 20))"
}

# mock_slow_daemon PAGES [COMMAND]: on a Reserve it runs the command, outlasts the brief wait, and sets the pool.
mock_slow_daemon() {
    mock_daemon "while read -rd '' call; do
        [[ \$call != *Reserve* ]] || { ${2:-true}; sleep 2; echo $1 >$POOL/nr_hugepages; }
        printf '{}\\0'
    done"
}

# bats test_tags=slow
@test "library: a start waits for pages that are promised to another process" {
    make_cluster main "" 'shared_buffers = 32MB' 'huge_pages = on'
    set_pool 40
    pg main start
    (($(<"$POOL/resv_hugepages") > 0))
    mock_slow_daemon 80
    run -0 preloaded "$T/postgres" mmap "$(<"$POOL/free_hugepages")"
    pool_is 80
}

# bats test_tags=slow
@test "library: a start waits for pages that go while it asks" {
    set_pool 2
    mock_slow_daemon 2 "mkdir $T/first 2>/dev/null && echo 0 >$POOL/nr_hugepages && cat >/dev/null && exit"
    run -0 preloaded "$T/postgres" mmap 2
    pool_is 2
}

# map_on_nodes_with PAGES: maps 2 pages on a host that seems to have more nodes, with PAGES free on ours.
map_on_nodes_with() {
    local counter=$T/nodes/node0/hugepages/hugepages-2048kB/free_hugepages
    install -D <(echo "$1") "$counter"
    echo 0-63 >"$T/nodes/has_memory"
    unshare --mount sh -c 'mount --bind nodes /sys/devices/system/node && exec ./hugekeep exec ./postgres mmap 2'
}

# bats test_tags=slow
@test "library: a start waits for pages that are on nodes which it may not use" {
    set_pool 2
    mock_slow_daemon 2
    run -0 map_on_nodes_with 1
    is "$output" '0 touched'
    run -0 map_on_nodes_with 2
    contains "$output" 'going on without the daemon'
}

@test "library: a daemon that hangs up or talks nonsense changes nothing" {
    local script
    set_pool 1
    for script in true 'printf "{"' 'printf "\0"' 'yes' 'printf "{\"reason\":\"\\\\\0"'; do
        mock_daemon "$script"
        run -0 preloaded "$T/postgres" mmap 1
        is "$output" '0 touched'
    done
}

@test "library: the daemon's refusal is quoted, on one line" {
    configure <<<$'[pool]\nmax_memory = 4MB'
    start_daemon
    run -1 --separate-stderr preloaded "$T/postgres" mmap 3
    is "$output" 'Cannot allocate memory'
    is "${#stderr_lines[@]}" 1
    contains "$stderr" 'needs 6MB of huge pages (3 of 2MB), and the daemon did not reserve them: '
    contains "$stderr" max_memory

    run -1 as "$NEIGHBOUR" "$T/hugekeep" exec "$T/postgres" mmap 1
    contains "$output" "$NEIGHBOUR may not reserve"
}

@test "library: each call reserves exactly its size" {
    start_daemon
    local call pages=2
    for call in mmap mmap64 shmget; do
        run -0 --separate-stderr hugekeep exec "$T/postgres" "$call" $((++pages)) 'cat /proc/sys/vm/nr_hugepages'
        is "${lines[1]}$stderr" "$pages"
    done
}

@test "library: touches as told, and leaves zeros, errno and descriptors as they were" {
    local call
    set_pool 3
    for call in mmap mmap64 shmget private; do
        is "$(HUGEKEEP_TOUCH=always hugekeep exec "$T/postgres" "$call" 3)" '3 touched'
        is "$(HUGEKEEP_TOUCH=never hugekeep exec "$T/postgres" "$call" 3)" '0 touched'
    done
    is "$(HUGEKEEP_TOUCH=always hugekeep exec "$TOOLS/deny" get_mempolicy "$T/postgres" mmap 3)" '3 touched'
}

@test "library: acts only in a file named postgres or postmaster, and asks only for shared huge pages" {
    export HUGEKEEP_TOUCH=always
    set_pool 1
    mock_daemon "touch $T/asked"
    cp "$T/postgres" "$T/postgres_exporter"
    cp "$T/postgres" "$T/postmaster"
    is "$(hugekeep exec bash -c 'exec -a postgres ./postgres_exporter mmap 1')" '0 touched'
    is "$(hugekeep exec "$T/postgres" small 1)" '0 touched'
    is "$(hugekeep exec "$T/postgres" private 1)" '1 touched'
    [ ! -e "$T/asked" ]
    is "$(hugekeep exec "$T/postmaster" mmap 1)" '1 touched'
    [ -e "$T/asked" ]
}

@test "library: still acts once an upgrade has replaced the binary" {
    mkdir "$T/bin"
    cp "$T/postgres" "$T/bin/"
    set_pool 1
    is "$(HUGEKEEP_TOUCH=always hugekeep exec bash -c 'exec 5<bin/postgres; rm bin/postgres; exec /proc/self/fd/5 mmap 1')" '1 touched'
}

@test "library: a bad setting gets a line, which a closed or unread stderr survives" {
    set_pool 1
    export HUGEKEEP_TOUCH=$'some\ntimes' HUGEKEEP_TIMEOUT=soon HUGEKEEP_TEXT=please
    run -0 --separate-stderr hugekeep exec "$T/postgres" mmap 1
    is "$stderr" 'hugekeep: HUGEKEEP_TEXT: "please" is not 0 or 1; using 0
hugekeep: HUGEKEEP_TIMEOUT: "soon" is not a number of seconds; using 30
hugekeep: HUGEKEEP_TOUCH: "some?times" is not auto, always or never; using auto'

    mkfifo "$T/unread"
    hugekeep exec bash -c 'exec 5<>unread 2>unread 5<&- && exec ./postgres mmap 1'
    hugekeep exec bash -c 'exec ./postgres mmap 1 2>&-'
}
