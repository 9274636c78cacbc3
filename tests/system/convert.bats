#!/usr/bin/env bats
# `hugekeep convert` on real servers. strace stands in for the kernel where this one cannot be made to refuse,
# and stops the command at a known range: its first process_madvise() is a question, and each later one a move.
# shellcheck disable=SC2016,SC2154 # jq expands its own; run sets the rest

load helpers

setup() {
    pools_setup
    echo advise >"$THP_SHMEM"
    make_cluster main "$DEBIAN_BIN" "shared_buffers = 64MB" "autovacuum = off"
    section main | configure
    CONVERT=("$T/hugekeep" convert --config "$T/hugekeep.conf" --cluster main)
}

teardown() { pools_teardown; }

# A server that has filled a quarter of its buffers.
start_filled() {
    pg main start
    sql main "create table t as select repeat('x', 1000) from generate_series(1, 14000)"
}

# convert EXIT_CODE JQ_CONDITION [WRAPPER...]
convert() {
    run "-$1" --separate-stderr "${@:3}" "${CONVERT[@]}" --json
    echo "$output $stderr"
    jq -en "input | $2" <<<"$output"
}

# refuses TEXT [WRAPPER...]
refuses() {
    run -3 "${@:2}" "${CONVERT[@]}"
    contains "$output" "$1"
}

inject() { strace -qq -o /dev/null -e trace=process_madvise -e "inject=process_madvise:$1" "${@:2}"; }
thp_bytes() { awk '/^ShmemPmdMapped/ { print $2 * 1024 }' "/proc/$(postmaster main)/smaps_rollup"; }
all_moved='.complete and .moved_bytes > 0 and .moved_bytes == .touched_bytes and .reason == null'

# bats test_tags=slow
@test "convert moves a server under load, fails no transaction, and leaves its data whole" {
    export PGHOST=$T/home/main PGUSER=postgres PGDATABASE=postgres
    pg main start
    "$DEBIAN_BIN/pgbench" -i -q -s 2
    "$DEBIAN_BIN/pgbench" -n -c 8 -T 600 >"$T/pgbench.log" 2>&1 3>&- &
    clients=$!
    end_later "$clients"
    has_worked() { (($(sql main "select count(*) from pgbench_history") > $1)); }
    eventually has_worked 2000

    convert 0 "$all_moved and .moved_bytes > 30e6 and .page_table_bytes_after < .page_table_bytes_before"
    is "$(thp_bytes)" "$(jq .moved_bytes <<<"$output")"
    eventually has_worked $(($(sql main "select count(*) from pgbench_history") + 500))
    kill -ALRM "$clients"
    wait "$clients"
    grep -q '^number of failed transactions: 0 ' "$T/pgbench.log"

    "$DEBIAN_BIN/pg_amcheck" --install-missing --heapallindexed --parent-check
    is "$(sql main "select (select sum(abalance) from pgbench_accounts) = sum(delta) from pgbench_history")" t
    # A new backend gets huge pages too.
    [[ $(sql main "select pg_read_file('/proc/self/smaps_rollup')") =~ ShmemPmdMapped:\ +[1-9] ]]
}

@test "convert leaves untouched ranges alone, and a second run takes what was touched since" {
    pg main start
    convert 0 "$all_moved and .touched_bytes < .segment_bytes / 2 and .added_bytes > 0 and .pool_bytes == 0"
    first=$(thp_bytes)
    convert 0 "$all_moved and .moved_bytes == $first and .added_bytes == 0"
    sql main "create table t as select repeat('x', 1000) from generate_series(1, 14000)"
    convert 0 "$all_moved and .moved_bytes > $first"
}

@test "convert prints a table, draws a bar on a terminal, and takes each kind of name from the daemon" {
    section main | sed 's|cluster main|cluster 15/main|' | configure
    pg main start
    start_daemon
    run -0 --separate-stderr hugekeep convert --cluster 15-main
    [[ $output =~ PAGE\ TABLES\ BEFORE\ +AFTER.15/main\ +7[0-9.]+MB\ +- ]]
    contains "$output" "has not touched"
    is_empty stderr
    hugekeep convert --cluster "$T/home/main/"
    run -0 script -qec "$T/hugekeep convert --config $T/hugekeep.conf --cluster 15/main" /dev/null
    contains "$output" "converting [#"
}

