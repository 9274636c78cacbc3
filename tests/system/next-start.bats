#!/usr/bin/env bats
# A next start that is known to fail is critical. Each test shows that it does fail.

load helpers
load check

setup() {
    pools_setup
    make_cluster db '' 'shared_buffers = 16MB'
    section db | configure
}

teardown() { pools_teardown; }

# is_critical ID
is_critical() {
    is "$(finding_of db "$1" severity)" critical || return
    run -2 check
}

# breaks_the_next_start ID SETTING WORD: the finding names the word, and goes once the setting is corrected.
breaks_the_next_start() {
    append_conf db "$2"
    is_critical "$1"
    contains "$(finding_of db "$1" message)" "$3"
    run ! as "$OWNER" timeout 60 "$DEBIAN_BIN/postgres" -D "$T/home/db"
    contains "$output" "$3"
    sed -i '$d' "$T/home/db/postgresql.conf"
    hugekeep apply
    finds
}

@test "a library that does not exist is critical, while the server runs on" {
    hugekeep apply
    pg db start
    append_conf db "shared_preload_libraries = 'no_such_library'"
    is_critical stale-size
    contains "$(finding stale-size message)" no_such_library
    start_daemon
    is_critical stale-size
    run ! pg db restart
}

@test "a library that was removed after the last probe is critical, with or without the daemon" {
    cp "$DEBIAN_BIN/../lib/auto_explain.so" "$T/extra.so"
    append_conf db "shared_preload_libraries = '$T/extra.so'"
    hugekeep apply
    pg db start
    finds
    mv "$T/extra.so" "$T/aside.so"
    is_critical stale-size
    contains "$(finding stale-size message)" extra.so

    mv "$T/aside.so" "$T/extra.so"
    start_daemon
    finds
    rm "$T/extra.so"
    eventually is_critical stale-size
    run ! pg db restart
}

@test "a bad value is critical, whether or not it bears on the size" {
    hugekeep apply
    breaks_the_next_start stale-size 'shared_buffers = plenty' shared_buffers
    breaks_the_next_start stale-size 'work_mem = plenty' work_mem
}

@test "a library that does not exist is critical for a cluster that was never sized" {
    breaks_the_next_start estimated "shared_preload_libraries = 'no_such_library'" no_such_library
}

@test "a bad value is critical for a cluster that was never sized" {
    breaks_the_next_start unsized 'shared_buffers = plenty' shared_buffers
}

@test "a cluster with huge_pages = off that cannot start is critical too" {
    append_conf db 'huge_pages = off'
    hugekeep apply
    finds
    breaks_the_next_start stale-size "shared_preload_libraries = 'no_such_library'" no_such_library
    breaks_the_next_start stale-size 'shared_buffers = plenty' shared_buffers
}

@test "a data directory that is gone is critical" {
    hugekeep apply
    mv "$T/home/db" "$T/aside"
    is_critical stale-size
    run ! pg db start
}

@test "huge_pages = on with shared_memory_type = sysv is critical, and try is not" {
    append_conf db 'shared_memory_type = sysv'
    hugekeep apply
    is "$(findings | jq 'any(.severity == "critical")')" false
    append_conf db 'huge_pages = on'
    is_critical next-start-short
    run ! pg db start
    contains "$(finding next-start-short remedy)" mmap
    append_conf db 'shared_memory_type = mmap'
    hugekeep apply
    finds
    pg db start
}
