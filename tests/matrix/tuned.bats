#!/usr/bin/env bats
# Under the shipped unit, the real tuned applies a stale sysctl.d line again and lowers the pool.
# REPEATS=20 does that 20 times.

load ../boot/inits

setup_file() {
    add_package
    add_demanding_cluster
    guest_start tuned
}

install_beside_tuned() {
    dpkg -i /root/hugekeep.deb
    systemctl restart postgresql@15-main
    eventually tuned-adm active
    on_huge_pages
}

@test "tuned: the cluster starts on huge pages beside it" {
    guest install_beside_tuned
}

# A new daemon each time, since one that has repaired five times backs off.
lower_with() {
    systemctl reset-failed hugekeep.service hugekeep.socket
    systemctl restart hugekeep
    since=$(journalctl -qb -n 0 --show-cursor | sed 's/^-- cursor: //')
    "$@"
}

is_whole_again() {
    eventually on_huge_pages
    eventually grep -qx 0 /proc/sys/vm/nr_overcommit_hugepages
    eventually journalctl -q --after-cursor "$since" -u hugekeep --grep 'The pool went from'
}

tuned_lowers_the_pool() {
    lower_with tuned-adm profile "$1"
    is_whole_again
    survives_a_backend_crash
}

crash_at_once() {
    local server victim
    server=$(postmaster)
    victim=$(pgrep -P "$server" -f walwriter)
    lower_with sh -c "echo 10 >/proc/sys/vm/nr_hugepages; kill -KILL $victim"
    eventually test ! -d "/proc/$victim"
    is_whole_again
    same "$(postmaster)" "$server"
}

@test "tuned: the pool that it lowers is repaired, and the cluster survives a crash" {
    local round profiles=(virtual-guest balanced)
    for round in $(seq "${REPEATS:-1}"); do
        GUEST_FUNCTIONS+=' lower_with is_whole_again survives_a_backend_crash' \
            guest tuned_lowers_the_pool "${profiles[round % 2]}"
    done
}

@test "tuned: a backend's crash in the moment after the pool was lowered is survived" {
    for _ in $(seq "${REPEATS:-1}"); do
        GUEST_FUNCTIONS+=' lower_with is_whole_again' guest crash_at_once
    done
}

# After the kernel has dropped the names that it can.
watch_hears_the_host() {
    local inode
    echo 2 >/proc/sys/vm/drop_caches
    inode=$(printf %x "$(stat -c %i /proc/sys/vm/nr_hugepages)")
    grep -qs "^inotify wd:.* ino:$inode sdev:$(printf %x "$(stat -c %d /proc/sys/vm)") " "/proc/$(daemon_pid)"/fdinfo/*
}

@test "tuned: inside its sandbox the daemon watches the host's own file" {
    guest watch_hears_the_host
}
