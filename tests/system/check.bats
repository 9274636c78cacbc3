#!/usr/bin/env bats
# Each finding: cause it, see it, follow its remedy, see it go.

load helpers
load check
load mishaps

setup() { tree_or_pools_setup; }
teardown() { pools_teardown; }

one_cluster() {
    make_cluster db '' 'shared_buffers = 16MB' "$@"
    section db | configure
    hugekeep apply >/dev/null
}

# conflict PLACE: the one finding is there, and goes with the edit that it asks for.
conflict() {
    finds conflicting-setting
    contains "$(finding conflicting-setting message)" "$1: sets "
    local remedy
    remedy=$(finding conflicting-setting remedy)
    if [[ $remedy =~ ^Copy\ ([^ ]+)\ to\ ([^ ]+),\ and\ comment\ out\ line\ ([0-9]+) ]]; then
        put "${BASH_REMATCH[2]}" "$(sed "${BASH_REMATCH[3]}s/^/#/" "$TREE${BASH_REMATCH[1]}")"
    elif [[ $remedy =~ ^Comment\ out\ line\ ([0-9]+)\ of\ ([^ ]+)\. ]]; then
        sed -i "${BASH_REMATCH[1]}s/^/#/" "$TREE${BASH_REMATCH[2]}"
    else
        [[ $remedy =~ ^Take\ .([^ ]+=).\ off ]]
        sed -i "s/ ${BASH_REMATCH[1]}[^ ]*//" "$TREE/proc/cmdline"
    fi
}

@test "a healthy host has no finding, for anyone, with or without the daemon" {
    one_cluster
    finds
    pg db start
    for user in root "$OWNER" "$NEIGHBOUR"; do CHECKER=$user finds; done
    start_daemon
    for user in root "$OWNER" "$NEIGHBOUR"; do CHECKER=$user finds; done
}

@test "next-start-short and fell-back" {
    one_cluster
    set_pool 0
    pg db start
    finds next-start-short fell-back
    CHECKER=$NEIGHBOUR finds next-start-short fell-back
    follow next-start-short
    finds fell-back
    contains "$(finding fell-back remedy)" 'restart db; its pages are ready'
    pg db restart
    finds

    append_conf db 'huge_pages = on' 'shared_buffers = 32MB'
    run -2 check
    contains "${lines[0]}" 'HUGEKEEP CRITICAL - next-start-short (db)'
    follow next-start-short
    finds
}

@test "surplus-in-use" {
    one_cluster 'huge_pages = on'
    pg db start
    set_pool 1
    finds surplus-in-use next-start-short
    is "$(finding surplus-in-use severity)" critical
    follow surplus-in-use
    finds
    crash_backend db
    on_huge_pages db
}

@test "idle-pages, over-limit and reserve-short" {
    printf '[reserve vm]\nsize = 8MB\n' | configure
    finds reserve-short
    follow reserve-short
    finds
    configure </dev/null
    finds idle-pages
    follow idle-pages
    finds

    set_pool 10
    printf '[pool]\nmax_memory = 10MB\n' | configure
    finds over-limit idle-pages
    follow over-limit max_memory
    finds idle-pages
    follow idle-pages adopt
    finds
    pool_is 0

    set_pool 10
    printf '[pool]\nmax_memory = 10MB\n' | configure
    follow over-limit adopt
    finds
}

@test "thp-mode and shm-group" {
    printf '[kernel]\nshm_group = %s\n' "$OWNER" | configure
    echo never >"$THP"
    finds thp-mode shm-group
    follow thp-mode thp
    finds
    echo always >"$THP"
    follow thp-mode
    is "$(thp)" never
    echo 0 >"$SHM_GROUP"
    finds shm-group
    follow shm-group
    finds
    printf '[kernel]\nthp = keep\nshm_group = no-such-group\n' | configure
    finds shm-group
    follow shm-group shm_group
    finds
}

@test "a remedy names the config to edit, unless that is no file" {
    echo always >"$THP"
    run hugekeep check
    contains "$output" "under [kernel] in $T/hugekeep.conf first"
    run "$T/hugekeep" check --config /dev/null
    contains "$output" "under [kernel] in /etc/hugekeep/hugekeep.conf (which is read once you stop passing --config /dev/null) first"
}

