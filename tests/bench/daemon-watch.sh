#!/bin/bash
# The daemon beside a running cluster: what it costs at rest, and how soon it answers a change.
# shellcheck disable=SC2119 # start_daemon needs no flags
# shellcheck source=common.bash
source "$(dirname "$0")/common.bash"
begin "At rest, following and repairing"

make_cluster main "$DEBIAN_BIN" "huge_pages = on"
section main | configure
start_daemon
pg main start
sleep 3
server=$(pgrep -o -P "$DAEMON")

# sum_of FILE PATTERN: over both processes.
sum_of() { awk "/$2/ { sum += \$2 } END { print sum }" "/proc/$DAEMON/$1" "/proc/$server/$1"; }

seconds=$(scaled 60)
before=$(sum_of status ^voluntary_ctxt_switches)
sleep "$seconds"
sample idle "wake-ups a minute" 1 "$(calculate "($(sum_of status ^voluntary_ctxt_switches) - $before) * 60 / $seconds")"
sample idle "private memory, kB" 1 "$(sum_of smaps_rollup '^Private_(Clean|Dirty)')"
sample idle "anonymous memory, kB" 1 "$(sum_of smaps_rollup ^Pss_Anon)"
show idle "wake-ups a minute" "<= 6"
show idle "private memory, kB" "<= 2048"
show idle "anonymous memory, kB"

pool_has() { (($(pool) >= $1)); }

for round in $(rounds 5); do
    pages=$(($(pool) + 64))
    sql main "alter system set shared_buffers = '$((128 + 128 * round))MB'"
    sample_msec "pool ready, ms" "after ALTER SYSTEM" "$round" eventually pool_has "$pages"
    sleep 0.5
done
show "pool ready, ms" "after ALTER SYSTEM" "all <= 5000"

# repair VARIANT ROUND PAGES: with a new daemon, since one that has repaired often backs off.
repair() {
    local pages
    stop_daemon
    start_daemon
    sleep 2
    pages=$(pool)
    set_pool "$3"
    sample_msec "repaired, ms" "$1" "$2" eventually pool_has "$pages"
}

# Free pages wait for the daemon's timer, and a change soon after its start waits for nearly all of it.
for round in $(rounds 1); do repair "free pages removed" "$round" $(($(pool) - 10)); done
for round in $(rounds 3); do repair "a server's pages made surplus" "$round" 0; done
show "repaired, ms" "free pages removed" "all <= 30000"
show "repaired, ms" "a server's pages made surplus" "all <= 30000"
