#!/usr/bin/env bats
# `hugekeep bench`: what it reports, and that it leaves the pools and the clusters' grants alone.

load helpers

setup() { pools_setup; }
teardown() { pools_teardown; }

# max_memory keeps these tests off 1GB pages, which a machine may or may not find.
limit() { printf '[pool]\nmax_memory = %s\n' "${1:-900MB}"; }
bench() { hugekeep bench --json --up-to 4MB >"$T/bench.json"; }
column() { jq -r --arg name "$1" ".pages[] | select(.name == \$name) | .$2" "$T/bench.json"; }

@test "bench times each set, pattern and pass, on pages that it adds and gives back" {
    limit | configure
    echo madvise >"$THP"
    bench
    for name in small THP 2MB; do
        for pattern in sequential random; do
            is "$(column "$name" "$pattern | map(select(.first_nsec > 0 and .steady_nsec > 0).working_set_bytes / 1024) | @csv")" \
                16,64,256,1024,4096
        done
    done
    is "$(column 2MB source)" added
    pool_is 0
}

@test "bench counts a new process's page faults in shared memory, on each kind of page" {
    limit | configure
    echo madvise >"$THP"
    for mode in never advise; do
        echo "$mode" >"$THP_SHMEM"
        bench
        for name in small THP 2MB; do
            is "$(column "$name" "first_touch | map(select(.read_nsec > 0 and .reads == 200).working_set_bytes / 1024) | @csv")" \
                16,64,256,1024,4096
        done
        # 4MB are two huge pages, and the kernel maps small ones 16 at a time.
        is "$(column small 'first_touch[-1].faults > 40')" true
        is "$(column THP 'first_touch[-1].faults | . >= 2 and . < 10')" true
        is "$(column 2MB 'first_touch[-1].faults | . >= 2 and . < 10')" true
    done
    pool_is 0

    echo deny >"$THP_SHMEM"
    bench
    is "$(column THP 'first_touch'),$(column THP 'random | length')" null,5
    contains "$(column THP first_touch_missing)" shmem_enabled
    run -0 hugekeep bench --up-to 16kB
    contains "$output" "Shared memory was not measured on THP pages"
}

@test "bench prints tables, a chart, the page tables, and why a column is missing" {
    { limit 1MB && printf '[cluster big]\nshared_buffers = 8GB\n'; } | configure
    echo never >"$THP"
    run -0 --separate-stderr hugekeep bench --up-to 64kB --verbose
    for text in "Steady state, sequential" "First pass, random" "####" "there is no verdict" "enabled says never" \
        "shared memory: nanoseconds each" "shared memory: page faults" \
        "Not measured on 2MB pages: adding 2MB would go beyond max_memory"; do
        contains "$output" "$text"
    done
    [[ $output =~ big\ +8\.[0-9]GB\ +1[67](\.[0-9])?MB\ +36kB\ +1\.6GB ]]
    is_empty stderr
    pool_is 0
}

@test "bench leads with a verdict, and leaves the tables to --verbose" {
    limit | configure
    run -0 --separate-stderr hugekeep bench --up-to 4MB
    [[ ${lines[0]} == 'Huge pages are '*'faster on this host.'* ]]
    [[ ${lines[1]} =~ ^A\ random\ read\ in\ 4MB\ takes\ [0-9]+\ ns\ on\ small\ pages,\ and\ [0-9]+\ ns\ on\ 2MB\ pages ]]
    contains "${lines[2]}" 'In a new process'
    lacks "$output" 'Steady state'
}

@test "bench uses unclaimed pages, and never those of a stopped cluster or a reserve" {
    make_cluster main
    { limit && section main && printf '[reserve guests]\nsize = 8MB\n'; } | configure
    hugekeep apply
    pages=$(pool)
    as "$OWNER" "$T/hugekeep" bench --config "$T/hugekeep.conf" --json --up-to 4MB >"$T/bench.json"
    contains "$(column 2MB missing)" "too few are spare"
    is "$(column 2MB random)" null

    bench
    is "$(column 2MB source)" added
    pool_is "$pages"
    is "$(hugekeep apply --json | jq .changed)" false

    set_pool $((pages + 2))
    bench
    is "$(column 2MB source)" unclaimed
    pool_is $((pages + 2))
}

@test "bench does not take a hand-set pool that a stopped cluster needs" {
    make_cluster main
    { limit && section main; } | configure
    pages=$(field plan main pages)
    set_pool "$pages"
    bench
    is "$(column 2MB source)" added
    pool_is "$pages"
}

@test "bench borrows from the daemon, and a running cluster keeps its pages" {
    make_cluster main "$DEBIAN_BIN" "huge_pages = on"
    { limit && section main; } | configure
    start_daemon
    pg main start
    pages=$(pool)
    bench
    is "$(column 2MB source)" reserved
    is "$(<"$POOL/surplus_hugepages")" 0
    field_is status main next_start_fits true
    stop_daemon
    hugekeep release
    pool_is "$pages"
}

# Has bench's child stand still on the added pages, however fast the machine is.
freeze_on_added_pages() {
    local deadline=$((SECONDS + 120))
    nohup "$T/hugekeep" bench --config "$T/hugekeep.conf" --json --up-to 64MB >"$T/bench.json" 3>&- &
    BENCH=$!
    STARTED+=("$BENCH")
    until (($(pool) == 32)) && CHILD=$(pgrep -P "$BENCH") && kill -STOP "$CHILD"; do
        ((SECONDS < deadline))
    done
    # Until then, a signal that is sent later can be taken first.
    eventually grep -q '^State:.T' "/proc/$CHILD/status"
}

@test "bench gives its pages back when it is interrupted" {
    limit | configure
    freeze_on_added_pages
    kill -INT "$BENCH"
    wait "$BENCH" || status=$?
    is "$status" 130
    pool_is 0
}

# bats test_tags=slow
@test "bench gives its pages back, and says so, when the measurement is killed" {
    limit | configure
    freeze_on_added_pages
    # Under nohup, a hangup must not end it.
    kill -HUP "$BENCH"
    kill -BUS "$CHILD"
    kill -CONT "$CHILD"
    wait "$BENCH"
    contains "$(column 2MB missing)" "Bus error"
    pool_is 0
}

@test "bench shows progress on a terminal" {
    limit | configure
    run -0 script -qec "$T/hugekeep bench --config $T/hugekeep.conf --up-to 16kB" /dev/null
    contains "$output" "2MB pages [#"
}

@test "bench refuses a size out of range, another tree, and a host with no memory to spare" {
    run -2 hugekeep bench --up-to 2GB
    contains "$output" "from 16kB to 1GB"
    run -2 hugekeep bench --root "$T"
    printf '[pool]\nkeep_available = 99.99%%\n' | configure
    run -1 hugekeep bench
    contains "$output" keep_available
}
