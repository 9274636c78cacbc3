#!/bin/bash
# What libhugekeep.so adds to a connection, and what touching and the copy of the code add to a start.
# shellcheck source=common.bash
source "$(dirname "$0")/common.bash"
begin "The library"

VARIANTS=(plain control library huge-text)
TOUCHED_GB=2
export HUGEKEEP_TOUCH=never

# start_as VARIANT
start_as() {
    local wrapper=()
    [[ $1 != library ]] || wrapper=("$T/hugekeep" exec)
    [[ $1 != huge-text ]] || wrapper=("$T/hugekeep" exec --huge-text)
    as "$OWNER" "${wrapper[@]}" "$DEBIAN_BIN/pg_ctl" -sw -D "$T/home/$1" -l "$T/home/$1.log" start
}

# The quickest of 20, which other work on the machine has disturbed least. One CPU for both ends, since
# waking the other one costs more than the library could.
connection_msec() {
    taskset -c "$cpu" "$DEBIAN_BIN/pgbench" -h "$T/home/$1" -U postgres -n -C -t 21 -f "$T/empty.sql" \
        --log --log-prefix "$T/ends" postgres >/dev/null
    awk '{ end = $5 * 1e6 + $6 } NR > 1 { print (end - last) / 1000 } { last = end }' "$T"/ends.* | sort -n | sed -n 1p
    rm "$T"/ends.*
}

# The postmaster's and that of the backends that have ended.
server_ticks() { awk '{ print $14 + $15 + $16 + $17 }' "/proc/$(postmaster "$1")/stat"; }

declare -A ticks
cpu=$(awk '/^Cpus_allowed_list/ { print $2 + 0 }' /proc/self/status)
echo ';' >"$T/empty.sql"
echo madvise >"$THP"
set_pool $((TOUCHED_GB * 512))
pool_is $((TOUCHED_GB * 512))
for variant in "${VARIANTS[@]}"; do
    make_cluster "$variant" "" 'huge_pages = on' 'autovacuum = off'
done

# A start fixes a layout in memory, and its luck with it, so there are several.
for start in $(rounds 5); do
    for variant in $(shuffled "${VARIANTS[@]}"); do
        start_as "$variant"
        taskset -pc "$cpu" "$(postmaster "$variant")" >/dev/null
        connection_msec "$variant" >/dev/null
        ticks[$variant]=$(server_ticks "$variant")
    done
    for round in {1..10}; do
        for variant in $(shuffled "${VARIANTS[@]}"); do
            sample "connection, ms" "$variant" "$start.$round" "$(connection_msec "$variant")"
        done
    done
    for variant in "${VARIANTS[@]}"; do
        # Each of the 10 rounds connects 22 times, once to set up.
        sample "a connection's server CPU, ms" "$variant" "$start" \
            "$(calculate "($(server_ticks "$variant") - ${ticks[$variant]}) * 1000 / $(getconf CLK_TCK) / 220")"
        pg "$variant" stop
    done
done
for figure in "connection, ms" "a connection's server CPU, ms"; do
    show "$figure" plain
    ratio "$figure" control plain
    ratio "$figure" library plain "<= 1.05"
    ratio "$figure" huge-text plain "<= 1.05"
done

# msec_of COMMAND...: its CPU time.
msec_of() {
    local TIMEFORMAT='(%3U + %3S) * 1000'
    { time "$@" >/dev/null 2>&3; } 3>&2 2>"$T/time"
    calculate "$(<"$T/time")"
}

# Single-user mode maps the segment as a start does, in one process.
single_user() {
    HUGEKEEP_TOUCH=$1 as "$OWNER" "$T/hugekeep" exec "$DEBIAN_BIN/postgres" --single -D "$T/home/plain" \
        -c shared_buffers=1900MB -c log_checkpoints=off postgres </dev/null
}

describe_config() { HUGEKEEP_TEXT=$1 "$T/hugekeep" exec "$DEBIAN_BIN/postgres" --describe-config; }

segment_mb=$(as "$OWNER" "$DEBIAN_BIN/postgres" -D "$T/home/plain" -c shared_buffers=1900MB -C shared_memory_size)
single_user always >/dev/null # a virtual machine's first touch is its host's cost
for round in $(rounds 10); do
    sample "CPU added to a start, ms" "touching, each GB" "$round" \
        "$(calculate "($(msec_of single_user always) - $(msec_of single_user never)) * 1024 / $segment_mb")"
    sample "CPU added to a start, ms" "copying the code" "$round" \
        "$(calculate "$(msec_of describe_config 1) - $(msec_of describe_config 0)")"
done
show "CPU added to a start, ms" "touching, each GB"
show "CPU added to a start, ms" "copying the code"
