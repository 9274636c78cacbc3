#!/usr/bin/env bats
# What the library makes of the fallback of huge_pages = try. Cgroups and NUMA are in tests/boot/fallback.bats.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154 # inner shells expand their own; bats sets and scopes the rest
load helpers
load preload

FELL_BACK="hugekeep: PostgreSQL could not have all of its pages from the pool (\`hugekeep check\` on the host says what to do), so its shared memory"

setup() {
    pools_setup
    cp "$TOOLS/map_pages" "$T/postgres"
    echo advise >"$THP_SHMEM"
    [[ ! -e $THP_SHMEM_2MB ]] || echo inherit >"$THP_SHMEM_2MB"
}
teardown() { pools_teardown; }

# mock_answer REPLY: a daemon that grows nothing and gives this reply to an Ask. It notes its calls in $T/calls.
mock_answer() {
    echo "$1" >"$T/reply"
    : >"$T/calls"
    mock_daemon "while read -rd '' call; do
        [[ \$call != *io.hugekeep* ]] || echo \"\$call\" >>$T/calls
        case \$call in
            *io.hugekeep.Ask*) printf '%s\\0' \"\$(<$T/reply)\" ;;
            *) printf '{}\\0' ;;
        esac
    done"
}

# offer UNCLAIMED [OWN]
offer() { echo "{\"parameters\":{\"granted_pages\":${2:-0},\"available\":999,\"unclaimed\":$1}}"; }

# The runtime directory is mounted, so that an empty one counts also where the tests run in a container.
with_directory() {
    mkdir -p "$T/run"
    unshare --mount sh -c 'mount --bind "$0" "$0" && exec "$@"' "$T/run" "$@"
}

make_account() { hugekeep apply && [[ -f $T/run/account.json ]]; }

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
    mock_answer "$(offer "$2" "$2")"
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

# bats test_tags=slow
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
    mock_answer "$(offer 10 10)"
    run -1 pg_preloaded main '-c huge_pages=on'
    grep 'could not map anonymous shared memory' "$T/home/main.log"
    is "$(jq -r .method "$T/calls")" io.hugekeep.Reserve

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
    set_pool $((grant + 58))
    try_pages $((grant + 60))
    is "$taken" 0
    set_pool $((grant + 200))
    try_pages $((grant + 201))
    is "$taken" 200

    stop_daemon
    try_pages $((grant + 201))
    is "$taken" 0
    contains "$stderr" "MB on transparent huge pages; the pool's free pages are left alone"
    pg granted start
}

@test "fallback: the pool does not grow for it, so a neighbour still has room to grow" {
    make_cluster large '' 'shared_buffers = 128MB'
    make_cluster small '' 'shared_buffers = 16MB' 'huge_pages = on'
    { section large && section small '[pool]' 'max_memory = 100MB'; } | configure
    start_daemon
    local before
    before=$(pool)
    pg_preloaded large ''

    append_conf small 'shared_buffers = 32MB'
    hugekeep ask --reserve --cluster small
    pg small start
    pool_is "$(field status small mapped_pages)"
    (($(pool) > before))
    field_is status large mapped_pages 0
}

@test "fallback: a cluster that has outgrown its grant takes that and no more, also after a crash" {
    make_cluster main '' 'shared_buffers = 16MB'
    section main '[pool]' 'max_memory = 100MB' | configure
    start_daemon
    local grant
    grant=$(pool)
    ((grant > 0))
    set_pool $((grant + 10))
    pg_preloaded main '-c shared_buffers=128MB'
    is "$(in_use)" "$grant"
    crash_backend main
    is "$(in_use) $(field status main backing)" "$grant mixed"
}

# The pool is set by hand for the stopped cluster "small", and "large" starts first.
leaves_hand_set_pool() {
    with_directory setpriv --reuid "$OWNER" "$T/hugekeep" exec "$DEBIAN_BIN/pg_ctl" -sw -D "$T/home/large" \
        -l "$T/home/large.log" start 3>&-
    pg small start
    contains "$(last_line large)" 'on transparent huge pages'
    run ! on_huge_pages large
}

make_pair_and_pool() {
    make_cluster large '' 'shared_buffers = 128MB'
    make_cluster small '' 'shared_buffers = 16MB' 'huge_pages = on'
    set_pool 20
}

@test "fallback: leaves a small hand-set pool to a stopped neighbour, with no daemon" {
    make_pair_and_pool
    leaves_hand_set_pool
}

@test "fallback: leaves a small hand-set pool to a stopped neighbour that the daemon does not manage" {
    make_pair_and_pool
    { section large && section small 'enabled = no' '[pool]' 'max_memory = 100MB'; } | configure
    start_daemon
    leaves_hand_set_pool
}

