#!/usr/bin/env bats
# Under OpenRC: the Debian package, with its LSB initscript, and then make up, with OpenRC's own.

load ../boot/inits

setup_file() {
    add_package
    add_demanding_cluster
    guest_start openrc
}

@test "openrc: without hugekeep the cluster fails at boot" {
    guest test -d /run/openrc
    guest cluster_has_failed
}

@test "openrc: with the package the cluster boots on huge pages, despite a stale vm.nr_hugepages" {
    guest install_under_a_running_cluster
    guest_reboot
    guest on_huge_pages
}

@test "openrc: after make up the cluster boots on huge pages" {
    guest dpkg --purge hugekeep
    guest rm /etc/sysctl.d/50-stale.conf
    guest make_in_clone up
    [ "$(guest head -n 1 /etc/init.d/hugekeep)" = '#!/sbin/openrc-run' ]
    guest_reboot
    guest on_huge_pages
}

@test "openrc: the service reloads and restarts under a running cluster" {
    local pid
    pid=$(guest daemon_pid)
    guest rc-service hugekeep reload
    guest rc-service hugekeep status
    [ "$(guest daemon_pid)" = "$pid" ]
    guest rc-service hugekeep restart
    [ "$(guest daemon_pid)" != "$pid" ]
    guest survives_a_backend_crash
}

@test "openrc: make down leaves nothing" {
    guest pg_ctlcluster 15 main stop
    guest make_in_clone down
    guest nothing_is_left
    [ "$(guest pool)" = 0 ]
}
