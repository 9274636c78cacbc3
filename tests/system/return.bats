#!/usr/bin/env bats
# Pages that a cluster no longer needs go back by themselves, and no others do.

load helpers
load check
load mishaps

setup() {
    pools_setup
    make_cluster db '' 'huge_pages = on'
    serve_with 'return_after = 1s'
    BEFORE=$(field plan db pages)
}

teardown() { pools_teardown; }

serve_with() { section db '[pool]' "$@" | configure; }
need() { field plan db pages; }
returning() { hugekeep status --json | jq '.pools[0].returning'; }
returning_is() { is "$(returning)" "$1"; }

# The pages of a second cluster go back, so those of db have waited for as long.
outwait_a_witness() {
    local size
    make_cluster witness '' 'shared_buffers = 32MB'
    section witness >>"$T/hugekeep.conf"
    kill -USR1 "$DAEMON"
    eventually field_is status witness next_start_fits true
    size=$(pool)
    append_conf witness 'huge_pages = off'
    eventually pool_is $((size - $(hugekeep plan -D "$T/home/witness" -c huge_pages=on --json | jq '.clusters[0].pages')))
}

# bats test_tags=slow
@test "a lowered shared_buffers goes back after the restart, and not under the running server" {
    start_daemon
    pg db start
    sql db "alter system set shared_buffers = '16MB'"
    outwait_a_witness
    pool_is "$BEFORE"
    pg db restart
    eventually pool_is "$(need)"
    finds
    crash_backend db
}

# bats test_tags=slow
@test "an ALTER SYSTEM that is reset gives its pages back" {
    start_daemon
    pg db start
    sql db "alter system set shared_buffers = '256MB'"
    eventually pool_is "$(need)"
    sql db 'alter system reset shared_buffers'
    eventually pool_is "$BEFORE"
}

@test "pages that the daemon is about to return are no finding, and without it they are" {
    serve_with
    start_daemon
    append_conf db 'shared_buffers = 16MB'
    returning_is $((BEFORE - $(need)))
    contains "$(hugekeep status)" "will give back $((BEFORE - $(need))) pages"
    finds
    pool_is "$BEFORE"
    stop_daemon
    finds idle-pages
}

@test "nothing goes back with return_after = never or follow = no" {
    hugekeep apply
    pg db start
    append_conf db 'shared_buffers = 16MB'
    pg db restart
    for setting in 'return_after = never' $'return_after = 0s\nfollow = no'; do
        serve_with "$setting"
        start_daemon
        pool_is "$BEFORE"
        returning_is 0
        finds idle-pages
        stop_daemon
    done
    serve_with 'return_after = 0s'
    start_daemon
    pool_is "$(need)"
}

@test "a pool that was there before stays, and is a finding" {
    set_pool 40
    start_daemon
    append_conf db 'shared_buffers = 16MB'
    eventually pool_is 40
    finds idle-pages
}

@test "a broken config keeps its pages" {
    start_daemon
    append_conf db 'shared_buffers = 16MB' 'work_mem = plenty'
    outwait_a_witness
    pool_is "$BEFORE"
}

@test "a data directory that is deleted gives its pages back, and gets them again when it is restored" {
    fake_clock
    start_daemon
    mv "$T/home/db" "$T/aside"
    next_tick
    eventually pool_is 0
    hugekeep apply
    pool_is 0
    mv "$T/aside" "$T/home/db"
    next_tick
    eventually pool_is "$BEFORE"
}

# A copy of db that nothing names, started on huge pages as the manual says, and stopped again.
drill() {
    hugekeep apply
    pg db start
    as "$OWNER" "$DEBIAN_BIN/pg_basebackup" -h "$T/home/db" -U postgres -c fast -N -D "$T/home/copy"
    cp "$T/db.bin" "$T/copy.bin"
    append_conf copy "unix_socket_directories = '$T/home/copy'" 'port = 5440'
    start_daemon
    run ! pg copy start
    contains "$(<"$T/home/copy.log")" 'could not map anonymous shared memory'
    as "$OWNER" "$T/hugekeep" ask --reserve -D "$T/home/copy"
    pg copy start
    pool_is $((2 * BEFORE))
    pg copy stop
}

@test "a copy that nothing names is forgotten once it is deleted, and its pages go back" {
    drill
    rm -r "$T/home/copy"
    has_no_cluster status "$T/home/copy"
    finds
    eventually pool_is "$BEFORE"
    eventually overcommit_is 0
    finds
}

@test "a deleted copy is found again if it is put back in time, and is not if the host reboots first" {
    serve_with
    drill
    mv "$T/home/copy" "$T/aside"
    kill -USR1 "$DAEMON"
    has_no_cluster status "$T/home/copy"
    mv "$T/aside" "$T/home/copy"
    field_is status "$T/home/copy" next_start_fits true

    stop_daemon
    pg db stop
    rm -r "$T/home/copy"
    pretend_reboot
    start_daemon
    pool_is "$BEFORE"
    finds
}

# bats test_tags=slow
@test "a data directory that is only unmounted keeps its pages" {
    mkdir "$T/a disk" "$T/platter"
    mv "$T/home/db" "$T/platter/"
    private_mounts
    inside mount --bind "$T/platter" "$T/a disk"
    sed -i "s,$T/home/db,$T/a disk/db," "$T/hugekeep.conf"
    start_daemon
    pool_is "$BEFORE"
    inside umount "$T/a disk"
    outwait_a_witness
    field_is status db sizing_problem_id missing
    pool_is "$BEFORE"
}

@test "a cluster that is dropped from Debian's layout gives its pages back, with no finding meanwhile" {
    version=$(basename "${DEBIAN_BIN%/bin}")
    install -d -o "$OWNER" "$T/etc/$version/db"
    append_conf db "data_directory = '$T/home/db'"
    mv "$T/home/db/postgresql.conf" "$T/etc/$version/db/"
    printf '[pool]\nreturn_after = 1h\n' | configure
    private_mounts
    inside mount --bind "$T/etc" /etc/postgresql
    start_daemon
    pool_is "$BEFORE"

    rm -r "$T/home/db" "$T/etc/$version/db"
    returning_is "$BEFORE"
    finds
    printf '[pool]\nreturn_after = 1s\n' | configure
    kill -USR1 "$DAEMON"
    eventually pool_is 0
    finds
}
