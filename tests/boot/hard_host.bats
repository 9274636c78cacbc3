#!/usr/bin/env bats
# The pool on a hard host: two NUMA nodes, 1GB pages, too little memory, a pool from boot, a read-only /sys.
# shellcheck disable=SC2016,SC2154 # the guest's shell and jq expand these; run sets $stderr

bats_require_minimum_version 1.5.0
load harness/guest

setup_file() {
    guest_add_hugekeep
    # Each node has exactly one aligned gigabyte, which the boot keeps whole for the first test. Once that frees
    # them, one page of the kernel's own spoils one. The kernel takes those near its CPUs, so node 1 has none.
    export GUEST_MEMORY=4G GUEST_CPUS=2
    GUEST_CMDLINE='hugepagesz=1G hugepages=2' guest_start none -machine pc,max-ram-below-4g=512M \
        -object memory-backend-ram,id=a,size=1792M -numa node,memdev=a,cpus=0-1 \
        -object memory-backend-ram,id=b,size=2304M -numa node,memdev=b
    guest make_clusters
}

teardown_file() {
    guest_stop
}

teardown() {
    guest reset_guest
}

# These run in the guest.

make_clusters() {
    local name
    ln -s /usr/lib/postgresql/*/bin /srv/bin
    for name in small large; do
        cp -a /var/lib/postgresql/*/main "/srv/$name"
        echo 'local all all trust' >"/srv/$name/pg_hba.conf"
        touch "/srv/$name/pg_ident.conf"
    done
}

reset_guest() {
    local file
    for file in /srv/*/postmaster.pid /run/hugekeep/hugekeep.pid; do
        [[ -s $file ]] || continue
        file=/proc/$(head -n 1 "$file")
        [[ ! -d $file ]] || kill -INT "${file#/proc/}"
        while [[ -d $file ]]; do sleep 0.1; done
    done
    mount -o remount,rw /sys
    sysctl -q vm.overcommit_memory=0 vm.overcommit_ratio=50
    echo 0 | tee /sys/kernel/mm/hugepages/*/nr_hugepages >/dev/null
    rm -rf /run/hugekeep /var/lib/hugekeep/*
}

write_file() { printf '%s\n' "${@:2}" >"$1"; }

pg() {
    "${@:3}" setpriv --reuid postgres --regid postgres --clear-groups \
        /srv/bin/pg_ctl -s -t 200 -D "/srv/$1" -l "/srv/$1/log" "$2"
}

page_size_of() {
    grep -A 3 anon_hugepage "/proc/$(head -n 1 "/srv/$1/postmaster.pid")/smaps" |
        sed -n 's/KernelPageSize: *//p'
}

on_node() {
    echo +cpuset >/sys/fs/cgroup/cgroup.subtree_control
    mkdir -p "/sys/fs/cgroup/node$1"
    echo "$1" >"/sys/fs/cgroup/node$1/cpuset.mems"
    echo "$BASHPID" >"/sys/fs/cgroup/node$1/cgroup.procs"
    "${@:2}"
}

start_daemon() {
    hugekeep serve &>/tmp/daemon.log &
    until [[ $(hugekeep status) == *"daemon is running"* ]]; do sleep 0.2; done
}

# These run here.

configure() {
    guest write_file /etc/hugekeep/hugekeep.conf '[discovery]' 'enabled = no' "$@"
}

# cluster NAME SETTING...: writes its settings, and prints its section.
cluster() {
    guest write_file "/srv/$1/postgresql.conf" "listen_addresses = ''" "unix_socket_directories = '/srv/$1'" \
        'fsync = off' 'huge_pages = on' "${@:2}"
    printf '[cluster %s]\ndata_directory = /srv/%s\n' "$1" "$1"
}

is() { [[ $1 == "$2" ]] || { echo "got '$1', expected '$2'" >&2; return 1; }; }
json_is() { is "$(jq -c "$1" <<<"$output")" "$2"; }
contains() { [[ $1 == *"$2"* ]] || { echo "'$2' is not in: $1" >&2; return 1; }; }

# The pages of 2MB, or of so many kB, on each node.
nodes() {
    guest cat "/sys/devices/system/node/node"{0,1}"/hugepages/hugepages-${1:-2048}kB/nr_hugepages" | xargs
}

# The remedy that `check` gives for a finding; nothing if it has no such finding.
remedy() {
    local report
    report=$(guest hugekeep check --json) || (($? < 3)) || return
    jq -er --arg id "$1" '[.findings[] | select(.id == $id) | .remedy] | add // ""' <<<"${report:-null}"
}

