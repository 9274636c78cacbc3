#!/usr/bin/env bats
# plan --fit and plan --cluster, against what the real server then does.

load helpers
load check

setup() { pools_setup; }
teardown() { pools_teardown; }

fitted() { hugekeep plan --json "$@" 2>/dev/null | jq -en 'input.clusters[] | select(.what_if).shared_buffers_bytes / 1048576'; }
one_of() { REPLY=${*:RANDOM % $# + 1:1}; }

# bats test_tags=slow
@test "fit: the server starts at that value with exactly that pool, and not with 1MB more" {
    local bins round pages megabytes options settings
    mapfile -t bins < <(all_bins)
    RANDOM=${SEED:-7}
    for ((round = 0; round < ${ROUNDS:-10}; round++)); do
        pages=$((40 + RANDOM % 400))
        settings=("max_connections = $((20 + RANDOM % 300))" "max_locks_per_transaction = $((10 + RANDOM % 200))"
            "max_prepared_transactions = $((RANDOM % 50))")
        ((RANDOM % 2)) || settings+=("shared_preload_libraries = 'pg_stat_statements'")
        ((RANDOM % 2)) || settings+=("wal_buffers = $((1 + RANDOM % 8))MB")
        one_of "${bins[@]}"
        echo "$REPLY, $pages pages: ${settings[*]}"
        make_cluster "db$round" "$REPLY" 'huge_pages = on' "${settings[@]}"
        section "db$round" | configure
        options=(--cluster "db$round")
        ((round % 2)) || options=(-D "$T/home/db$round")
        megabytes=$(fitted --fit "$((2 * pages + round % 2))MB" "${options[@]}")
        set_pool "$pages"
        run ! pg "db$round" start -o "-c shared_buffers=$((megabytes + 1))MB"
        grep -q 'could not map anonymous shared memory' "home/db$round.log"
        pg "db$round" start -o "-c shared_buffers=${megabytes}MB"
        pg "db$round" stop -m immediate
    done
}

# is_the_most SIZE PAGES FLAG...: by plain plans of that value, and of 1MB more.
is_the_most() {
    local megabytes
    megabytes=$(fitted --fit "$1" "${@:3}")
    (($(field plan new pages "${@:3}" -c "shared_buffers=${megabytes}MB") <= $2))
    (($(field plan new pages "${@:3}" -c "shared_buffers=$((megabytes + 1))MB") > $2))
}

@test "fit: for settings alone, by estimate, on 1GB pages and for a pod" {
    is_the_most 4GB 2048 -c max_connections=500
    is_the_most 4GB 2048 --estimate --pg-version 18 -c max_connections=500
    is_the_most 3.9GB 3 -c huge_page_size=1GB
    is_the_most 1TB 524288 -c max_connections=500
    run -0 hugekeep plan --fit 4Gi -c max_connections=500 --format kubernetes
    contains "${lines[0]}" "# shared_buffers = $(fitted --fit 4GB -c max_connections=500)MB "
    contains "$output" 'hugepages-2Mi: 4Gi'
}

@test "fit: alone it is about the host's one cluster, with its extension_overhead" {
    is "$(fitted --fit 1GB)" "$(fitted --fit 1GB -c max_connections=100)"
    make_cluster db '' 'max_connections = 900'
    section db 'extension_overhead = 100MB' | configure
    contains "$(hugekeep plan --fit 1GB)" "shared_buffers = $(fitted --fit 924MB -c max_connections=900)MB is the most"
    make_cluster two
    { section db && section two; } | configure
    run -2 hugekeep plan --fit 1GB
    contains "$output" 'add --cluster NAME'
    is "$(hugekeep plan --fit 1GB --cluster two --format kubernetes | grep -c '^resources')" 1
}

@test "fit: where nothing fits it exits 1, and says what takes the room" {
    run -1 --separate-stderr hugekeep plan --fit 64MB -c max_locks_per_transaction=5000
    is_empty output
    # shellcheck disable=SC2154 # run sets it
    contains "$stderr" max_locks_per_transaction
    run -1 hugekeep plan --fit 64MB -c wal_buffers=100MB
    contains "$output" wal_buffers
    run -1 hugekeep plan --fit 900MB -c huge_page_size=1GB
    contains "$output" 'nothing fits 900MB, since one of its huge pages has 1GB. Raise --fit'
    run -1 hugekeep plan --fit 1500MB -c huge_page_size=1GB -c wal_buffers=1200MB
    contains "$output" 'which is 1GB in whole pages'
    contains "$output" 'Raise --fit to 2048MB or more'
    hugekeep plan --fit 2048MB -c huge_page_size=1GB -c wal_buffers=1200MB --memory 64GB
    run -2 hugekeep plan --fit 1GB -c max_conections=5
    contains "$output" max_connections
}

two_clusters() {
    make_cluster main '' 'huge_pages = on'
    make_cluster two '' 'huge_pages = on' 'shared_buffers = 200MB'
    { printf '[pool]\nmax_memory = 600MB\n' && section main && section two; } | configure
    start_daemon
    pg main start
}

# As a unit does it.
restart_main() {
    append_conf main "$1"
    pg main stop
    hugekeep ask --reserve --cluster main && pg main start
}

@test "what if: the pool after the restart is the one that was planned, up and down" {
    local size plan before
    two_clusters
    for size in 300MB 32MB; do
        before=$(pool)
        plan=$(hugekeep plan --json --cluster main -c "shared_buffers=$size")
        pool_is "$before"
        is "$(jq -c '.clusters | map(select(.managed) | [.name, .what_if, .granted])' <<<"$plan")" '[["main",true,true],["two",false,true]]'
        is "$(jq '.clusters[-1].shared_buffers_bytes' <<<"$plan")" $((200 << 20))
        restart_main "shared_buffers = $size"
        pool_is "$(jq '.pools[0].target' <<<"$plan")"
        field_is status main mapped_pages "$(jq '.clusters[-2].pages' <<<"$plan")"
    done
}

@test "what if: a change that would cost a neighbour its pages is refused, as the restart is" {
    two_clusters
    run -1 hugekeep plan --cluster main -c shared_buffers=450MB
    contains "$output" 'set aside for two'
    # The command that it offers gives a value that is served.
    local offered=${lines[-1]#\`}
    # shellcheck disable=SC2086 # a command line
    run -0 ${offered%\`*}
    contains "${lines[0]}" 'is the most that fits 380MB.'
    run -1 hugekeep plan --cluster main --fit 382MB
    contains "${lines[0]}" 'but this host cannot'
    is "$(field plan two granted --cluster main -c shared_buffers=450MB)" true
    run -1 restart_main 'shared_buffers = 450MB'
    contains "$output" 'set aside for two'
}

@test "what if: a refusal says what a running neighbour has, and --fit repeats a size in MB" {
    two_clusters
    pg two start
    run -1 hugekeep plan --cluster main -c shared_buffers=450MB
    contains "$output" "beside the $(($(field status two pages) * 2))MB set aside for its neighbours"
    run -1 hugekeep plan --cluster main --fit 1450MB
    contains "${lines[0]}" 'is the most that fits 1450MB,'
}

@test "what if: a bare -c is a new cluster, and bad input exits 2" {
    two_clusters
    is "$(hugekeep plan --json -c shared_buffers=64MB | jq -c '[.alone, .clusters[].name]')" '[true,"new"]'
    run -2 hugekeep plan --cluster mian -c shared_buffers=1GB
    contains "$output" 'no cluster "mian"'
    run -2 hugekeep plan --cluster main -c shared_bufers=1GB
    contains "$output" 'did you mean shared_buffers'
    lacks "$output" 'last known'
    run -2 hugekeep plan --cluster main -D "$T/home/two"
}

@test "what if: a section's shared_buffers stays the least that is planned for" {
    make_cluster db
    section db 'shared_buffers = 256MB' | configure
    is "$(field plan db shared_buffers_bytes --cluster db -c shared_buffers=64MB)" $((256 << 20))
    (($(fitted --cluster db --fit 100MB) < 100))
}

@test "what if: another major version is estimated for that version, and says so" {
    make_cluster db "$DEBIAN_BIN" 'max_connections = 900'
    section db | configure
    hugekeep apply
    local wanted flags
    wanted=$(hugekeep plan --json --estimate --pg-version 18 --postgresql-conf "$T/home/db/postgresql.conf" | jq '.clusters[0].segment_bytes')
    for flags in --cluster=db "-D$T/home/db"; do
        is "$(hugekeep plan --json "$flags" --pg-version 18 | jq -c '.clusters[] | select(.what_if) | [.version, .sizing, .segment_bytes]')" \
            "[18,\"estimate\",$wanted]"
    done
    contains "$(hugekeep plan --cluster db --pg-version 18)" 'db: sized for PostgreSQL 18;'
    field_is plan db sizing exact
}

@test "fit: it takes a share of RAM, and a host with its own memory and version has a new cluster" {
    make_cluster db '' 'max_connections = 900'
    section db | configure
    set -- --memory 512GB --pg-version 17 --estimate
    is "$(hugekeep plan --json --fit 128GB "$@" | jq -c '.clusters | map([.name, .version])')" '[["new",17]]'
    is "$(fitted --fit 25% "$@")" "$(fitted --fit 128GB "$@")"
    is "$(fitted --fit 5%)" "$(fitted --fit "$(awk '/^MemTotal/ { print int($2 / 20 / 1024) }' /proc/meminfo)MB")"
    for share in 0% 101% 25; do run -2 hugekeep plan --fit "$share"; done
}

@test "a plan for another host names the version and the memory that is left, and no change to this one" {
    echo never >"$THP"
    set -- plan --estimate --pg-version 17 -c shared_buffers=32GB --memory 128GB
    run -0 hugekeep "$@"
    contains "$output" 'sized for PostgreSQL 17'
    [[ $output =~ pool\ leaves\ 95\.[0-9]GB\ of\ the\ host\'s\ 128GB ]]
    lacks "$output" 'Would set'
    is "$(hugekeep "$@" --json | jq -c .changes)" '[]'
}

@test "a refusal prints no setting that could be pasted, and its cause does not end in apply" {
    local format
    for format in sysctl cmdline; do
        run -1 --separate-stderr hugekeep plan --estimate -c shared_buffers=400GB --memory 512GB --format "$format"
        is_empty output
        contains "$stderr" 'max_memory allows'
        lacks "$stderr" 'hugekeep apply'
        run -2 --separate-stderr hugekeep plan --estimate -c shared_buffers=plenty --format "$format"
        is_empty output
    done
}

@test "ask --json tells in JSON that there is no such cluster" {
    run -2 --separate-stderr hugekeep ask --cluster nope --json
    is "$(jq .fits <<<"$output")" false
    contains "$(jq -r .error <<<"$output")" 'no cluster "nope"'
}

@test "beside a running daemon, plan does not say to start it, and status tells of a broken config" {
    two_clusters
    run as "$NEIGHBOUR" "$T/hugekeep" plan --config "$T/hugekeep.conf" --cluster main -c shared_buffers=64MB
    contains "$output" 'Run this as root'
    lacks "$output" daemon
    echo 'typo = 1' >>"$T/hugekeep.conf"
    run -0 hugekeep status
    contains "$output" 'last good config'
    contains "$output" typo
}
