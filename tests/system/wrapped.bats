#!/usr/bin/env bats
# Nix moves the server to .postgres-wrapped, and puts a launcher in its place.
# shellcheck disable=SC2016 # the launcher's shell expands its own
load helpers
load preload

setup() {
    pools_setup
    install -D "$DEBIAN_BIN/postgres" "$T/package/bin/.postgres-wrapped"
    printf '#!/bin/bash\nexec -a "$0" %s "$@"\n' "$T/package/bin/.postgres-wrapped" | install /dev/stdin "$T/package/bin/postgres"
    ln -s "$DEBIAN_BIN/../lib" "$T/package/lib"
    make_cluster db '' 'shared_buffers = 16MB'
}

teardown() { pools_teardown; }

start_wrapped() {
    "$@" "$DEBIAN_BIN/pg_ctl" -sw -p "$T/package/bin/postgres" -D "$T/home/db" -l "$T/home/db.log" start 3>&-
    is "$(<"/proc/$(postmaster db)/comm")" .postgres-wrapp
}

@test "wrapped: a running server is found, sized and checked" {
    start_wrapped as "$OWNER"
    field_is status "$T/home/db" pid "$(postmaster db)"
    field_is status "$T/home/db" sizing exact
    contains "$(hugekeep check --json | jq -r '.findings[].id')" fell-back
}

@test "wrapped: the library gets the server its pages, and moves its code" {
    append_conf db 'huge_pages = on'
    start_daemon
    pool_is 0
    start_wrapped preloaded --tune --
    field_is status "$T/home/db" 'text_bytes > 4e6 and .text_huge_bytes == .text_bytes' true
    pool_is "$(field status "$T/home/db" mapped_pages)"
}