lacks_finding() {
    local text
    text=$(remedy "$1") && is "$text" ''
}

@test "1GB: a cluster starts on them beside one on 2MB pages, and what rounding wastes goes with the remedy" {
    configure "$(cluster small 'shared_buffers = 32MB')" \
        "$(cluster large 'shared_buffers = 64MB' 'huge_page_size = 1GB')"
    run -0 guest hugekeep plan
    [[ $output =~ large:.*'rounding up to pages wastes 9'[0-9][0-9]MB ]]
    guest write_file /sys/kernel/mm/hugepages/hugepages-1048576kB/nr_hugepages 0
    run -0 --separate-stderr guest hugekeep apply --json
    json_is '[.clusters[] | [.name, .page_bytes, .granted, .sizing]]' \
        '[["large",1073741824,true,"exact"],["small",2097152,true,"exact"]]'
    guest pg large start
    guest pg small start
    is "$(guest page_size_of large)" '1048576 kB'
    is "$(guest page_size_of small)" '2048 kB'

    run -0 guest hugekeep status --json
    json_is '[.clusters[].on_huge_pages]' '[true,true]'
    json_is '[.pools[] | .available]' '[0,0]'
    json_is '.pools[1].total' 1

    contains "$(remedy rounding-waste)" 'Set `huge_page_size = 2MB`'
    cluster large 'shared_buffers = 64MB' 'huge_page_size = 2MB'
    guest pg large stop
    guest hugekeep apply
    lacks_finding rounding-waste
    is "$(nodes 1048576)" '0 0'
}

@test "1GB: pages that cannot be had go back, and the kernel arguments are given" {
    configure '[pool]' 'max_memory = 90%' "$(cluster large 'shared_buffers = 2500MB' 'huge_page_size = 1GB')"
    run -1 guest hugekeep apply
    [[ $output =~ 'the pool has '[0-2]' of 3' ]]
    contains "$output" '`hugepagesz=1G hugepages=3`'
    is "$(nodes 1048576)" '0 0'
}

@test "NUMA: one node makes up for what the other lacks" {
    # An even share would be 1000 pages, which is more than node 0's memory.
    guest write_file /sys/devices/system/node/node0/hugepages/hugepages-2048kB/nr_hugepages 700
    configure '[reserve machines]' 'size = 2600MB'
    guest hugekeep apply
    read -r first second <<<"$(nodes)"
    is $((first + second)) 1300
    ((first > 700 && second > 400))
}

@test "NUMA: the pool is spread, and plan and status show each node" {
    configure '[reserve machines]' 'size = 200MB'
    run -0 guest hugekeep plan --json
    json_is '[.pools[0].nodes[] | [.node, .current, .target]]' '[[0,0,50],[1,0,50]]'
    guest hugekeep apply
    is "$(nodes)" '50 50'
    run -0 guest hugekeep status
    [[ $output =~ 'node 0'\ +100MB\ +50\ +50 && $output =~ 'node 1'\ +100MB\ +50\ +50 ]]
}

@test "NUMA: with nodes = 1 the pool grows and shrinks there, and ask counts the caller's nodes" {
    guest write_file /proc/sys/vm/nr_hugepages 10
    configure '[pool]' 'nodes = 1' '[reserve machines]' 'size = 200MB'
    guest hugekeep apply
    is "$(nodes)" '5 95'

    for daemon in absent running; do
        [[ $daemon == absent ]] || guest start_daemon
        for bind in 'numactl -m' on_node; do
            # shellcheck disable=SC2086 # a command and its flag
            run -1 guest $bind 0 hugekeep ask --size 100MB --json
            json_is '[.fits, .available, .reason_id]' '[false,5,"numa-short"]'
            # shellcheck disable=SC2086
            run -0 guest $bind 1 hugekeep ask --size 100MB --json
            json_is '[.fits, .available]' '[true,95]'
        done
    done

    configure '[pool]' 'nodes = 1'
    guest hugekeep apply
    is "$(nodes)" '5 5'
}

@test "NUMA: a cluster bound to one node is found short, and gets the pages once nodes names it" {
    section=$(cluster small 'shared_buffers = 32MB' 'huge_pages = try')
    configure "$section"
    guest hugekeep apply
    read -r first second <<<"$(nodes)"
    guest pg small start numactl -m 1
    is "$(guest page_size_of small || true)" ''
    contains "$(remedy numa-short)" 'Set `nodes = 1`'

    configure '[pool]' 'nodes = 1' "$section"
    run -0 guest hugekeep plan
    contains "$output" "node0/hugepages/hugepages-2048kB/nr_hugepages: $first -> 0"
    guest pg small stop
    guest hugekeep apply
    is "$(nodes)" "0 $((first + second))"
    guest pg small start numactl -m 1
    is "$(guest page_size_of small)" '2048 kB'
    lacks_finding numa-short
}