@test "convert moves a System V segment" {
    append_conf main "shared_memory_type = sysv"
    start_filled
    convert 0 "$all_moved and .segment_bytes > 64 * 1048576"
    is "$(thp_bytes)" "$(jq .moved_bytes <<<"$output")"
}

@test "convert moves the rest of a segment that begins on the pool" {
    cc -shared -fPIC -o "$T/split.so" -x c - <<'END'
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>
#define POOL (20L << 20)
void *mmap(void *at, size_t bytes, int access, int flags, int fd, off_t offset)
{
    char *start = (char *)syscall(SYS_mmap, at, bytes, access, flags, fd, offset);
    if (start != MAP_FAILED && flags == (MAP_SHARED | MAP_ANONYMOUS) && bytes > POOL) {
        syscall(SYS_mmap, start, POOL, access, flags | MAP_FIXED | MAP_HUGETLB, -1, 0L);
        syscall(SYS_mmap, start + POOL, bytes - POOL, access, flags | MAP_FIXED, -1, 0L);
    }
    return start;
}
END
    set_pool 10
    LD_PRELOAD=$T/split.so start_filled
    convert 0 "$all_moved and .pool_bytes == 20 * 1048576 and .segment_bytes > 64 * 1048576"
    is "$(thp_bytes)" "$(jq .moved_bytes <<<"$output")"
    is "$(sql main "select count(*) from t")" 14000
}

@test "convert ends at a signal, and the next run goes on" {
    start_filled
    for signal in INT TERM HUP; do
        convert 1 '.reason_id == "interrupted" and .moved_bytes == 3 * .page_bytes and .touched_bytes > .moved_bytes
            and .complete == false' inject "signal=$signal:when=4" env --default-signal=HUP
    done
    is "$(thp_bytes)" $((6 << 20))
    convert 0 "$all_moved" inject signal=HUP:when=4 nohup
}

@test "convert takes real-time priority for each move, and for nothing else" {
    pg main start
    convert 0 "$all_moved" strace -qq -o "$T/trace" -e trace=process_madvise,sched_setscheduler,rt_sigtimedwait
    steps=$(grep -Eo 'SCHED_[A-Z]+|MADV_COLLAPSE|sigtimedwait' "$T/trace" | paste -sd ' ')
    [[ $steps =~ ^MADV_COLLAPSE(\ SCHED_FIFO\ MADV_COLLAPSE\ SCHED_OTHER\ sigtimedwait)+$ ]]
}

@test "convert fills no partly touched range beyond keep_available, and still moves the whole ones" {
    start_filled
    { printf '[pool]\nkeep_available = 99.99%%\n' && section main; } | configure
    convert 1 '.reason_id == "keep-available" and .added_bytes == 0 and 0 < .moved_bytes and .moved_bytes < .touched_bytes'
    is "$(thp_bytes)" "$(jq .moved_bytes <<<"$output")"
    run -1 "${CONVERT[@]}"
    contains "$output" "onto transparent huge pages: the rest needs more memory on huge pages, which would leave the host less than keep_available"
}

# meanwhile COMMAND...: runs it while convert stands still after its second move.
meanwhile() {
    strace -qq -o "$T/trace" -e trace=process_madvise -e inject=process_madvise:signal=STOP:when=3 \
        "${CONVERT[@]}" --json >"$T/out.json" 3>&- &
    local tracer=$! code=0
    end_later "$tracer"
    eventually grep -q 'stopped by SIGSTOP' "$T/trace"
    end_later "$(pgrep -P "$tracer")"
    "$@"
    kill -CONT "${STARTED[-1]}"
    wait "$tracer" || code=$?
    STARTED=()
    rm "$T/trace"
    is "$code" 1
    jq -en 'input | .reason_id == "segment-gone" and .moved_bytes == 0 and .page_table_bytes_after == null' "$T/out.json"
}

