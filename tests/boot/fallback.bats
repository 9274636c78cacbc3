#!/usr/bin/env bats
# The mixed segment under hugetlb limits, visible and hidden, and on one NUMA node of two.
# ALL_MAJORS=1 brings in every major of /opt/hugekeep-test beside the guest's own, which takes minutes.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154 # the guest's shell expands its own; run sets the rest

bats_require_minimum_version 1.5.0
load harness/guest

export GUEST_FUNCTIONS='enter hidden as_postgres sql in_use check_data'

# On a disk of their own, since unpacking them under emulation would take minutes.
make_disk_of_majors() {
    mkdir "$GUEST/majors"
    cp -a /opt/hugekeep-test/postgresql-* "$GUEST/majors/"
    mke2fs -q -t ext4 -d "$GUEST/majors" "$GUEST/majors.img" 2G
}

setup_file() {
    local disk=()
    guest_add_hugekeep
    guest_add "$BUILD/tests/tools/map_pages" /opt/postgres
    if [[ -n ${ALL_MAJORS:-} ]]; then
        make_disk_of_majors
        disk=(-drive "if=none,id=majors,file=$GUEST/majors.img,format=raw" -device 'nvme-ns,drive=majors,nsid=2')
    fi
    guest_start none "${disk[@]}" \
        -object memory-backend-ram,id=a,size=512M -numa node,memdev=a,cpus=0 \
        -object memory-backend-ram,id=b,size=512M -numa node,memdev=b
    guest prepare
}

teardown_file() { guest_stop; }
setup() { guest limit max; }

teardown() {
    guest sh -c '[ ! -f /tmp/data/postmaster.pid ] || kill -QUIT "$(head -n 1 /tmp/data/postmaster.pid)"'
    guest stop_mock_daemon
}

has() { [[ $1 == *"$2"* ]] || { echo "'$2' is not in: $1" >&2 && false; }; }

# In the guest. The limit is set on "pod", and processes run in "pod/db". Each node has 20 pages.

prepare() {
    echo 40 >/proc/sys/vm/nr_hugepages
    echo advise >/sys/kernel/mm/transparent_hugepage/shmem_enabled
    mkdir -p /sys/fs/cgroup/pod/db
    echo +hugetlb | tee /sys/fs/cgroup/{,pod/}cgroup.subtree_control
    [[ ! -b /dev/nvme0n2 ]] || mount --mkdir -r /dev/nvme0n2 /opt/hugekeep-test
}

# limit MAX [RESERVATION_MAX]
limit() {
    echo "$1" >/sys/fs/cgroup/pod/hugetlb.2MB.max
    echo "${2:-max}" >/sys/fs/cgroup/pod/hugetlb.2MB.rsvd.max
}

enter() { sh -c 'echo $$ >/sys/fs/cgroup/pod/db/cgroup.procs && exec "$@"' sh "$@"; }

hidden() {
    enter unshare --cgroup --mount sh -c 'umount /sys/fs/cgroup && mount -t cgroup2 none /sys/fs/cgroup && exec "$@"' sh "$@"
}

as_postgres() { "$1" setpriv --reuid postgres --regid postgres --init-groups "${@:2}"; }
sql() { env /usr/lib/postgresql/*/bin/psql -XAtq -h /tmp -U postgres -v ON_ERROR_STOP=1 -c "$1"; }
in_use() { awk '/^HugePages_(Total|Rsvd)/ { n += $2 } /^HugePages_Free/ { n -= $2 } END { print n }' /proc/meminfo; }

new_cluster() {
    rm -rf /tmp/data
    if [[ $1 == /usr/* ]]; then
        cp -a /var/lib/postgresql/*/main /tmp/data
        echo 'local all all trust' >/tmp/data/pg_hba.conf
    else
        as_postgres env "$1/initdb" -N -A trust --locale=C -E SQL_ASCII -D /tmp/data
    fi
    printf '%s\n' 'shared_buffers = 24MB' 'max_connections = 20' 'fsync = off' 'autovacuum = off' \
        "unix_socket_directories = '/tmp'" "listen_addresses = ''" >/tmp/data/postgresql.conf
}

# It says that the whole pool is the server's own. The pool is short, since a start whose pages are all there
# gives a daemon less than a second, which an emulated one may miss.
start_mock_daemon() {
    echo 10 >/proc/sys/vm/nr_hugepages
    mkdir /run/hugekeep
    install /dev/stdin /tmp/mock <<'END'
#!/bin/bash
while read -rd ''; do printf '{"parameters":{"granted_pages":10,"unclaimed":10}}\0'; done
END
    socat UNIX-LISTEN:/run/hugekeep/hugekeep.sock,fork,mode=666 EXEC:/tmp/mock &>/dev/null &
    echo $! >/tmp/mock.pid
    until [[ -S /run/hugekeep/hugekeep.sock ]]; do sleep 0.2; done
}

