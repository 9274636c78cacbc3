#!/usr/bin/env bats
# Real Patroni and etcd, with huge_pages = on and nothing that asks: the daemon has to follow by itself.

load helpers

ETCD_PORT=23791

setup() {
    [[ -x /usr/bin/patroni && -x /usr/bin/etcd ]] || skip "needs Debian's patroni, python3-etcd and etcd-server"
    pools_setup
    etcd --data-dir "$T/etcd" --listen-client-urls "http://127.0.0.1:$ETCD_PORT" \
        --advertise-client-urls "http://127.0.0.1:$ETCD_PORT" \
        --listen-peer-urls "http://127.0.0.1:$((ETCD_PORT + 1))" &>"$T/etcd.out" 3>&- &
    end_later $!
    declare -gA PATRONI=()
}

teardown() { pools_teardown; }

# member NAME NUMBER
member() {
    cat >"$T/$1.yml" <<END
scope: test
name: $1
restapi: { listen: "127.0.0.1:1800$2", connect_address: "127.0.0.1:1800$2" }
etcd3: { host: "127.0.0.1:$ETCD_PORT" }
bootstrap:
  dcs:
    loop_wait: 1
    postgresql: { parameters: { shared_buffers: 64MB, huge_pages: "on", fsync: "off", max_connections: 150 } }
  initdb: [no-sync, { locale: C }, { auth: trust }]
postgresql:
  listen: 127.0.0.1:1543$2
  connect_address: 127.0.0.1:1543$2
  data_dir: $T/home/$1
  bin_dir: $DEBIAN_BIN
  pgpass: $T/home/$1.pgpass
  basebackup: [no-sync, { checkpoint: fast }]
  parameters: { unix_socket_directories: $T/home }
  authentication: { superuser: { username: postgres }, replication: { username: replicator } }
END
}

start_member() {
    setpriv --reuid "$OWNER" --regid "$OWNER" --clear-groups patroni "$T/$1.yml" >>"$T/$1.log" 2>&1 3>&- &
    end_later $!
    PATRONI[$1]=$!
}

stop_member() { kill "${PATRONI[$1]}" && wait "${PATRONI[$1]}"; }
control() { patronictl -c "$T/one.yml" "$@"; }
show() { "$DEBIAN_BIN/psql" -XAt -h 127.0.0.1 -p "1543$1" -U postgres -c "show $2"; }
serves() { is "$(show "$2" shared_buffers)" "$3" && on_huge_pages "$1"; }
is_listed_running() { control list -f json | jq -en "input[] | select(.Member == \"$1\") | .State | test(\"running|streaming\")"; }

pool_is_planned() {
    field_is plan "$T/home/one" shared_buffers_bytes $((128 << 20)) &&
        pool_is "$(hugekeep plan --json | jq '[.clusters[] | select(.managed) | .pages] | add')"
}

@test "Patroni: a doubled shared_buffers, a replica's reinit, and a boot" {
    export PATIENCE=120
    member one 1
    member two 2

    # A member that has never run is unknown, so its first start needs a section or a reservation.
    start_daemon --state-dir "$T/state"
    hugekeep ask --reserve --size 100MB
    start_member one
    eventually serves one 1 64MB
    eventually is_listed_running one
    hugekeep apply --state-dir "$T/state"

    control edit-config --force -q -p shared_buffers=128MB -p max_connections=400
    eventually pool_is_planned
    control restart --force test one
    eventually serves one 1 128MB
    is "$(show 1 max_connections)" 400
    pool_is "$(field status "$T/home/one" mapped_pages)"

    hugekeep ask --reserve --size 200MB
    start_member two
    eventually serves two 2 128MB
    eventually is_listed_running two
    hugekeep apply --state-dir "$T/state"
    before=$(postmaster two)
    control reinit --force test two
    eventually is_gone "$before"
    hugekeep apply --state-dir "$T/state"
    eventually serves two 2 128MB
    both=$(($(field status "$T/home/one" mapped_pages) * 2))

    stop_member two
    stop_member one
    stop_daemon
    rm -r "$HUGEKEEP_RUNTIME_DIR"
    sed -i 's/"boot_id": "/&old/' "$T/state/state.json"
    touch -d 2001-01-01 "$T"/home/{one,two}/postmaster.opts
    set_pool 0
    start_daemon --state-dir "$T/state"
    pool_is "$both"
    start_member one
    eventually serves one 1 128MB
}