@test "convert notices a backend's crash and a restart, and leaves the new segment alone" {
    start_filled
    meanwhile crash_backend main
    is "$(thp_bytes)" 0
    meanwhile pg main restart
    is "$(thp_bytes)" 0
    convert 0 "$all_moved"
}

@test "convert tries a busy range again, and says why the kernel left some" {
    start_filled
    convert 1 '.reason_id == "cgroup-limit" and .moved_bytes == 0' inject error=EBUSY:when=2+
    convert 1 '.reason_id == "kernel-short" and .moved_bytes == .page_bytes' inject error=ENOMEM:when=3+
    convert 1 '.reason_id == "busy" and .touched_bytes - .moved_bytes == .page_bytes' inject error=EAGAIN:when=2..21
    convert 1 '.reason_id == "refused" and .touched_bytes - .moved_bytes == .page_bytes' inject error=EINVAL:when=3
    convert 0 "$all_moved" inject error=EAGAIN:when=2..4
}

@test "convert refuses bad usage, and a cluster that is stopped or on the pool" {
    run -2 hugekeep convert
    contains "$output" "needs --cluster"
    run -2 hugekeep convert --cluster other
    contains "$output" 'there is no cluster "other"'
    run -2 "${CONVERT[@]}" --root "$T"
    refuses "main: it is stopped"
    hugekeep apply
    pg main start
    refuses "on the pool's huge pages already"
    echo 'typo = 1' >>"$T/hugekeep.conf"
    run -2 "${CONVERT[@]}"
    contains "$output" typo
}

@test "convert says which right it lacks, and what an old kernel does" {
    pg main start
    refuses "only root" as "$OWNER"
    refuses CAP_SYS_NICE setpriv --bounding-set -sys_nice
    refuses CAP_SYS_ADMIN setpriv --bounding-set -sys_admin,-checkpoint_restore
    refuses "process_madvise: Operation not permitted" "$TOOLS/deny" process_madvise
    refuses "pidfd_open: Operation not permitted" "$TOOLS/deny" pidfd_open
    refuses "needs Linux 6.1" inject error=ENOSYS
    refuses "needs Linux 6.1" inject error=EINVAL
    is "$(thp_bytes)" 0
    convert 0 "$all_moved" "$TOOLS/deny" sched_setscheduler
}

@test "convert names the switch that forbids it, and works once that is changed" {
    pg main start
    echo deny >"$THP_SHMEM"
    refuses "$THP_SHMEM says deny; write advise"
    echo advise >"$THP_SHMEM"
    refuses "gave no reason" inject error=EINVAL:when=2+
    if [[ -f $THP_SHMEM_2MB ]]; then
        echo never >"$THP_SHMEM_2MB"
        refuses "$THP_SHMEM_2MB says never; write inherit" inject error=EINVAL:when=2+
        echo inherit >"$THP_SHMEM_2MB"
    fi
    # Only the start needs more than `never`.
    echo never | tee "$THP_SHMEM" >"$THP"
    convert 0 "$all_moved"
}

@test "convert refuses a server that has turned THP off for itself" {
    "$TOOLS/deny" thp setpriv --reuid "$OWNER" --regid "$OWNER" --init-groups \
        "$DEBIAN_BIN/pg_ctl" -s -w -D "$T/home/main" -l "$T/home/main.log" start 3>&-
    refuses PR_SET_THP_DISABLE
    is "$(field status main can_convert)" false
    pg main restart
    is "$(field status main can_convert)" true
}

@test "convert refuses a server that started under never, and its remedy works" {
    echo never >"$THP_SHMEM"
    pg main start
    # One start in 512 is aligned by chance.
    for _ in 1 2 3; do
        grep -Eq '^[0-9a-f]*[02468ace]00000-.*/dev/zero' "/proc/$(postmaster main)/maps" || break
        pg main restart
    done
    refuses "starts while $THP_SHMEM says never or deny. Instead, run"
    echo advise >"$THP_SHMEM"
    refuses "starts while $THP_SHMEM says never or deny. Instead, run"
    pg main restart
    convert 0 "$all_moved"
    hugekeep apply
    pg main restart
    field_is status main backing pool
}
