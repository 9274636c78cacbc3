#!/bin/bash
# The daemon beside a running cluster: what it costs at rest, and how soon it answers a change.
# shellcheck disable=SC2119 # start_daemon needs no flags
# shellcheck source=common.bash
source "$(dirname "$0")/common.bash"
begin "At rest, following and repairing"

make_cluster main "$DEBIAN_BIN" "huge_pages = on"
section main | configure
start_daemon
server=$(pgrep -o -P "$DAEMON")

# sum_of FILE PATTERN: over both processes.
sum_of() { awk "/$2/ { sum += \$2 } END { print sum }" "/proc/$DAEMON/$1" "/proc/$server/$1"; }
cpu_nsec() { awk '{ sum += $1 } END { print sum }' "/proc/$DAEMON/schedstat" "/proc/$server/schedstat"; }

# at_rest STATE [TARGET]
at_rest() {
    local seconds wake_ups nsec
    sleep 3
    seconds=$(scaled 60) wake_ups=$(sum_of status ^voluntary_ctxt_switches) nsec=$(cpu_nsec)
    sleep "$seconds"
    sample "$1" "wake-ups a minute" 1 \
        "$(calculate "($(sum_of status ^voluntary_ctxt_switches) - $wake_ups) * 60 / $seconds")"
    sample "$1" "CPU ms a minute" 1 "$(calculate "($(cpu_nsec) - $nsec) / 1e6 * 60 / $seconds")"
    sample "$1" "private memory, kB" 1 "$(sum_of smaps_rollup '^Private_(Clean|Dirty)')"
    show "$1" "wake-ups a minute" "${2:-}"
    show "$1" "CPU ms a minute"
    show "$1" "private memory, kB" "<= 2048"
}

at_rest "idle, no server" "<= 6"
pg main start
at_rest "idle, a server on the pool"

pool_has() { (($(pool) >= $1)); }

for round in $(rounds 5); do
    pages=$(($(pool) + 64))
    sql main "alter system set shared_buffers = '$((128 + 128 * round))MB'"
    sample_msec "pool ready, ms" "after ALTER SYSTEM" "$round" eventually pool_has "$pages"
    sleep 0.5
done
show "pool ready, ms" "after ALTER SYSTEM" "all <= 5000"

# set_pool_unseen PAGES: through a /proc of its own, as from a container.
set_pool_unseen() { unshare --mount-proc sh -c "echo $1 >/proc/sys/vm/nr_hugepages"; }

# repair VARIANT ROUND COMMAND...: with a new daemon, since one that has repaired often backs off.
repair() {
    local pages
    stop_daemon
    start_daemon
    sleep 2
    pages=$(pool)
    "${@:3}"
    sample_msec "repaired, ms" "$1" "$2" eventually pool_has "$pages"
}

for round in $(rounds 3); do
    repair "free pages removed" "$round" set_pool $(($(pool) - 10))
    repair "a server's pages made surplus" "$round" set_pool 0
    repair "the same, unseen by inotify" "$round" set_pool_unseen 0
done
show "repaired, ms" "free pages removed" "all <= 2000"
show "repaired, ms" "a server's pages made surplus" "all <= 2000"
show "repaired, ms" "the same, unseen by inotify" "all <= 2000"
