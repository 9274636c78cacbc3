#!/bin/bash
# The work of new backends, on each way of getting huge pages. In a round, all servers start anew, fill their
# buffers and prove their backing; then they take turns, in short slices and a random order.
# VARIANTS and LOADS pick some of the names below; SCALE and CLIENTS vary it.
# shellcheck disable=SC2119 # start_daemon needs no flags
# shellcheck source=servers.bash
source "$(dirname "$0")/servers.bash"

ALL_VARIANTS="small control pool best mixed no-pool converted"
ALL_LOADS="per-request recycled 200-clients parallel-scan convert"

VARIANTS=${VARIANTS:-$ALL_VARIANTS}
LOADS=${LOADS:-$ALL_LOADS}

among() { [[ " $2 " == *" $1 "* ]]; }
for name in $VARIANTS; do among "$name" "$ALL_VARIANTS" || die "VARIANTS takes some of: $ALL_VARIANTS"; done
for name in $LOADS; do among "$name" "$ALL_LOADS" || die "LOADS takes some of: $ALL_LOADS"; done
begin "New backends"

# picked VARIANT...: those of them that are to run, in a random order.
picked() {
    local variant
    for variant in $(shuffled "$@"); do ! among "$variant" "$VARIANTS" || echo "$variant"; done
}

convert() {
    section_of converted | configure_only
    hugekeep convert --cluster converted >"$T/convert.log"
}

# Those that are to have no pool start while there is none, and the daemon comes after the pool set by hand.
start_servers() {
    local variant total=0
    for variant in $(picked small control no-pool converted); do
        start "$variant" "$([[ $variant == no-pool ]] && echo thp || echo small)"
    done
    if among converted "$VARIANTS"; then
        convert
        has_backing converted thp
    fi
    if among pool "$VARIANTS"; then
        total=$PAGES
        eventually grow_pool "$total"
        start pool pool
    fi

    [[ $(picked best mixed) ]] || return 0
    ! among best "$VARIANTS" || total=$((total + PAGES))
    ! among mixed "$VARIANTS" || total=$((total + PAGES * 95 / 100))
    # The daemon sets aside all of a cluster's pages or none, so it would not add a part.
    ! among mixed "$VARIANTS" || eventually grow_pool "$total"
    {
        printf '[pool]\nmax_memory = %dMB\ndrop_caches = always\n' $((total * 2))
        ! among best "$VARIANTS" || section_of best "priority = 1"
        ! among mixed "$VARIANTS" || section_of mixed
    } | configure_only
    start_daemon
    if among best "$VARIANTS"; then
        start best pool
        is "$(code_percent "${SERVERS[best]}")" 100.000000
    fi
    ! among mixed "$VARIANTS" || start mixed mixed
}

stop_all() {
    stop_servers
    stop_daemon
    echo 0 >"$POOL/nr_overcommit_hugepages"
    set_pool 0
    rm -rf "$HUGEKEEP_RUNTIME_DIR"
}

# slice LOAD VARIANT: its transactions a second.
slice() {
    local pgbench=("$DEBIAN_BIN/pgbench" -h "$T/home/$2" -n -j "$THREADS")
    case $1 in
    per-request) connect_for_each_request "$2" 0.5 ;;
    recycled) "${pgbench[@]}" -S -M prepared -c "$CLIENTS" -T 1 ;;
    200-clients) "${pgbench[@]}" -S -M prepared -c 200 -T 2 ;;
    parallel-scan) "${pgbench[@]}" -t 1 -f "$T/scan.sql" ;;
    esac 2>>"$T/pgbench.log" | tps
}

# measure LOAD ROUND SLICES
measure() {
    among "$1" "$LOADS" || return 0
    local variant
    for _ in $(seq "$3"); do
        # shellcheck disable=SC2086 # one word a variant
        for variant in $(shuffled $VARIANTS); do slice "$1" "$variant" >>"$T/$variant.slices"; done
    done
    for variant in $VARIANTS; do
        sample "$1, tps" "$variant" "$2" "$(awk '{ sum += $1 } END { printf "%.6f", sum / NR }' "$T/$variant.slices")"
        rm "$T/$variant.slices"
    done
}