@test "fallback: takes pages that are no one's from nine tenths of the segment on" {
    set_pool 17
    try_pages 20 with_directory
    is "$taken" 0
    is "$stderr" "$FELL_BACK has 40.0MB on transparent huge pages"
    set_pool 18
    try_pages 20 with_directory
    is "$taken" 18
    is "$stderr" "$FELL_BACK has 36MB on the pool (18 of the 20 pages that it needs) and 4.0MB on transparent huge pages"
}

@test "fallback: only asks, and takes what the answer and the kernel allow" {
    set_pool 19
    mock_answer "$(offer 18)"
    try_pages 20
    is "$taken" 18
    is "$(jq -sc '[.[].method, .[0].parameters == .[1].parameters]' "$T/calls")" '["io.hugekeep.Reserve","io.hugekeep.Ask",true]'
    mock_answer "$(offer 17)"
    try_pages 20
    is "$taken" 0

    set_pool 8
    mock_answer "$(offer 19)"
    try_pages 20
    is "$taken" 0
    mock_answer "$(offer 19 19)"
    try_pages 20
    is "$taken" 8
    ((transparent >= 11))
    is "$(in_use)" 0
}

@test "fallback: a pool that has come to hold the whole size still ends on a page that can be unmapped" {
    make_cluster main "" 'shared_buffers = 16MB'
    # The library counts the free pages between its two requests, where PostgreSQL gives no chance to add any.
    cc -shared -fPIC -o "$T/refuse_once.so" -x c - <<'END'
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
long syscall(long number, long a, long b, long c, long flags, long e, long f)
{
    static int has_refused;
    long (*next)(long, ...) = dlsym(RTLD_NEXT, "syscall");

    if (number == SYS_mmap && (flags & MAP_HUGETLB) && !has_refused++)
        return errno = ENOMEM, -1;
    return next(number, a, b, c, flags, e, f);
}
END
    set_pool 40
    mock_answer "$(offer 40)"
    LD_PRELOAD=$T/refuse_once.so pg_preloaded main ''
    [[ $(last_line main) =~ \(([0-9]+)\ of\ the\ ([0-9]+) ]]
    is "$(in_use)" $((BASH_REMATCH[2] - 1))
    crash_backend main
    is "$(in_use)" "${BASH_REMATCH[2]}"
}

@test "fallback: an answer without a count takes no pages where there is an account" {
    local reply
    set_pool 11
    make_account
    for reply in '{"error":"io.hugekeep.PermissionDenied"}' '{"parameters":{"reason":"\"unclaimed\":11"}}' \
        "$(offer null)" "$(offer -1)" "$(offer 1e99)" "$(offer nan)" '{"unclaimed":'; do
        mock_answer "$reply"
        try_pages 12
        is "$taken" 0
    done
}

@test "fallback: a daemon that did not answer is not waited for again" {
    set_pool 11
    make_account
    mock_daemon "echo >>$T/connections; cat >/dev/null"
    HUGEKEEP_TIMEOUT=0.3 try_pages 12
    is "$taken" 0
    eventually test -s "$T/connections"
    HUGEKEEP_TIMEOUT=0 try_pages 12
    is "$taken" 0
    is "$(wc -l <"$T/connections")" 1
}

@test "fallback: with no daemon, pages are taken only where an account would be seen and there is none" {
    set_pool 11
    try_pages 12 with_directory
    is "$taken" 11

    # Containers, with their own processes or their own /run, and one that is given the host's directory.
    try_pages 12 unshare --pid --fork --mount-proc
    is "$taken" 0
    try_pages 12 unshare --mount sh -c 'mount -t tmpfs none /run && exec "$@"' sh
    is "$taken" 0
    try_pages 12 with_directory unshare --pid --fork --mount-proc
    is "$taken" 11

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
    set_pool 11
    stays_small "$THP_SHMEM is never; $remedy" with_directory
    is "$taken" 11
}

@test "fallback: the switch for the size overrides the global one, and that for private memory has no say" {
    echo never >"$THP"
    try_pages 12
    ((transparent >= 11))
    contains "$stderr" '24.0MB on transparent huge pages'
    # Older kernels have only the global switch.
    [[ -e $THP_SHMEM_2MB ]] || return 0

    echo never >"$THP_SHMEM_2MB"
    stays_small "$THP_SHMEM_2MB is never; write inherit to it"
    echo advise >"$THP_SHMEM_2MB"
    echo never >"$THP_SHMEM"
    try_pages 12
    ((transparent >= 11))
    contains "$stderr" '24.0MB on transparent huge pages'
}
