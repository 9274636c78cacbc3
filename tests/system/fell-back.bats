#!/usr/bin/env bats
# Why a start fell back: what held at that start, and not what holds now.

load helpers
load check

setup() {
    pools_setup
    make_cluster db '' 'huge_pages = try'
    configure_pool
    PAGES=$(field plan db pages)
}

teardown() { pools_teardown; }

configure_pool() { { printf '%s\n' '[pool]' 'on_demand = never' "$@" && section db; } | configure; }

fell_back_is() { field_is status db 'fell_back | [.reason_id, .pages, .available] | join(" ")' "$*"; }

@test "the record outlasts its cause and the daemon, and goes with a start on the pool" {
    start_daemon
    hold_pages 30
    local before=$((EPOCHSECONDS - 1)) time text
    pg db start
    eventually fell_back_is pages-taken "$PAGES" $((PAGES - 30))
    time=$(field status db fell_back.time)
    (($(date -d "$time" +%s) >= before && $(date -d "$time" +%s) <= EPOCHSECONDS))

    kill "$HOLDER"
    eventually field_is status db next_start_fits true
    stop_daemon
    start_daemon
    fell_back_is pages-taken "$PAGES" $((PAGES - 30))
    for text in "$(hugekeep status)" "$(finding fell-back message)" "$(<daemon.log)"; do
        contains "$text" "at its start at $time"
        contains "$text" "the pool had $((PAGES - 30)) available, since other processes had mapped 30"
    done
    is "$(grep -c 'at its start at' daemon.log)" 1

    pg db restart
    field_is status db fell_back null
    finds
}

@test "a limit that has been lifted since is still given as the cause" {
    configure_pool 'max_memory = 100MB'
    start_daemon
    pg db start
    eventually fell_back_is max-memory "$PAGES" 0
    configure_pool
    hugekeep apply
    field_is status db next_start_fits true
    fell_back_is max-memory "$PAGES" 0
}

@test "with no daemon, apply notes the pool as it found it" {
    set_pool 10
    pg db start
    field_is status db fell_back null
    hugekeep apply
    fell_back_is pool-short "$PAGES" 10
}

@test "a start with other settings is told so" {
    start_daemon
    pg db start -o '-c huge_pages=off'
    eventually field_is status db fell_back.reason_id passing-options
    pg db stop

    append_conf db 'huge_pages = off'
    pg db start
    hugekeep apply
    field_is status db fell_back null
    append_conf db 'huge_pages = try'
    eventually field_is status db fell_back.reason_id huge-pages-off
}

@test "where the pool has enough by the first look, no cause is made up" {
    set_pool 0
    pg db start
    set_pool "$PAGES"
    start_daemon
    fell_back_is not-seen "$PAGES" ''
}

@test "a fallback after a backend's crash is a start too" {
    hugekeep apply
    pg db start
    hugekeep apply
    set_pool 0
    crash_backend db
    hugekeep apply
    fell_back_is pool-short "$PAGES" 0
}