@test "NUMA: a server that is bound to one node is not told that it gets pages on demand" {
    configure "$(cluster small 'shared_buffers = 32MB' 'huge_pages = try')"
    guest pg small start taskset -c 0 numactl -m 1
    guest sysctl -q vm.nr_overcommit_hugepages=100
    is "$(guest hugekeep status --json | jq -r '.clusters[0].next_start')" no-pool
    guest pg small stop
    guest pg small start taskset -c 0 numactl -m 1
    guest sysctl -q vm.nr_overcommit_hugepages=0
    run ! guest page_size_of small
}

@test "NUMA: pages that were made on demand are named by check, and spread by apply once they are free" {
    local first second
    configure "$(cluster small 'shared_buffers = 64MB' 'huge_pages = try')"
    guest pg small start
    guest start_daemon
    guest pg small restart
    until (($(guest cat /proc/sys/vm/nr_hugepages))); do sleep 0.5; done
    read -r first second <<<"$(nodes)"
    is "$second" 0
    contains "$(remedy numa-uneven)" 'hugekeep apply'

    guest pg small stop
    guest hugekeep apply
    is "$(nodes)" "$(((first + 1) / 2)) $((first / 2))"
    lacks_finding numa-uneven
    run -0 guest hugekeep apply --json
    json_is .changed false
}

@test "NUMA: a caller's binding places its own pages, and not those that grow for another cluster" {
    configure '[pool]' 'follow = no' "$(cluster small 'shared_buffers = 32MB')" "$(cluster large 'shared_buffers = 400MB')"
    guest start_daemon
    run -0 guest hugekeep ask --reserve --cluster large --json
    large=$(jq .pages <<<"$output")
    guest write_file /proc/sys/vm/nr_hugepages 0

    run -0 guest numactl -m 1 hugekeep ask --reserve --cluster small --json
    small=$(jq .pages <<<"$output")
    read -r first second <<<"$(nodes)"
    echo "node 0 has $first and node 1 has $second, for $small bound pages and $large others"
    is $((first + second)) $((small + large))
    ((second >= small && first >= large / 2))
    guest pg small start numactl -m 1
    is "$(guest page_size_of small)" '2048 kB'
}

@test "memory: a cluster larger than RAM gets nothing, kills nothing, and the other is served" {
    configure '[pool]' 'max_memory = 100%' "$(cluster small 'shared_buffers = 32MB')" \
        "$(cluster large 'shared_buffers = 16GB')" 'priority = 1'
    run -1 --separate-stderr guest hugekeep apply --json
    json_is '[.clusters[] | [.name, .granted, .reason_id]]' '[["large",false,"max-memory"],["small",true,null]]'
    json_is '.clusters[1].pages' "$(guest cat /proc/sys/vm/nr_hugepages)"

    # Within RAM, but not within what is available.
    configure '[pool]' 'max_memory = 100%' '[reserve machines]' 'size = 3800MB'
    run -1 --separate-stderr guest hugekeep apply --json
    json_is '.reserves[0].reason_id' '"keep-available"'
    is "$(nodes)" '0 0'
    guest grep -x 'oom_kill 0' /proc/vmstat
}

@test "memory: a segment that the kernel will not promise is forecast to fail, and does" {
    configure "$(cluster large 'shared_buffers = 8GB' 'huge_pages = try')"
    is "$(guest hugekeep status --json | jq -r '.clusters[0].next_start')" fails
    run ! guest pg large start

    configure "$(cluster large 'shared_buffers = 1GB' 'huge_pages = try')"
    is "$(guest hugekeep status --json | jq -r '.clusters[0].next_start')" no-pool
    guest sysctl -q vm.overcommit_memory=2 vm.overcommit_ratio=20
    is "$(guest hugekeep status --json | jq -r '.clusters[0].next_start')" fails
    run ! guest pg large start
}