@test "estimated, stale-size and unsized" {
    make_cluster db '' 'shared_buffers = 16MB'
    section db | sed 's,^postgres = .*,postgres = /bin/false,' | configure
    is "$(CHECKER=$NEIGHBOUR finding unsized severity)" unknown
    hugekeep apply >/dev/null
    finds estimated
    section db | configure
    hugekeep apply >/dev/null
    finds

    append_conf db 'shared_buffers = plenty'
    finds stale-size
    [[ $(finding stale-size message) =~ (/[^ ]+):([0-9]+) ]]
    contains "$(finding stale-size remedy)" 'Correct that'
    sed -i "${BASH_REMATCH[2]}s/plenty/16MB/" "${BASH_REMATCH[1]}"
    finds
}

# bats test_tags=slow
@test "bad-config, daemon-silent and backing-off" {
    start_daemon
    echo 'max_memory = lots' >>"$T/hugekeep.conf"
    finds bad-config
    kill -HUP "$DAEMON"
    eventually grep -q BROKEN "$T/daemon.log"
    contains "$(finding bad-config message)" "last good config: $T/hugekeep.conf:4"
    sed -i 4d "$T/hugekeep.conf"
    follow bad-config
    eventually finds

    # A neighbour's pages turn surplus whenever the pool is lowered, which the daemon repairs at once.
    printf '[reserve vm]\nsize = 4MB\n' | configure
    kill -HUP "$DAEMON"
    eventually pool_is 2
    hold_pages 2
    fight() { set_pool 0 && eventually pool_is 2 && finds backing-off; }
    eventually fight
    follow backing-off
    eventually finds

    kill -STOP "$DAEMON"
    finds daemon-silent
    stop_daemon
    start_daemon
    finds
}

@test "tree: the plugin's line and its exit codes" {
    run -0 check
    [[ $output =~ ^HUGEKEEP\ OK\ -\ [a-z\ ]+\ \|(\ [A-Za-z0-9_]+=[0-9]+B?\;\;\;0)+$ ]]
    run -3 check --no-such-flag
    run -3 check --format prometheus
    echo nonsense >>"$T/hugekeep.conf"
    run -1 check
    contains "${lines[0]}" 'HUGEKEEP WARNING - bad-config |'
    rm "$TREE/proc/meminfo"
    run -3 check
    contains "$output" 'HUGEKEEP UNKNOWN - cannot read'
}

@test "tree: bad-config for keys that could mean either of two clusters" {
    put /etc/postgresql/15/a/postgresql.conf 'huge_pages = off'
    put /etc/postgresql/15/b/postgresql.conf 'huge_pages = off'
    chown -R "$OWNER:" "$TREE/etc/postgresql"
    echo 'priority = 1' | configure
    finds bad-config
    contains "$(finding bad-config remedy)" 'Put them under [cluster NAME]'
    sed -i '1i [cluster 15/a]' "$T/hugekeep.conf"
    finds
}

@test "tree: conflicting-setting in sysctl's files" {
    put /usr/lib/sysctl.d/10-a.conf '# vm.nr_hugepages = 1' '  -vm/nr_hugepages=5'
    put /run/sysctl.d/20-b.conf 'vm.swappiness = 1' '; note' 'vm.nr_huge* = 6'
    put /usr/lib/sysctl.d/30-masked.conf 'vm.nr_hugepages = 7'
    put /etc/sysctl.d/30-masked.conf ''
    put /etc/sysctl.d/40-c.conf.bak 'vm.nr_hugepages = 8'
    put /etc/sysctl.conf 'vm.nr_hugepages = 9' 'vm.nr_hugepages_mempolicy = 10'
    ln -s ../sysctl.conf "$TREE/etc/sysctl.d/99-sysctl.conf"
    for place in /etc/sysctl.conf:{2,1} /run/sysctl.d/20-b.conf:3 /usr/lib/sysctl.d/10-a.conf:2; do
        conflict "$place"
    done
    finds

    # One that agrees is no conflict.
    tree_cluster
    tree_pool 2048 "$PAGES" "$PAGES"
    put /etc/sysctl.conf "vm.nr_hugepages = $PAGES"
    finds
}

