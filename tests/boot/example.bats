#!/usr/bin/env bats
# The harness's own test, and the pattern for a new file: one boot, then several tests in that guest.
# Run it with: make test-boot ONLY=example

bats_require_minimum_version 1.5.0
load harness/guest

setup_file() {
    # Files go in before the boot. Most tests call guest_add_hugekeep here.
    guest_add "$TOP/LICENSE" /etc/greeting
    # Without an init the guest has /proc, /sys, cgroup v2 and a stopped Debian cluster.
    # What follows the init's name goes to QEMU.
    GUEST_MEMORY=1G GUEST_CPUS=2 GUEST_CMDLINE=hugepages=4 guest_start none \
        -object memory-backend-ram,id=a,size=512M -numa node,memdev=a,cpus=0 \
        -object memory-backend-ram,id=b,size=512M -numa node,memdev=b,cpus=1
}

teardown_file() {
    guest_stop
}

@test "guest: has the files, kernel arguments and machine that it was given" {
    [ "$(guest cat /etc/greeting)" = "$(<"$TOP/LICENSE")" ]
    [ "$(guest cat /sys/devices/system/node/node1/hugepages/hugepages-2048kB/nr_hugepages)" = 2 ]
    guest grep -w hugetlb /sys/fs/cgroup/cgroup.controllers
}

@test "guest: arguments, both outputs and the status cross unchanged" {
    # shellcheck disable=SC2016 # the guest's shell expands it
    run -7 --separate-stderr guest sh -c 'echo "$1"; echo oops >&2; exit 7' sh $'a "b" $c\n*'
    [ "$output" = $'a "b" $c\n*' ]
    # shellcheck disable=SC2154 # run sets it
    [ "$stderr" = oops ]
}

# A function is sent to the guest and runs there, which is quicker than many single commands.
stop_at_the_first_failure() {
    hostname
    false
    echo "not reached"
}

@test "guest: a function runs there and stops at its first failure" {
    run -1 guest stop_at_the_first_failure
    [ "$output" = guest ]
}

@test "guest: a command that hangs times out, and the next one runs" {
    GUEST_TIMEOUT=1 run -125 guest sleep 3
    [ "$(guest sh -c 'sleep 2; echo next')" = next ]
}
