#!/usr/bin/env bats
# What the library makes of the fallback of huge_pages = try. Cgroups and NUMA are in tests/boot/fallback.bats.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154 # inner shells expand their own; bats sets and scopes the rest
load helpers
load preload

SIZED_SHMEM=${THP_SHMEM%/*}/hugepages-2048kB/shmem_enabled

setup() {
    pools_setup
    cp "$TOOLS/map_pages" "$T/postgres"
    echo advise >"$THP_SHMEM"
    if [[ -e $SIZED_SHMEM ]]; then
        SAVED_SIZED=$(chosen_in "$SIZED_SHMEM")
        echo inherit >"$SIZED_SHMEM"
    fi
}

teardown() {
    [[ -z ${SAVED_SIZED:-} ]] || echo "$SAVED_SIZED" >"$SIZED_SHMEM"
    pools_teardown
}

# mock_answers PARTIAL [WHOLE]: a daemon with these replies to a Reserve, which notes each in $T/calls.
mock_answers() {
    echo "$1" >"$T/partial"
    echo "${2:-{\}}" >"$T/whole"
    : >"$T/calls"
    mock_daemon "while read -rd '' call; do
        [[ \$call != *Reserve* ]] || echo \"\$call\" >>$T/calls
        case \$call in
            *partial*) printf '%s\\0' \"\$(<$T/partial)\" ;;
            *Reserve*) printf '%s\\0' \"\$(<$T/whole)\" ;;
            *) printf '{}\\0' ;;
        esac
    done"
}

unclaimed() { echo "{\"parameters\":{\"available\":999,\"unclaimed\":$1}}"; }

# The runtime directory is mounted, so that an empty one counts also where the tests run in a container.
with_directory() {
    mkdir -p "$T/run"
    unshare --mount sh -c 'mount --bind "$0" "$0" && exec "$@"' "$T/run" "$@"
}

# try_pages PAGES [WRAPPER...]: sets $taken to the pool pages that a request of that size ends up with.
try_pages() {
    run -0 --separate-stderr "${@:2}" "$T/hugekeep" exec "$T/postgres" try "$1" \
        'grep -E "^(ShmemPmdMapped|Private_Hugetlb|Shared_Hugetlb)" /proc/$PPID/smaps_rollup'
    taken=$(awk '/Hugetlb/ { kb += $2 } END { print kb / 2048 }' <<<"$output")
    transparent=$(awk '/Pmd/ { print $2 / 2048 }' <<<"$output")
}

in_use() { echo $(($(<"$POOL/nr_hugepages") - $(<"$POOL/free_hugepages") + $(<"$POOL/resv_hugepages"))); }
last_line() { grep hugekeep: "$T/home/$1.log" | tail -n 1; }

# The sizes and names of the postmaster's shared mappings, and of those that only hold addresses.
mappings() {
    local range protection name
    while read -r range protection _ _ _ name; do
        [[ $protection == rw-s || $protection$name == ---p ]] || continue
        echo "$((16#${range#*-} - 16#${range%-*})) $protection ${name%%.*}"
    done <"/proc/$(postmaster "$1")/maps" | sort
}

# A table that fills the buffers, read by a backend that then tells how much of them it has on THP.
data_is_whole_and_on_thp() {
    is "$(sql "$1" "select sum(n), count(*) filter (where filler = md5(n::text)) from numbers")" '4501500|3000'
    (($(sql "$1" "select count(*) from numbers;
        select substring(pg_read_file('rollup', 0, 4096) from 'ShmemPmdMapped: *(\d+)')" | tail -n 1) >= 4096))
}

# lives_on NAME POOL_PAGES: from the start, through a crash, to the stop.
lives_on() {
    local before
    mock_answers "$(unclaimed "$2")"
    pg_preloaded "$1" ''
    is "$(in_use)" "$2"
    sql "$1" 'drop table if exists numbers; create table numbers (n int, filler text) with (fillfactor = 10);
        alter table numbers add padding char(500) default 0;
        insert into numbers select n, md5(n::text) from generate_series(1, 3000) n' 2>/dev/null
    data_is_whole_and_on_thp "$1"
    before=$(mappings "$1")

    crash_backend "$1"
    data_is_whole_and_on_thp "$1"
    is "$(mappings "$1")" "$before"
    is "$(in_use)" "$2"
    is "$(grep -c 'hugekeep: .* on transparent huge pages$' "$T/home/$1.log")" 2
    pg "$1" stop
    is "$(in_use)" 0
    rm "$T/home/$1.log"
}

@test "fallback: every major runs mixed and all on THP, through a crash, and leaves nothing behind" {
    local bin name=0
    set_pool 6
    for bin in $(all_bins); do
        echo "$bin"
        make_cluster $((++name)) "$bin" 'shared_buffers = 32MB' 'max_connections = 20'
        # PostgreSQL 10 reads no file outside its directory.
        ln -s /proc/self/smaps_rollup "$T/home/$name/rollup"
        lives_on "$name" 5
        lives_on "$name" 0
        rm -r "${T:?}/home/$name"
    done
}

@test "fallback: a pool that is 7 pages short serves 95%" {
    make_cluster main "" 'shared_buffers = 256MB'
    configure < <(section main)
    local pages
    pages=$(field plan main pages)
    set_pool $((pages - 7))
    with_directory setpriv --reuid "$OWNER" "$T/hugekeep" exec "$DEBIAN_BIN/pg_ctl" -sw -D "$T/home/main" \
        -l "$T/home/main.log" start 3>&-
    is "$(in_use)" $((pages - 7))
    (($(in_use) * 100 / pages >= 95))
    is "$(grep -c hugekeep: "$T/home/main.log")" 1
    contains "$(last_line main)" "has $(((pages - 7) * 2))MB on the pool ($((pages - 7)) of the $pages pages that it needs) and 1"

    # Each new segment takes what there is by then.
    set_pool "$pages"
    crash_backend main
    is "$(in_use)" "$pages"
}

@test "fallback: on gets all or fails, and off is left alone" {
    make_cluster main "" 'shared_buffers = 32MB'
    set_pool 10
    mock_answers "$(unclaimed 10)"
    run -1 pg_preloaded main '-c huge_pages=on'
    grep 'could not map anonymous shared memory' "$T/home/main.log"
    run -1 grep partial "$T/calls"

    : >"$T/calls"
    pg_preloaded main '-c huge_pages=off'
    is "$(in_use)$(<"$T/calls")" 0
    run -1 grep '^VmFlags:.* hg' "/proc/$(postmaster main)/smaps"
    run -1 grep hugekeep: "$T/home/main.log"
}

@test "fallback: initdb's short runs are left alone" {
    run -0 preloaded "$DEBIAN_BIN/initdb" -N -A trust --locale=C -D "$T/home/new"
    [[ $output != *hugekeep:* ]]
}

@test "fallback: a neighbour keeps its grant, with the daemon and after it" {
    make_cluster granted "" 'shared_buffers = 16MB' 'huge_pages = on'
    configure < <(printf '[pool]\nmax_memory = 60MB\n' && section granted)
    start_daemon
    local grant
    grant=$(pool)
    ((grant > 0 && grant < 30))
    set_pool 30
    try_pages 40
    is "$taken" $((30 - grant))

    stop_daemon
    try_pages 40
    is "$taken" 0
    contains "$stderr" "80.0MB on transparent huge pages; the pool's free pages are left alone"
    pg granted start
}

@test "fallback: the daemon grows the pool by the part that its limit leaves, and keeps it through a crash" {
    make_cluster main '' 'shared_buffers = 128MB'
    section main '[pool]' 'max_memory = 100MB' | configure
    start_daemon
    pool_is 0
    pg_preloaded main ''
    contains "$(last_line main)" '100MB on the pool (50 of the'
    crash_backend main
    is "$(pool) $(field status main backing) $(field status main mapped_pages)" '50 mixed 50'
}

@test "fallback: asks again for a part, and takes what the answer and the kernel allow" {
    set_pool 8
    mock_answers "$(unclaimed 3)" "$(unclaimed 1)"
    try_pages 12
    is "$taken" 3
    ((transparent >= 8))
    is "$stderr" "hugekeep: PostgreSQL's shared memory has 6MB on the pool (3 of the 12 pages that it needs) and 18.0MB on transparent huge pages"
    is "$(jq -sc '[.[0].parameters + { partial: true } == .[1].parameters, .[0].parameters.partial, length]' "$T/calls")" '[true,null,2]'

    mock_answers "$(unclaimed 11)"
    try_pages 12
    is "$taken" 8
    is "$(in_use)" 0
}

@test "fallback: a pool that grows to the whole size at the second call still ends on a page that can be unmapped" {
    make_cluster main "" 'shared_buffers = 16MB'
    mock_daemon "while read -rd '' call; do
        [[ \$call != *partial* ]] || echo 40 >$POOL/nr_hugepages
        printf '%s\\0' '$(unclaimed 40)'
    done"
    pg_preloaded main ''
    [[ $(last_line main) =~ \(([0-9]+)\ of\ the\ ([0-9]+) ]]
    is "$(in_use)" $((BASH_REMATCH[2] - 1))
    crash_backend main
    is "$(in_use)" "${BASH_REMATCH[2]}"
}

@test "fallback: a daemon that refuses the parameter is asked without it" {
    set_pool 8
    mock_answers '{"error":"org.varlink.service.InvalidParameter","parameters":{"parameter":"partial"}}' "$(unclaimed 5)"
    try_pages 12
    is "$taken" 5
}

@test "fallback: an answer without a count takes no pages where there is an account" {
    local reply
    set_pool 8
    install -D /dev/null "$T/run/account.json"
    for reply in '{"error":"io.hugekeep.PermissionDenied"}' '{"parameters":{"reason":"\"unclaimed\":5"}}' \
        "$(unclaimed null)" "$(unclaimed -1)" "$(unclaimed 1e99)" "$(unclaimed nan)" '{"unclaimed":'; do
        mock_answers "$reply"
        try_pages 12
        is "$taken" 0
    done
}

@test "fallback: a daemon that did not answer is not waited for again" {
    set_pool 8
    install -D /dev/null "$T/run/account.json"
    mock_daemon "echo >>$T/connections; cat >/dev/null"
    HUGEKEEP_TIMEOUT=0.3 try_pages 12
    is "$taken" 0
    eventually test -s "$T/connections"
    HUGEKEEP_TIMEOUT=0 try_pages 12
    is "$taken" 0
    is "$(wc -l <"$T/connections")" 1
}

@test "fallback: with no daemon, pages are taken only where an account would be seen and there is none" {
    set_pool 8
    try_pages 12 with_directory
    is "$taken" 8

    # Containers, with their own processes or their own /run, and one that is given the host's directory.
    try_pages 12 unshare --pid --fork --mount-proc
    is "$taken" 0
    try_pages 12 unshare --mount sh -c 'mount -t tmpfs none /run && exec "$@"' sh
    is "$taken" 0
    try_pages 12 with_directory unshare --pid --fork --mount-proc
    is "$taken" 8

    chmod 700 "$T/run"
    try_pages 12 with_directory setpriv --reuid "$OWNER"
    is "$taken" 0
}

# stays_small CAUSE [WRAPPER...]: the line is true, as no THP is mapped.
stays_small() {
    try_pages 12 "${@:2}"
    is "$transparent" 0
    contains "$stderr" "on small pages, since $1"
}

@test "fallback: the line tells when THP is not allowed, and the remedy" {
    local remedy='set thp_shmem = advise under [kernel]'
    stays_small PR_SET_THP_DISABLE "$TOOLS/deny" thp
    stays_small 'the kernel refused MADV_HUGEPAGE' "$TOOLS/deny" madvise
    echo deny >"$THP_SHMEM"
    stays_small "$THP_SHMEM is deny; write never to it, and $remedy"

    echo never >"$THP_SHMEM"
    set_pool 4
    stays_small "$THP_SHMEM is never; $remedy" with_directory
    is "$taken" 4
}

@test "fallback: the switch for the size overrides the global one, and that for private memory has no say" {
    echo never >"$THP"
    try_pages 12
    ((transparent >= 11))
    contains "$stderr" '24.0MB on transparent huge pages'
    # Older kernels have only the global switch.
    [[ -e $SIZED_SHMEM ]] || return 0

    echo never >"$SIZED_SHMEM"
    stays_small "$SIZED_SHMEM is never; write inherit to it"
    echo advise >"$SIZED_SHMEM"
    echo never >"$THP_SHMEM"
    try_pages 12
    ((transparent >= 11))
    contains "$stderr" '24.0MB on transparent huge pages'
}