@test "tree: conflicting-setting in tuned, tmpfiles.d, sysfs.conf and on the kernel command line" {
    put /usr/lib/tuned/base/tuned.conf '[vm]' 'transparent_hugepages=never' \
        '[vm.other]' type=vm uname_regex=aarch64 'transparent_hugepages=always'
    put /etc/tuned/site/tuned.conf '[main]' 'include=site, base' '[sysctl]' 'vm.nr_hugepages="4" # four'
    finds
    put /etc/tuned/active_profile site
    finds conflicting-setting conflicting-setting
    put /etc/tuned/last/tuned.conf '[vm]' enabled=false
    put /etc/tuned/active_profile 'site last'
    conflict /etc/tuned/site/tuned.conf:4
    put /etc/tuned/active_profile site
    conflict /usr/lib/tuned/base/tuned.conf:2
    put /etc/tmpfiles.d/thp.conf 'd /run/x' "w $THP - - - - never"
    conflict /etc/tmpfiles.d/thp.conf:2
    put /etc/sysfs.d/pool.conf "mode ${POOL#/sys/}/nr_hugepages = 644" "${POOL#/sys/}/nr_hugepages = 3"
    conflict /etc/sysfs.d/pool.conf:2
    for argument in 'hugepagesz=2M hugepages=0:1,1:1' sysctl.vm.nr_hugepages=2 transparent_hugepage=never; do
        put /proc/cmdline "ro $argument -- hugepages=3"
        conflict /proc/cmdline:1
        finds
    done
    put /proc/cmdline 'ro transparent_hugepage=never'
    follow conflicting-setting thp
    finds
    put /proc/cmdline 'ro hugekeep=off'
    finds switched-off
}

@test "tree: conflicting-setting names the tuned profile that a kernel argument comes from" {
    local stock=/usr/lib/tuned/base/tuned.conf site=/etc/tuned/site/tuned.conf
    put $stock '[bootloader]' 'cmdline_db=+quiet transparent_hugepage=never'
    put $site '[main]' include=base '[bootloader]' 'cmdline=-ro transparent_hugepage=never'
    put /etc/tuned/active_profile site
    finds
    put /proc/cmdline 'ro transparent_hugepage=never'
    finds conflicting-setting
    contains "$(finding conflicting-setting remedy)" "line 2 of $stock, in a copy at /etc/tuned/base/tuned.conf."
    put /proc/cmdline 'ro transparent_hugepage=always'
    contains "$(finding conflicting-setting message)" /proc/cmdline:1

    put /proc/cmdline 'ro hugepagesz=2M hugepages=7'
    # shellcheck disable=SC2016 # the variable is tuned's
    for count in 7 '${pages}'; do
        put $site '[bootloader]' "cmdline=hugepagesz=2M hugepages=$count"
        contains "$(finding conflicting-setting message)" "$site:2: sets hugepages to 7"
        contains "$(finding conflicting-setting remedy)" "Take \`hugepages=\` out of line 2 of $site. Then restart tuned"
    done
}

@test "tree: a link with an absolute target leads to the tree's file, wherever it is on the way" {
    local path moved=0
    tree_cluster "include_dir = '/etc/db'"
    put /etc/db/size.conf 'shared_buffers = 1GB'
    put /etc/sysctl.d/pool.conf 'vm.nr_hugepages = 5'
    put /etc/systemd/system/db.service '[Service]' 'EnvironmentFile=/etc/env/*/db' ExecStart=/usr/bin/postgres
    put /etc/systemd/system/multi-user.target.wants/db.service
    put /etc/env/all/db PGDATA=/db
    put /etc/hugekeep/hugekeep.conf '[kernel]' 'shm_group = keep' '[cluster db]' 'data_directory = /db'
    seen() {
        { "$T/hugekeep" check --root "$TREE" --json || true; } | jq -enc 'input.findings | map(.id)'
        "$T/hugekeep" status --root "$TREE" --json | jq -enc 'input | (.clusters | map(.pages, .managed)), .units[].cluster'
    }
    before=$(seen)
    contains "$before" '["conflicting-setting","next-start-short","unit-uncovered"]'
    mkdir "$TREE/moved"
    for path in /db/{PG_VERSION,postgresql.conf} /db /etc/{db/size.conf,db,sysctl.d/pool.conf,sysctl.d,env/all} \
        /etc/hugekeep{/hugekeep.conf,} /etc/systemd/system{/db.service,/multi-user.target.wants,} /etc /proc/meminfo /sys; do
        mv "$TREE$path" "$TREE/moved/$((++moved))"
        ln -s "/moved/$moved" "$TREE$path"
        is "$path: $(seen)" "$path: $before"
    done
}

