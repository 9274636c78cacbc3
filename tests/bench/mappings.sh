#!/bin/bash
# Page tables at 50 connections, and how much of the code is on huge pages whatever address it gets.
SCALE=${SCALE:-127} # shared_buffers = 2GB
# shellcheck source=servers.bash
source "$(dirname "$0")/servers.bash"
begin "Page tables and code"

CONNECTIONS=50
reserve 1 0
make_data 1 1

all_have_touched() {
    is "$(sql "$1" "select count(*) from pg_stat_activity where wait_event = 'PgSleep'")" "$CONNECTIONS"
}

# A page table serves 2MB, so a row in every few dozen buffers has a connection make all of them.
touch_rows $((SCALE * 100000)) 2000 >"$T/script"
echo 'select pg_sleep(86400);' >>"$T/script"
for variant in off 2MB; do
    start_server "$variant" "$IN_MEMORY/0" "$FITTING_MB"
    sql "$variant" "$(touch_rows $((SCALE * 100000)))" >/dev/null
    "$DEBIAN_BIN/pgbench" -h "$T/home/$variant" -n -c "$CONNECTIONS" -t 1 -f "$T/script" &>/dev/null &
    PATIENCE=300 eventually all_have_touched "$variant"
    sample "page tables, MB" "$variant" 1 \
        "$(of_backends "$variant" status -f SELECT | awk '/^VmPTE/ { sum += $2 } END { print sum / 1024 }')"
    stop_servers
    wait
done
show "page tables, MB" off
show "page tables, MB" 2MB
ratio "page tables, MB" off 2MB ">= 30"

start_server 2MB "$IN_MEMORY/0" 16
sample "code covered, %" 2MB 1 "$(code_percent "${SERVERS[2MB]}")"
stop_servers
for round in $(rounds 100); do
    start_server 2MB+code "$IN_MEMORY/0" 16
    sample "code covered, %" 2MB+code "$round" "$(code_percent "${SERVERS[2MB+code]}")"
    stop_servers
done
show "code covered, %" 2MB
show "code covered, %" 2MB+code "all >= 100"
