#!/bin/bash
# What a question to the daemon costs, and whether its memory grows with them.
# shellcheck source=common.bash
source "$(dirname "$0")/common.bash"
begin "The socket"

GET_POOLS='{"method":"io.hugekeep.GetPools"}'
ASK='{"method":"io.hugekeep.Ask","parameters":{"size_bytes":2097152}}'
SOCKET=$HUGEKEEP_RUNTIME_DIR/hugekeep.sock
ROUND_TRIP=$BUILD/tests/bench/round_trip

make_cluster main
{ section main && printf '[reserve spare]\nsize = 2MB\n'; } | configure_only
# shellcheck disable=SC2119 # it needs no flags
start_daemon
server=$(pgrep -o -P "$DAEMON")

for round in $(rounds 10); do
    for variant in $(shuffled hugeadm control ask); do
        command="hugeadm --pool-list"
        [[ $variant != ask ]] || command="$T/hugekeep ask --size 2MB"
        sample "process, ms" "$variant" "$round" "$(process_msec 50 "$command")"
    done
done
show "process, ms" hugeadm
ratio "process, ms" control hugeadm
ratio "process, ms" ask hugeadm "<= 2"

# round_trips FIGURE CPUS
round_trips() {
    local round variant peer
    taskset -pc "$2" "$server" >/dev/null
    for round in $(rounds 15); do
        for variant in $(shuffled echo control GetPools); do
            peer="echo"
            [[ $variant != GetPools ]] || peer=$SOCKET
            sample "$1" "$variant" "$round" "$(taskset -c "$2" "$ROUND_TRIP" "$peer" 3000 "$GET_POOLS")"
        done
    done
    show "$1" echo
    show "$1" GetPools
    ratio "$1" control echo
    ratio "$1" GetPools echo "<= 2"
}

# Waking another CPU can cost more than the call, so on one CPU the daemon's own work shows most.
cpus=$(awk '/^Cpus_allowed_list/ { print $2 }' /proc/self/status)
round_trips "round trip, us" "$cpus"
round_trips "round trip on one CPU, us" "${cpus%%[-,]*}"

anonymous_kb() { awk '/^Anonymous:/ { print $2 }' "/proc/$server/smaps_rollup"; }

requests() {
    taskset -c "${cpus%%[-,]*}" "$ROUND_TRIP" "$SOCKET" $(($1 * 95 / 100)) "$GET_POOLS" >/dev/null
    taskset -c "${cpus%%[-,]*}" "$ROUND_TRIP" "$SOCKET" $(($1 * 5 / 100)) "$ASK" >/dev/null
}

requests 1000
before=$(anonymous_kb)
for _ in $(rounds 100); do requests 10000; done
figure="server's memory over $(scaled 100)0000 requests, kB"
sample "$figure" before 1 "$before"
sample "$figure" growth 1 $(($(anonymous_kb) - before))
show "$figure" before
show "$figure" growth "<= 0"