# under_clients VARIANT ROUND COMMAND...: what 40 clients notice while that runs. Sets `took_usec`.
under_clients() {
    local from to driver
    start converted small
    rm -f "$T"/transactions.*
    "$DEBIAN_BIN/pgbench" -h "$T/home/converted" -n -S -M prepared -c 40 -j "$THREADS" -T 86400 \
        -l --log-prefix "$T/transactions" >"$T/clients.log" 2>&1 &
    driver=$!
    STARTED=("$driver")
    sleep 3
    from=$(now_usec)
    "${@:3}"
    to=$(now_usec)
    kill -ALRM "$driver"
    wait "$driver" || (($? == 2)) # a client was aborted
    STARTED=()
    took_usec=$((to - from))

    sample "40 clients, failed transactions" "$1" "$2" \
        "$(awk '/^number of failed/ { n += $5 } /client [0-9]+ .*aborted/ { n++ } END { print n + 0 }' "$T/clients.log")"
    awk -v from="$from" -v to="$to" '{ at = $5 * 1e6 + $6 }
        at >= from && at - $3 <= to { n++; if ($3 > longest) longest = $3 }
        END { printf "%.3f %.3f\n", longest / 1000, n * 1e6 / (to - from) }' "$T"/transactions.* >"$T/noticed"
    sample "40 clients, longest stall, ms" "$1" "$2" "$(cut -d ' ' -f 1 "$T/noticed")"
    sample "40 clients, tps" "$1" "$2" "$(cut -d ' ' -f 2 "$T/noticed")"
    sample "40 clients, seconds" "$1" "$2" "$(calculate "$took_usec / 1e6")"
    has_backing converted "$([[ $1 == convert ]] && echo thp || echo small)"
    stop_servers
}

# compare LOAD VARIANT BASE [TARGET]: if both ran. The targets are for a connection for each request.
compare() {
    among "$2" "$VARIANTS" && among "$3" "$VARIANTS" && [[ $2 != "$3" ]] || return 0
    ratio "$1, tps" "$2" "$3" "$([[ $1 != per-request ]] || echo "${4:-}")"
}

summarise() {
    local variant
    printf '\n%s: scale %d, shared_buffers = %dMB\n' "$1" "$SCALE" "$BUFFERS_MB"
    show "$1, tps" "${VARIANTS%% *}"
    for variant in control pool mixed no-pool converted; do compare "$1" "$variant" small; done
    compare "$1" best small ">= 2.5"
    compare "$1" best pool ">= 1.10"
    compare "$1" no-pool pool ">= 0.90"
    compare "$1" mixed pool ">= 0.97"
    compare "$1" converted pool ">= 0.90"
}

draw_chart() {
    local variant
    local -A labels=([control]="Small pages again, as a control" [no-pool]="No pool, under the library"
        [converted]="Converted to THP" [pool]="On the pool" [mixed]="The pool 5% short, under the library"
        [best]="On the pool, with --tune")
    for variant in control no-pool converted pool mixed best; do
        LABEL=${labels[$variant]} compare per-request "$variant" small
    done | awk -F '\t' -v title="Requests a second with a connection for each request: median and range" \
        -f "$HERE/chart.awk" >"$BUILD/bench/benchmark.svg"
    echo "The chart is $BUILD/bench/benchmark.svg; the manual has a copy."
}

echo madvise >"$THP"
echo advise >"$THP_SHMEM"
# The backends of 200 clients take about as much as one more server.
make_data 1 $(($(wc -w <<<"$VARIANTS") + 1))
# shellcheck disable=SC2086 # one word a variant
share_data $ALL_VARIANTS
section_of pool | configure_only
PAGES=$(field plan pool pages)
write_request
echo "select count(*) from pgbench_accounts where abalance = 0;" >"$T/scan.sql"

if [[ $LOADS != convert ]]; then
    for round in $(rounds 5); do
        start_servers
        contains "$(sql "${VARIANTS%% *}" "explain $(<"$T/scan.sql")")" "Parallel Seq Scan"
        measure per-request "$round" 20
        if ((round % 2)); then
            measure recycled "$round" 2
            measure 200-clients "$round" 1
            measure parallel-scan "$round" 2
        fi
        stop_all
    done
fi
for load in $LOADS; do [[ $load == convert ]] || summarise "$load"; done
if among per-request "$LOADS" && [[ $VARIANTS == "$ALL_VARIANTS" ]]; then draw_chart; fi

if among convert "$LOADS"; then
    for round in $(rounds 2); do
        under_clients convert "$round" convert
        under_clients control "$round" sleep "$(calculate "$took_usec / 1e6")"
    done
    printf '\nconvert: scale %d, shared_buffers = %dMB\n' "$SCALE" "$BUFFERS_MB"
    show "40 clients, failed transactions" convert "all <= 0"
    show "40 clients, longest stall, ms" convert "all <= 100"
    show "40 clients, longest stall, ms" control
    show "40 clients, seconds" convert
    ratio "40 clients, tps" convert control
fi