@test "daemon-stopped, for the enabled service alone" {
    local units=/etc/systemd/system
    private_mounts
    mkdir -p "$T"/host/{run/systemd/system,units/multi-user.target.wants}
    inside mount --bind "$T/host/run" /run
    inside mount --bind "$T/host/units" $units
    printf '[kernel]\nthp = keep\nthp_shmem = keep\n' | configure
    echo '[Service]' >"$T/host/units/hugekeep.service"
    HUGEKEEP_RUNTIME_DIR='' finds
    ln -s $units/hugekeep.service "$T/host/units/multi-user.target.wants/"
    finds
    HUGEKEEP_RUNTIME_DIR=/run/hugekeep/ finds daemon-stopped
    HUGEKEEP_RUNTIME_DIR='' finds daemon-stopped
    is "$(HUGEKEEP_RUNTIME_DIR='' quoted daemon-stopped systemctl)" 'systemctl start hugekeep'

    HUGEKEEP_RUNTIME_DIR=$T/host/run/hugekeep start_daemon --runtime-dir /run/hugekeep
    HUGEKEEP_RUNTIME_DIR='' finds
    stop_daemon
    HUGEKEEP_RUNTIME_DIR='' finds daemon-stopped

    (
        make_tree
        cp -a "$T/host/run" "$TREE/"
        mkdir -p "$TREE/etc/systemd"
        cp -a "$T/host/units" "$TREE$units"
        HUGEKEEP_RUNTIME_DIR='' finds
    )
    ln -sf /dev/null "$T/host/units/hugekeep.service"
    HUGEKEEP_RUNTIME_DIR='' finds

    # Without systemd, the init script's link counts.
    rmdir "$T/host/run/systemd/system"
    inside mount -t tmpfs tmpfs /etc/rc2.d
    HUGEKEEP_RUNTIME_DIR='' finds
    inside ln -s ../init.d/hugekeep /etc/rc2.d/S01hugekeep
    is "$(HUGEKEEP_RUNTIME_DIR='' quoted daemon-stopped /etc)" '/etc/init.d/hugekeep start'
}

@test "tree: rounding-waste" {
    tree_cluster 'shared_buffers = 1GB' 'huge_page_size = 1GB'
    tree_pool 1048576 2 2
    finds rounding-waste
    tree_cluster 'shared_buffers = 1GB' "$(quoted rounding-waste huge_page_size)"
    tree_pool 1048576 0 0
    tree_pool 2048 "$PAGES" "$PAGES"
    finds
    tree_cluster 'shared_buffers = 1900MB' 'huge_page_size = 1GB'
    tree_pool 1048576 2 2
    tree_pool 2048 0 0
    finds
}

@test "tree: commit-limit" {
    tree_cluster
    tree_pool 2048 "$PAGES" "$PAGES"
    finds
    put /proc/sys/vm/overcommit_memory 2
    finds commit-limit
    [[ $(quoted commit-limit sysctl) =~ overcommit_kbytes=([0-9]+)$ ]]
    sed -i "s/^CommitLimit.*/CommitLimit: ${BASH_REMATCH[1]} kB/" "$TREE/proc/meminfo"
    finds
}

@test "tree: cgroup-limit" {
    tree_cluster
    tree_server 0
    finds
    put /sys/fs/cgroup/db/hugetlb.2MB.max $((40 << 20))
    finds cgroup-limit
    contains "$(finding cgroup-limit message)" SIGBUS
    [[ $(finding cgroup-limit remedy) =~ ^Write\ ([0-9]+)\ to\ ([^,]+), ]]
    put "${BASH_REMATCH[2]}" "${BASH_REMATCH[1]}"
    finds
}

@test "tree: cgroup-limit for a container that can see free pages" {
    printf '[reserve pods]\nsize = 8MB\n' | configure
    tree_pool 2048 4 4
    put /proc/4000000/stat '4000000 (postgres) S 1 0'
    put /proc/4000000/status 'Uid: 999' $'NSpid:\t4000000\t1'
    put /proc/4000000/cgroup 0::/pod
    put /proc/self/mountinfo '1 0 0:1 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw'
    finds
    put /sys/fs/cgroup/pod/hugetlb.2MB.max 0
    finds cgroup-limit
    contains "$(finding cgroup-limit remedy)" '(/sys/fs/cgroup/pod/hugetlb.2MB.max) to the size of the server'
    contains "$(finding cgroup-limit remedy)" '/hugetlb.2MB.rsvd.max, so that the server falls back'
    put /sys/fs/cgroup/pod/hugetlb.2MB.rsvd.max 0
    finds
}

@test "tree: numa-short" {
    tree_cluster
    tree_server 1
    put /sys/devices/system/node/has_memory 0-1
    put /sys/devices/system/node/online 0-1
    tree_pool 1048576 0 0 0
    tree_pool 1048576 0 0 1
    tree_pool 2048 $((PAGES - 2)) 0 0
    tree_pool 2048 2 0 1
    finds numa-short
    is "$(quoted numa-short nodes)" 'nodes = 1'
    tree_pool 2048 0 0 0
    tree_pool 2048 "$PAGES" 0 1
    finds
}