@test "memory: a short growth climbs the ladder, logs each gain, and gives back what serves no one" {
    configure '[pool]' 'nodes = 0' 'drop_caches = always' '[reserve first]' 'size = 100MB' \
        '[reserve second]' 'size = 1800MB'
    run -1 --separate-stderr guest hugekeep apply --json
    json_is '[.reserves[] | [.name, .granted, .reason_id]]' '[["first",true,null],["second",false,"kernel-short"]]'
    is "$(sed -En 's/.*too few pages of 2MB; (.*) gained [0-9]+, and the pool has [0-9]+ of 950/\1/p' <<<"$stderr" | paste -sd ,)" \
        'trying again,compacting memory,dropping clean page cache'
    is "$(nodes)" '50 0'
    guest grep -x 'oom_kill 0' /proc/vmstat
}

# Runs in the guest. Another user maps pages by the allowance, and programs take the memory while small is stopped.
stop_beside_a_stranger_and_fill_memory() {
    local holder need
    need=$(hugekeep plan --json | jq '.clusters[0].pages')
    echo "$need" >/proc/sys/vm/nr_hugepages
    start_daemon
    pg small start
    setpriv --reuid nobody hold_pages 21 >/tmp/held 2>&1 &
    holder=$!
    until [[ -s /tmp/held ]]; do sleep 0.2; done
    for _ in {1..300}; do
        (($(</proc/sys/vm/nr_hugepages) == need)) || break
        sleep 0.2
    done
    pg small stop

    mkdir -p /mnt/filler
    mount -t tmpfs -o size=100% tmpfs /mnt/filler
    fallocate -l "$(($(sed -n 's/^MemAvailable: *\([0-9]*\) kB/\1/p' /proc/meminfo) - 100 * 1024))KiB" /mnt/filler/file
    pg small start && page_size_of small
    umount /mnt/filler
    kill "$holder"
}

@test "memory: a stopped cluster keeps its pages beside a stranger's, while programs fill the memory" {
    configure '[pool]' 'on_demand = always' "$(cluster small 'shared_buffers = 256MB')"
    GUEST_FUNCTIONS='start_daemon pg page_size_of' run -0 guest stop_beside_a_stranger_and_fill_memory
    is "$output" '2048 kB'
}

@test "memory: strict overcommit holds growth back until the remedy is followed" {
    configure "$(cluster large 'shared_buffers = 2GB')"
    guest sysctl -q vm.overcommit_memory=2 vm.overcommit_ratio=10
    run -1 --separate-stderr guest hugekeep apply --json
    json_is '.clusters[0].reason_id' '"commit-limit"'
    is "$(nodes)" '0 0'

    [[ $(remedy commit-limit) =~ 'Run `sysctl -w '(vm.overcommit_kbytes=[0-9]+) ]]
    guest sysctl -w "${BASH_REMATCH[1]}"
    run -0 --separate-stderr guest hugekeep apply --json
    json_is '.clusters[0].pages' "$(guest cat /proc/sys/vm/nr_hugepages)"
    lacks_finding commit-limit
}

@test "read-only /sys: the cause is named, and the default pool is still set" {
    guest write_file /sys/kernel/mm/transparent_hugepage/enabled always
    guest mount -o remount,ro /sys
    configure '[reserve machines]' 'size = 100MB' '[reserve network]' 'size = 1GB' 'page_size = 1GB'
    run --separate-stderr guest hugekeep apply --json
    ((status != 0))
    json_is '[.reserves[].granted]' '[true,false]'
    json_is '[.errors[] | select(contains("mounted read-only")) | split(":")[0]]' \
        '["cannot write /sys/kernel/mm/transparent_hugepage/enabled","cannot write /sys/kernel/mm/hugepages/hugepages-1048576kB/nr_hugepages"]'
    is "$(nodes)" '25 25'
}

@test "a pool from the kernel command line serves, survives release, and is trimmed only with adopt" {
    # This kernel has no argument for THP of shared memory.
    configure '[reserve machines]' 'size = 200MB' '[reserve network]' 'size = 1GB' 'page_size = 1GB' \
        '[kernel]' 'thp_shmem = keep'
    GUEST_CMDLINE=$(guest hugekeep plan --format cmdline) guest_reboot
    run -0 --separate-stderr guest hugekeep apply --json
    json_is '[.changes, [.pools[].inherited]]' '[[],[100,1]]'

    configure '[reserve machines]' 'size = 300MB'
    guest hugekeep apply
    is "$(nodes)" '75 75'
    guest hugekeep release
    is "$(nodes)" '50 50'

    configure '[reserve machines]' 'size = 40MB'
    run -0 --separate-stderr guest hugekeep apply --json
    json_is '[.pools[].current]' '[100,1]'
    configure '[pool]' 'adopt = yes' '[reserve machines]' 'size = 40MB'
    guest hugekeep apply
    is "$(nodes) $(nodes 1048576)" '10 10 0 0'
}