stop_mock_daemon() {
    [[ -f /tmp/mock.pid ]] || return 0
    kill "$(</tmp/mock.pid)"
    rm -rf /tmp/mock.pid /run/hugekeep
    echo 40 >/proc/sys/vm/nr_hugepages
}

check_data() { [[ $(sql 'select sum(n) from numbers') == 5121600 ]]; }

# live enter|hidden BIN: fills every buffer, and crashes. Prints the pool pages in use before, after and at the end.
live() {
    rm -f /tmp/log
    as_postgres "$1" hugekeep exec "$2/pg_ctl" -sw -t 200 -l /tmp/log -D /tmp/data start
    sql "create table numbers (n int, padding char(500) default '') with (fillfactor = 10);
        insert into numbers select generate_series(1, 3200)"
    check_data
    in_use
    kill -KILL "$(pgrep -P "$(head -n 1 /tmp/data/postmaster.pid)" -f checkpointer)"
    until (($(grep -c 'ready to accept' /tmp/log) == 2)); do sleep 0.2; done
    check_data
    in_use
    (($(awk '/^ShmemHugePages/ { print $2 }' /proc/meminfo) >= 8192))
    sql 'drop table numbers'
    as_postgres env "$2/pg_ctl" -sw -t 200 -D /tmp/data stop
    in_use
}

# lives enter|hidden BIN POOL_PAGES, on the host.
lives() {
    run -0 guest live "$1" "$2"
    [ "${lines[*]}" = "$3 $3 0" ]
    run -0 guest cat /tmp/log
    [[ $(grep -c 'hugekeep: .* on transparent huge pages$' <<<"$output") == 2 && $output != *'signal 7'* ]]
}

@test "fallback: a server takes what its limit leaves of its own pages, seen or hidden, and lives through a crash" {
    local bin
    guest start_mock_daemon
    for bin in $(guest sh -c 'ls -d /usr/lib/postgresql/*/bin /opt/hugekeep-test/*/bin 2>/dev/null || true'); do
        echo "$bin"
        guest new_cluster "$bin"
        guest limit 12M
        lives enter "$bin" 6
        lives hidden "$bin" 6
        guest limit 0
        lives hidden "$bin" 0
    done
}

# takes PAGES WRAPPER...: of the 22 that it asks for; it then writes to all 22.
takes() {
    run -0 --separate-stderr guest "${@:2}" hugekeep exec /opt/postgres try 22
    [ "$output" = "$1 touched" ]
    if (($1)); then has "$stderr" "($1 of the 22 pages that it needs)"; else has "$stderr" 'has 44.0MB on transparent'; fi
    [ "$(guest in_use)" = 0 ]
}

@test "fallback: takes free pages at once where its limit leaves nine tenths, and else none" {
    local way
    for way in enter hidden; do
        guest limit 40M
        takes 20 "$way"
        guest limit 38M
        takes 0 "$way"
        guest limit 40M 42M
        takes 20 "$way"
    done
    guest limit max 40M
    takes 20 enter
    takes 0 hidden
}

@test "fallback: leaves a neighbour under the same limit what it has mapped" {
    guest limit 48M
    run -0 guest enter /opt/postgres mmap 4 'hugekeep exec /opt/postgres try 22'
    has "$output" '(20 of the 22 pages'
}

@test "fallback: a server that is bound to a node takes that node's pages" {
    takes 20 numactl --membind 1
}

@test "fallback: the line is true on this kernel too" {
    local show='grep ShmemPmdMapped /proc/$PPID/smaps_rollup'
    guest limit 0
    guest sh -c 'echo never >/sys/kernel/mm/transparent_hugepage/enabled'
    run -0 guest enter hugekeep exec /opt/postgres try 4 "$show"
    has "$output" '8.0MB on transparent huge pages'
    has "$output" ' 6144 kB'
    guest sh -c 'echo never >/sys/kernel/mm/transparent_hugepage/shmem_enabled'
    run -0 guest enter hugekeep exec /opt/postgres try 4 "$show"
    has "$output" 'shmem_enabled is never; set thp_shmem = advise under [kernel]'
    has "$output" ' 0 kB'
}
