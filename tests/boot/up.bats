#!/usr/bin/env bats
# make up, make down and make install, from a copy of the tree, on a machine with no init.

load inits
load pages

setup_file() {
    add_package
    guest_start none
    guest configure 'huge_pages = on'
    guest settings >"$BATS_FILE_TMPDIR/settings"
}

settings() {
    cat /proc/sys/vm/{nr_hugepages,hugetlb_shm_group} /sys/kernel/mm/transparent_hugepage/{,shmem_}enabled /etc/passwd
}

@test "make up: says that it needs root" {
    guest chmod 755 /root
    run -2 guest setpriv --reuid nobody make -C /root/clone up
    [[ $output == *'needs root'* ]]
}

# The guest is root and has no network, so sudo does nothing and make installs no packages.
as_in_the_readme() {
    cd /root/clone || return
    MAKEFLAGS=NEED=true bash -ec "sudo() { \"\$@\"; }; $1"
}

# make test is what CI is running, and a running server would keep its pages through make down.
follow_readme() {
    case $1 in
        'sudo make test') grep -qx 'stage test' "$TOP/.ci/run" ;;
        'sudo make down') guest as_in_the_readme "pg_ctlcluster 15 main stop; $1" ;;
        *) guest as_in_the_readme "$1" ;;
    esac
}

@test "README: its commands work, and print what it shows" {
    follow_page follow_readme "$TOP/README.md"
    guest nothing_is_left
}

@test "make up: prints the status, and the cluster then starts with no page to spare" {
    run -0 guest make_in_clone up
    [[ $output == *CLUSTER*15/main* ]]
    guest pg_ctlcluster 15 main start
    guest on_huge_pages
    guest hugekeep status --json | jq -en 'input | .pools[0].available == 0 and .clusters[0].on_huge_pages'
}

@test "make up: again, it keeps the running cluster's pages and an edited config" {
    guest sh -c 'echo "# mine" >/etc/hugekeep/hugekeep.conf'
    guest make_in_clone up
    guest on_huge_pages
    [ "$(guest cat /etc/hugekeep/hugekeep.conf)" = '# mine' ]
}

@test "make up: with one page fewer the cluster does not start" {
    local pages
    pages=$(guest pool)
    guest pg_ctlcluster 15 main stop
    guest /etc/init.d/hugekeep stop
    guest sysctl vm.nr_hugepages=$((pages - 1))
    run -1 guest pg_ctlcluster 15 main start
    [[ $output == *'could not map anonymous shared memory'* ]]
    guest sysctl vm.nr_hugepages="$pages"
    guest /etc/init.d/hugekeep start
}

@test "make down: puts the machine back as it was, but for an edited config" {
    guest make_in_clone down
    [ "$(guest settings)" = "$(<"$BATS_FILE_TMPDIR/settings")" ]
    guest rm /etc/hugekeep/hugekeep.conf
    guest rmdir /etc/hugekeep
    guest nothing_is_left
    guest make_in_clone down
}

@test "make install: does the main job with the clone deleted" {
    guest make_in_clone install
    guest rm -r /root/clone
    guest /etc/init.d/hugekeep start
    guest hugekeep ask --reserve --cluster 15/main
    guest pg_ctlcluster 15 main start
    guest on_huge_pages
}
