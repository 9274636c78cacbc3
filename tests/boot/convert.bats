#!/usr/bin/env bats
# `hugekeep convert` on the guest's older kernel, on Debian's own cluster, and under a memory cgroup's limit.
# shellcheck disable=SC2016 # the guest's shell expands its own

bats_require_minimum_version 1.5.0
load harness/guest

setup_file() {
    guest_add_hugekeep
    guest_start none
    guest start_in_group
}

teardown_file() { guest_stop; }

# In the guest. With buffers this large, there are gigabytes of which the postmaster itself touches nothing.
start_in_group() {
    local version
    version=$(ls /etc/postgresql)
    echo advise >/sys/kernel/mm/transparent_hugepage/shmem_enabled
    echo 1 >/proc/sys/vm/overcommit_memory
    echo +memory >/sys/fs/cgroup/cgroup.subtree_control
    mkdir -p /sys/fs/cgroup/db /etc/hugekeep
    printf '[pool]\nkeep_available = 64MB\n[cluster renamed]\ndata_directory = %s\n' "/var/lib/postgresql/$version/main" \
        >/etc/hugekeep/hugekeep.conf
    pg_conftool set shared_buffers 3GB
    (echo "$BASHPID" >/sys/fs/cgroup/db/cgroup.procs && pg_ctlcluster "$version" main start)
}

convert() { hugekeep convert --cluster "$(ls /etc/postgresql)-main"; }

# What is left in the group cannot be reclaimed, and half a huge page fits beside it.
squeeze() {
    cd /sys/fs/cgroup/db || return
    sync
    echo 1G >memory.reclaim 2>/dev/null || true
    echo $(($(<memory.current) + (1 << 20))) >memory.max
}

touch_far_buffers() {
    local segment start
    segment=$(grep /dev/zero "/proc/$(pgrep -o postgres)/maps")
    start=$((16#${segment%%-*} + (3 << 29)))
    dd if="/proc/$(pgrep -n postgres)/mem" of=/dev/null bs=4096 count=1 skip=$((start / 4096)) status=none
}

@test "convert stops at a memory cgroup's limit, and moves all once that is raised" {
    guest squeeze
    run -1 guest convert
    [[ $output == *renamed*"memory cgroup has no room"* ]]
    guest bash -c 'echo max >/sys/fs/cgroup/db/memory.max'
    guest grep -qx 'oom_kill 0' /sys/fs/cgroup/db/memory.events
    guest touch_far_buffers
    run -0 guest convert
    guest runuser -u postgres -- psql -c 'select count(*) from pg_class'
}
