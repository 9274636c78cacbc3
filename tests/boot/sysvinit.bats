#!/usr/bin/env bats
# The Debian package and the LSB initscript under sysvinit.

load inits

setup_file() {
    add_package
    add_demanding_cluster
    guest_start sysvinit
}

@test "sysvinit: without hugekeep the cluster fails at boot" {
    guest cluster_has_failed
}

@test "sysvinit: installing starts the daemon and leaves PostgreSQL running" {
    guest install_under_a_running_cluster
}

@test "sysvinit: the cluster boots on huge pages, despite a stale vm.nr_hugepages" {
    guest_reboot
    guest on_huge_pages
}

@test "sysvinit: the initscript has LSB's exit codes" {
    local script=/etc/init.d/hugekeep pid
    pid=$(guest daemon_pid)
    run -0 guest $script status
    run -0 guest $script start
    run -0 guest $script force-reload
    [ "$(guest daemon_pid)" = "$pid" ]
    run -2 guest $script dance
    run -4 guest setpriv --reuid nobody $script stop

    guest kill -KILL "$pid"
    run -1 guest $script status
    run -0 guest $script stop
    run -3 guest $script status
    run -7 guest $script reload
    run -0 guest $script try-restart
    run -3 guest $script status

    guest mv /var/lib/hugekeep /var/lib/aside
    guest sh -c 'echo nonsense >/etc/hugekeep/hugekeep.conf.d/typo.conf'
    run -6 guest $script start
    guest mv -T /var/lib/aside /var/lib/hugekeep
    run -0 guest $script start
    guest rm /etc/hugekeep/hugekeep.conf.d/typo.conf
    run -0 guest $script restart
    run -0 guest $script status
}

restart_larger_after_asking() {
    local before
    before=$(pool)
    pg_ctlcluster 15 main stop
    configure 'huge_pages = on' 'shared_buffers = 256MB'
    hugekeep ask --reserve -D /var/lib/postgresql/15/main || true
    pg_ctlcluster 15 main start
    on_huge_pages
    (($(pool) >= before + 64))
}

@test "sysvinit: one line before a start gets the pages for a larger shared_buffers" {
    guest restart_larger_after_asking
}

@test "sysvinit: the cluster recovers from a crash after hugekeep was upgraded and purged" {
    guest upgrade_replaces_the_daemon
    guest dpkg --purge hugekeep
    guest nothing_is_left
    guest survives_a_backend_crash
}

@test "sysvinit: make up starts it and orders it before PostgreSQL, and make down leaves nothing" {
    guest empty_the_pool
    guest make_in_clone up
    guest pg_ctlcluster 15 main start
    guest /etc/init.d/hugekeep status
    guest grep '^postgresql:.* hugekeep' /etc/init.d/.depend.start
    guest on_huge_pages
    guest pg_ctlcluster 15 main stop
    guest make_in_clone down
    guest nothing_is_left
    [ "$(guest pool)" = 0 ]
}
