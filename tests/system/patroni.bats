#!/usr/bin/env bats
# Real Patroni and etcd, with huge_pages = on and nothing that asks: the daemon has to follow by itself.
# REPEATS=20 bootstraps 20 times, and restarts beside a new daemon 20 times.
# bats file_tags=slow

load helpers
load mishaps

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
scope: ${SCOPE:-test}
name: $1
restapi: { listen: "127.0.0.1:1800$2", connect_address: "127.0.0.1:1800$2" }
etcd3: { host: "127.0.0.1:$ETCD_PORT" }
bootstrap:
  dcs:
    loop_wait: 1
    postgresql:
      parameters: { shared_buffers: 128MB, huge_pages: "${HUGE_PAGES:-on}", fsync: "off", max_connections: 200 }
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

role_is() { is "$(control list -f json | jq -r ".[] | select(.Member == \"$1\").Role")" "$2"; }
restart_is_pending() { control list -f json | jq -en 'input | all(."Pending restart" == "*")'; }
has_settled() { is "$(<"$POOL/surplus_hugepages") $(overcommit)" '0 0'; }

# Patroni tries a failed start again, so only the log tells.
no_start_failed() { run ! grep 'could not map anonymous shared memory' "$T"/*.log; }

# The link that systemd keeps for an active unit, and makes in this way. tests/matrix/patroni.bats has systemd itself.
unit_starts() { ln -s 0123 "$T/systemd/units/.#new" && mv -T "$T/systemd/units/.#new" "$T/systemd/units/invocation:$1"; }
unit_stops() { rm "$T/systemd/units/invocation:$1"; }
awaits_member() { is "$(hugekeep status --json | jq .awaits_patroni_member)" "$1"; }

# The documented section, which has too little for 200 connections.
new_member_section() { printf '[cluster %s]\ndata_directory = %s\nshared_buffers = 128MB\n' "$1" "$T/home/$1"; }

@test "Patroni: bootstrap, clone, edit-config, reinit, switchover and a boot are all on huge pages" {
    export PATIENCE=120
    member one 1
    member two 2
    { new_member_section one && new_member_section two; } | configure
    start_daemon
    start_member one
    eventually serves one 1 128MB
    start_member two
    eventually serves two 2 128MB
    eventually is_listed_running two

    control edit-config --force -q -p shared_buffers=192MB -p max_connections=400
    eventually restart_is_pending
    control restart --force test two
    control restart --force test one
    eventually serves one 1 192MB
    eventually serves two 2 192MB
    is "$(show 1 max_connections)" 400

    before=$(postmaster two)
    control reinit --force test two
    eventually is_gone "$before"
    eventually serves two 2 192MB
    eventually is_listed_running two

    before=$(postmaster one)
    eventually control switchover --force --leader one --candidate two test
    eventually role_is two Leader
    eventually is_gone "$before"
    eventually serves one 1 192MB
    PATIENCE=30 eventually has_settled
    both=$(($(field status one mapped_pages) * 2))
    pool_is "$both"

    # With no section left, they are found because they ran.
    stop_member one
    stop_member two
    stop_daemon
    configure </dev/null
    pretend_reboot
    start_daemon
    pool_is "$both"
    start_member two
    start_member one
    eventually serves two 2 192MB
    eventually serves one 1 192MB
    no_start_failed
}

@test "Patroni: with no section, a member bootstraps and another is cloned as soon as their units start" {
    member one 1
    member two 2
    mkdir -p "$T/systemd/units"
    private_mounts
    inside mount --bind "$T/systemd" /run/systemd
    start_daemon
    overcommit_is 0

    unit_starts patroni.service
    # shellcheck disable=SC2016 # expanded at each try
    eventually eval '(($(overcommit) > 0))'
    awaits_member true
    contains "$(hugekeep status)" 'Patroni is active, and its member is not known yet. The kernel will try to make its pages when it starts.'
    unit_stops patroni.service
    eventually overcommit_is 0

    # From here on nothing waits for the daemon, which would come too late if it went by its tick.
    unit_starts patroni@one.service && start_member one
    eventually serves one 1 128MB
    eventually has_settled
    awaits_member false
    unit_starts patroni@two.service && start_member two
    eventually serves two 2 128MB
    eventually has_settled
    awaits_member false
    pool_is $(($(field status "$T/home/one" mapped_pages) * 2))
    no_start_failed
}

@test "Patroni: a new member needs more than its section says, and bootstraps all the same" {
    new_member_section one | configure
    for round in $(seq "${REPEATS:-1}"); do
        SCOPE=test$round member one 1
        start_daemon
        planned=$(pool)
        start_member one
        eventually serves one 1 128MB
        PATIENCE=30 eventually has_settled
        (($(pool) > planned))
        pool_is "$(field status one mapped_pages)"
        stop_member one
        stop_daemon
        rm -r "$T/home/one"
        pretend_reboot
        rm "$HUGEKEEP_RUNTIME_DIR/state.json"
    done
    no_start_failed
}

@test "Patroni: installed beside a member, with no config, patronictl restart puts it on huge pages" {
    HUGE_PAGES=try member one 1
    start_member one
    eventually is_listed_running one
    for _ in $(seq "${REPEATS:-1}"); do
        run ! on_huge_pages one
        start_daemon
        control edit-config --force -q -p huge_pages=on
        eventually restart_is_pending
        control restart --force test one
        serves one 1 128MB
        PATIENCE=30 eventually has_settled
        pool_is "$(field status "$T/home/one" mapped_pages)"

        stop_daemon
        control edit-config --force -q -p huge_pages=try
        eventually restart_is_pending
        set_pool 0
        control restart --force test one
        hugekeep release
    done
    no_start_failed
}

@test "Patroni: its config, given in place of another, gets a message that says what to give" {
    member one 1
    run -2 "$T/hugekeep" plan --config "$T/one.yml"
    contains "$output" "$T/one.yml:1: this is Patroni's config"
    contains "$output" '[cluster NAME]'
    run -2 hugekeep plan --postgresql-conf "$T/one.yml"
    contains "$output" "$T/one.yml:1: this is Patroni's config"
    contains "$output" data_dir
    printf '[cluster one]\npostgresql_conf = %s\n' "$T/one.yml" | configure
    run -1 hugekeep plan
    contains "$output" "$T/one.yml:1: this is Patroni's config"
}
