#!/bin/bash
# pgbench on each kind of page. In a round, all servers start anew and each gets a pgbench that stays
# connected; these take turns, in short slices and a random order. CLIENTS, SCALE and WORKLOADS vary it.
# shellcheck source=servers.bash
source "$(dirname "$0")/servers.bash"
begin "pgbench"

SLICE_SECONDS=0.2
VARIANTS=(off control 2MB 1GB 2MB+code 2MB+code+heap)
declare -A DRIVERS ACTIVE_USEC CPU_NSEC

if ! reserve 3 1; then
    echo "Without 1GB pages: $(grep -m 1 '^b:' "$T/apply.log")"
    VARIANTS=(off control 2MB 2MB+code 2MB+code+heap)
    reserve 3 0
fi
make_data "${#VARIANTS[@]}" 2

server_cpu_nsec() { of_backends "$1" schedstat | awk '{ sum += $1 } END { printf "%.0f", sum }'; }

is_warm() { (($(cat "$T/$1.transactions"* | awk '$2 == 100 { n++ } END { print n + 0 }') == CLIENTS)); }

start_driver() {
    rm -f "$T/$1.transactions"*
    "$DEBIAN_BIN/pgbench" -h "$T/home/$1" -n -M prepared -c "$CLIENTS" -j "$THREADS" -T 86400 -s "$SCALE" \
        -f "$T/script" -D warm=0 -l --log-prefix "$T/$1.transactions" >"$T/$1.pgbench.log" 2>&1 &
    DRIVERS[$1]=$!
    STARTED+=("$!")
    eventually is_warm "$1"
    kill -STOP "${DRIVERS[$1]}"
}

run_slice() {
    local start=${EPOCHREALTIME/./}
    kill -CONT "${DRIVERS[$1]}"
    sleep "$SLICE_SECONDS"
    kill -STOP "${DRIVERS[$1]}"
    ACTIVE_USEC[$1]=$((ACTIVE_USEC[$1] + ${EPOCHREALTIME/./} - start))
}

# finish_driver VARIANT FROM_USEC TO_USEC: sets `transactions`. The alarm is how pgbench learns that time is up.
finish_driver() {
    kill -ALRM "${DRIVERS[$1]}"
    kill -CONT "${DRIVERS[$1]}"
    wait "${DRIVERS[$1]}"
    transactions=$(awk -v from="$2" -v to="$3" '{ at = $5 * 1e6 + $6; n += at >= from && at <= to } END { print n }' \
        "$T/$1.transactions"*)
}

# run_round WORKLOAD ROUND BUFFERS_MB SLICES
run_round() {
    local variant from to transactions copy=0
    for variant in $(shuffled "${VARIANTS[@]}"); do
        start_server "$variant" "$IN_MEMORY/$((copy++))" "$3"
        [[ $variant != *code* ]] || is "$(code_percent "${SERVERS[$variant]}")" 100.000000
        start_driver "$variant"
    done
    for variant in "${VARIANTS[@]}"; do
        ACTIVE_USEC[$variant]=0
        CPU_NSEC[$variant]=$(server_cpu_nsec "$variant")
    done
    from=$(now_usec)
    for _ in $(seq "$4"); do
        for variant in $(shuffled "${VARIANTS[@]}"); do run_slice "$variant"; done
    done
    to=$(now_usec)
    for variant in "${VARIANTS[@]}"; do
        CPU_NSEC[$variant]=$(($(server_cpu_nsec "$variant") - CPU_NSEC[$variant]))
        finish_driver "$variant" "$from" "$to"
        sample "$1, tps" "$variant" "$2" "$(calculate "$transactions * 1e6 / ${ACTIVE_USEC[$variant]}")"
        sample "$1, CPU us" "$variant" "$2" "$(calculate "${CPU_NSEC[$variant]} / 1000 / $transactions")"
    done
    STARTED=()
    stop_servers
}

# summarise FIGURE [TARGET]
summarise() {
    local variant
    show "$1" off
    for variant in "${VARIANTS[@]:1}"; do
        ratio "$1" "$variant" off "$([[ $variant != 2MB+code ]] || echo "${2:-}")"
    done
    ratio "$1" 2MB+code 2MB
    ratio "$1" 2MB+code+heap 2MB+code
}

# workload NAME BUILTIN_SCRIPT BUFFERS_MB ROUNDS SLICES [TPS_TARGET CPU_TARGET]
workload() {
    [[ $1 == *${WORKLOADS:-}* ]] || return 0
    local round variant rows=$((100000 * ($3 < FITTING_MB ? (SCALE + 2) / 3 : SCALE)))
    # A connection's first transaction fills its page tables, which a long-lived one has long done.
    printf '\\if :warm = 0\n%s\n\\set warm 1\n\\endif\n' "$(touch_rows "$rows")" >"$T/script"
    "$DEBIAN_BIN/pgbench" --show-script "$2" >>"$T/script" 2>&1
    for round in $(rounds "$4"); do run_round "$1" "$round" "$3" "$5"; done

    printf '\n%s: scale %d, shared_buffers = %dMB, %d clients\n' "$1" "$SCALE" "$3" "$CLIENTS"
    summarise "$1, tps" "${6:-}"
    summarise "$1, CPU us" "${7:-}"
    printf '%-37s%-10s%-10s%-10s%s\n' "$1" 1.0 1.1 1.2 1.3
    for variant in "${VARIANTS[@]:1}"; do CHART=1 ratio "$1, tps" "$variant" off; done
}

workload "read-only, fits" select-only "$FITTING_MB" 9 12 ">= 1.15" "<= 0.87"
workload "read-only, spills" select-only $((FITTING_MB / 6)) 3 8
workload "read-write, fits" tpcb-like "$FITTING_MB" 3 8
workload "read-write, spills" tpcb-like $((FITTING_MB / 6)) 3 8
