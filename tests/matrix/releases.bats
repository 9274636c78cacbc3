#!/usr/bin/env bats
# Upgrades from the Debian package of each earlier release, under a server that cannot do without huge pages.
# Those packages are built from the repository's history, so this needs a full clone.

load ../boot/inits

add_release() {
    local tree=$BUILD/releases/$1
    mkdir -p "$tree"
    git -C "$TOP" archive "$1" | tar -x -C "$tree"
    guest_add "$(DEB_BUILD_OPTIONS='nocheck noopt' make -s -C "$tree" BUILD=build deb | tail -n 1)" "/root/$1.deb"
}

setup_file() {
    add_release bbbfe05
    add_release c40eb50
    add_package
    guest_start systemd
    guest prepare_host >"$BATS_FILE_TMPDIR/settings"
}

# The rest runs in the guest.
GUEST_FUNCTIONS+=' settings'

settings() {
    cat /proc/sys/vm/{nr_hugepages,nr_overcommit_hugepages,hugetlb_shm_group} \
        /sys/kernel/mm/transparent_hugepage/{,shmem_}enabled
}

# Each setting differs from what hugekeep wants and from 0, so that only its account can bring it back.
prepare_host() {
    systemctl stop postgresql@15-main
    configure 'huge_pages = on' 'shared_buffers = 16MB'
    sysctl -q vm.nr_hugepages=3 vm.nr_overcommit_hugepages=2 vm.hugetlb_shm_group=7
    echo never | tee /sys/kernel/mm/transparent_hugepage/{,shmem_}enabled >/dev/null
    settings
}

upgrade_under_a_running_server() {
    local server daemon
    dpkg -i "/root/$1.deb"
    systemctl start postgresql@15-main
    on_huge_pages
    server=$(postmaster) daemon=$(daemon_pid)

    dpkg --compare-versions "$(dpkg-deb -f /root/hugekeep.deb Version)" gt "$(dpkg-deb -f "/root/$1.deb" Version)"
    dpkg -i /root/hugekeep.deb
    [[ $(daemon_pid) != "$daemon" ]]
    same "$(readlink "/proc/$(daemon_pid)/exe")" /usr/bin/hugekeep
    same "$(postmaster)" "$server"
    on_huge_pages
    same "$(hugekeep status --json | jq -c '[.daemon, .problems, .pools[0].inherited, .clusters[0].next_start_fits]')" \
        '[true,[],3,true]'
}

restart_and_remove() {
    systemctl restart postgresql@15-main
    on_huge_pages
    systemctl stop postgresql@15-main
    dpkg --purge hugekeep >&2
    settings
}

upgrades_from() {
    guest upgrade_under_a_running_server "$1"
    guest survives_a_backend_crash
    run -0 --separate-stderr guest restart_and_remove
    same "$output" "$(<"$BATS_FILE_TMPDIR/settings")"
}

@test "upgrade from bbbfe05: the server keeps its pages, and a removal then restores the host" {
    upgrades_from bbbfe05
}

@test "upgrade from c40eb50: the server keeps its pages, and a removal then restores the host" {
    upgrades_from c40eb50
}
