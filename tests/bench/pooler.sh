#!/bin/bash
# A server with 6GB of buffers: a connection for each request, and clients behind a pgbouncer that recycles its
# servers at several rates. The host has memory for two such servers, so the one on small pages stays, and the
# others take turns on the pool. SCALE varies the size, and RATES the backends that start in a minute.
SCALE=${SCALE:-360}
# shellcheck source=servers.bash
source "$(dirname "$0")/servers.bash"

RATES=${RATES:-600 60 0}
BACKENDS=8
SLICE_SECONDS=8
begin "Large buffers, and a pooler"

# start_pooler SERVER RATE: for a rate of 0, pgbouncer keeps its servers for its default of an hour.
start_pooler() {
    LIFETIME=$(calculate "$2 ? $BACKENDS * 60 / ($2 + !$2) : 3600")
    cat >"$T/pgbouncer.ini" <<END
[databases]
postgres = host=$T/home/$1 user=postgres
[pgbouncer]
unix_socket_dir = $T/home
auth_type = any
pool_mode = transaction
default_pool_size = $BACKENDS
server_round_robin = 1
server_lifetime = $LIFETIME
END
    setpriv --reuid "$OWNER" --regid "$OWNER" --clear-groups /usr/sbin/pgbouncer -q "$T/pgbouncer.ini" &
    STARTED=("$!")
    eventually test -S "$T/home/.s.PGSQL.6432"
}

stop_pooler() {
    kill "${STARTED[0]}"
    wait "${STARTED[0]}" || true
    rm -f "$T/home/.s.PGSQL.6432"
    STARTED=()
}

through_pooler() {
    "$DEBIAN_BIN/pgbench" -h "$T/home" -p 6432 -n -j "$THREADS" -c "$BACKENDS" -f "$T/request.sql" "$@" 2>>"$T/pgbench.log"
}

sessions() { sql "$1" "select sessions from pg_stat_database where datname = 'postgres'"; }

# measure_pooler VARIANT SERVER RATE ROUND
measure_pooler() {
    local figure="pgbouncer at $3 a minute" before
    start_pooler "$2" "$3"
    # Until the backends are of all ages, or have met the buffers.
    through_pooler -T "$(awk "BEGIN { print ($LIFETIME < $SLICE_SECONDS ? int($LIFETIME) + 1 : $SLICE_SECONDS) }")" >/dev/null
    rm -f "$T"/transactions.*
    before=$(sessions "$2")
    sample "$figure, tps" "$1" "$4" "$(through_pooler -T "$SLICE_SECONDS" -l --log-prefix "$T/transactions" | tps)"
    sample "$figure, page tables, MB" "$1" "$4" \
        "$(of_backends "$2" status -f 'postgres postgres' 2>/dev/null | awk '/^VmPTE/ { kb += $2 } END { print kb / 1024 }')"
    sample "$figure, backends a minute" "$1" "$4" $((($(sessions "$2") - before - 1) * 60 / SLICE_SECONDS))
    sample "$figure, 99th percentile, ms" "$1" "$4" \
        "$(cut -d ' ' -f 3 "$T"/transactions.* | sort -n | awk '{ usec[NR] = $1 } END { print usec[int(NR * 0.99)] / 1000 }')"
    stop_pooler
}

# measure VARIANT ROUND
measure() {
    local server=${1/control/small} rate
    [[ $server == small ]] || start "$server" pool
    sample "per-request, tps" "$1" "$2" "$(connect_for_each_request "$server" 4 2>>"$T/pgbench.log" | tps)"
    # --tune changes only a backend's start and end, which the pooler has made rare.
    [[ $1 == best ]] || for rate in $RATES; do measure_pooler "$1" "$server" "$rate" "$2"; done
    [[ $server == small ]] || stop_server "$server"
}

echo madvise >"$THP"
make_data 1 2
share_data small pool best
write_request
section_of pool | configure_only
eventually grow_pool "$(field plan pool pages)"
start small small
for round in $(rounds 3); do
    for variant in $(shuffled small control pool best); do measure "$variant" "$round"; done
done

printf '\nscale %d, shared_buffers = %dMB\n' "$SCALE" "$BUFFERS_MB"
show "per-request, tps" small
for variant in control pool best; do ratio "per-request, tps" "$variant" small; done
for rate in $RATES; do
    figure="pgbouncer at $rate a minute"
    echo
    for variant in small pool; do
        for part in "backends a minute" "page tables, MB" "99th percentile, ms"; do show "$figure, $part" "$variant"; done
    done
    for variant in control pool; do
        for part in tps "99th percentile, ms"; do ratio "$figure, $part" "$variant" small; done
    done
done
