#!/usr/bin/env bats
# A remedy that names two clusters is whole, also where each is named by a long data directory.
# shellcheck disable=SC2016 # the backquotes are a remedy's

load helpers

setup() { pools_setup; }
teardown() { pools_teardown; }

# long_name LETTER LENGTH: a name for make_cluster whose data directory has LENGTH characters.
long_name() {
    local path=$T/home/
    while (($2 - ${#path} > 200)); do path+=$(printf '%0100d/' 0 | tr 0 "$1"); done
    path+=$(printf "%0$(($2 - ${#path}))d" 0 | tr 0 "$1")
    echo "${path#"$T/home/"}"
}

# Two stopped clusters have their pages. Then $GROWN outgrows the room that $OTHER leaves.
two_clusters() {
    local name
    GROWN=$T/home/$(long_name a "$1")
    OTHER=$T/home/$(long_name b "$1")
    is "${#GROWN} ${#OTHER}" "$1 $1"
    for name in "$GROWN" "$OTHER"; do
        make_cluster new '' 'shared_buffers = 64MB'
        as "$OWNER" mkdir -p "$(dirname "$name")"
        mv "$T/home/new" "$name"
        printf '[cluster %s]\ndata_directory = %s\npostgres = %s/postgres\n' "$name" "$name" "$DEBIAN_BIN"
    done >sections
    printf '[pool]\nmax_memory = 200MB\n' | cat sections - | configure
    hugekeep apply
    echo 'shared_buffers = 150MB' >>"$GROWN/postgresql.conf"
}

has_whole_remedy() {
    contains "$1" "to take the pages of $OTHER, set \`priority = 1\` under [cluster $GROWN] in hugekeep.conf. Then run \`hugekeep apply\` as root."
}

every_command_has_it() {
    local command
    for command in plan status check; do
        run --separate-stderr hugekeep "$command"
        has_whole_remedy "$output"
    done
    for command in plan status; do
        has_whole_remedy "$(field "$command" "$GROWN" reason)"
    done
    run -1 --separate-stderr hugekeep check --json
    has_whole_remedy "$(jq -r '.findings[] | select(.id == "next-start-short").remedy' <<<"$output")"
    run -1 --separate-stderr hugekeep ask -D "$GROWN"
    has_whole_remedy "$output"
    run -1 --separate-stderr hugekeep ask -D "$GROWN" --json
    has_whole_remedy "$(jq -r .reason <<<"$output")"
}

remedy_is_whole_at() {
    two_clusters "$1"
    every_command_has_it
    start_daemon
    is "$(hugekeep status --json | jq .daemon)" true
    every_command_has_it
}

@test "long paths: a remedy names two data directories of 140 characters" {
    remedy_is_whole_at 140
}

# The config allows 1023, and PostgreSQL needs room in that for the names of its files.
@test "long paths: a remedy names two data directories of nearly the greatest length" {
    remedy_is_whole_at 990
}
