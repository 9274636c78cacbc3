#!/usr/bin/env bats
# hugetlb limits, visible and hidden, v2 and v1, and NUMA nodes: the crash, the library, and what the commands say.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154 # the guest's shell expands its own; run sets the rest

bats_require_minimum_version 1.5.0
load harness/guest

export GUEST_FUNCTIONS='limit enter hidden as_postgres start postmaster stop sql'
SIGBUS=135

boot() {
    guest bash -c 'echo 80 >/proc/sys/vm/nr_hugepages; ln -sf /usr/lib/postgresql/*/bin/{initdb,pg_ctl} /usr/local/bin/'
}

setup_file() {
    guest_add_hugekeep
    guest_add "$BUILD/tests/tools/map_pages" /opt/postgres
    GUEST_MEMORY=1G guest_start none \
        -object memory-backend-ram,id=a,size=512M -numa node,memdev=a,cpus=0 \
        -object memory-backend-ram,id=b,size=512M -numa node,memdev=b
    boot
    guest make_v2_groups
}

teardown_file() { guest_stop; }
setup() { guest limit max; }
teardown() { guest stop; }

has() { [[ $1 == *"$2"* ]] || { echo "'$2' is not in: $1" >&2 && false; }; }

# In the guest. The limit is set on "pod", and processes run in "pod/db".

make_v2_groups() {
    cd /sys/fs/cgroup || return
    mkdir -p pod/db
    echo +hugetlb +cpuset >cgroup.subtree_control
    echo +hugetlb +cpuset >pod/cgroup.subtree_control
    ln -s "$PWD/pod" /run/pod
    pg_conftool set shared_buffers 64MB
    pg_conftool set fsync off
}

make_v1_groups() {
    mkdir /run/v1
    mount -t cgroup -o hugetlb cgroup /run/v1
    mkdir -p /run/v1/pod/db
    ln -s /run/v1/pod /run/pod
}

limit() {
    if [[ -d /run/v1 ]]; then
        echo "${1/max/-1}" >/run/pod/hugetlb.2MB.limit_in_bytes
    else
        echo "$1" >/run/pod/hugetlb.2MB.max
        echo "${2:-max}" >/run/pod/hugetlb.2MB.rsvd.max
    fi
}

enter() { sh -c 'echo $$ >/run/pod/db/cgroup.procs && exec "$@"' sh "$@"; }

# As in a container, whose own cgroup is all that it sees.
hidden() {
    local mount='umount /sys/fs/cgroup && mount -t cgroup2 cgroup /sys/fs/cgroup'
    [[ ! -d /run/v1 ]] || mount='umount /run/v1 && mount -t cgroup -o hugetlb cgroup /run/v1'
    enter unshare --cgroup --mount sh -c "$mount"' && exec "$@"' sh "$@"
}

# as_postgres enter|hidden COMMAND...
as_postgres() { "$1" setpriv --reuid postgres --regid postgres --init-groups "${@:2}"; }

# start enter|hidden [WRAPPER...]: Debian's cluster, with $OPTIONS.
start() {
    rm -f /tmp/log
    as_postgres "$@" pg_ctl -sw -t 200 -l /tmp/log -D "$(echo /etc/postgresql/*/main)" -o "${OPTIONS-}" start
}

postmaster() { head -n 1 /var/lib/postgresql/*/main/postmaster.pid 2>/dev/null; }

# stop [SIGNAL]
stop() {
    local pid
    pid=$(postmaster || cat /tmp/contained.pid 2>/dev/null) || return 0
    kill "-${1:-INT}" "$pid" 2>/dev/null || true
    while [[ -d /proc/$pid ]]; do sleep 0.1; done
    rm -f /tmp/contained.pid /var/lib/postgresql/*/main/postmaster.pid
}

sql() { as_postgres env /usr/lib/postgresql/*/bin/psql -XAtq -v ON_ERROR_STOP=1 -c "$1"; }

# One row a page, and more pages than shared_buffers has. Prints how many buffers are still unused.
fill_shared_buffers() {
    sql "begin; create extension pg_buffercache;
        create unlogged table filler (x char(500)) with (fillfactor = 10);
        insert into filler select '' from generate_series(1, 8300);
        select count(*) from pg_buffercache where relfilenode is null; rollback"
}

start_with() { OPTIONS=$1 start "${@:2}"; }
new_cluster() { rm -rf /tmp/new && as_postgres "$@" initdb -N -A trust --locale=C -E SQL_ASCII -D /tmp/new; }
segments() { grep -c anon_hugepage "/proc/$(postmaster)/maps" || true; }

# survives enter|hidden CAUSE, on the host: the whole life of a server that falls back, with the line
# that says why and the line that says what it got.
survives() {
    run -0 guest new_cluster "$1" hugekeep exec
    has "$output" "$2"
    guest start "$1" hugekeep exec
    [ "$(guest fill_shared_buffers)" = 0 ]
    [ "$(guest segments)" = 0 ]
    run -0 guest cat /tmp/log
    has "$output" "hugekeep: PostgreSQL needs 76MB of huge pages (38 of 2MB), but $2"
    [[ $(grep -c hugekeep: <<<"$output") == 2 && $output != *'Bus error'* ]]
}

dies_at_once() {
    run -1 guest new_cluster "$1"
    has "$output" 'Bus error'
    run -1 guest start "$1"
}

dies_under_load() {
    guest start "$1"
    run -2 guest fill_shared_buffers
    guest sh -c 'until grep "terminated by signal 7" /tmp/log; do sleep 0.1; done'
    guest stop QUIT
}

@test "cgroups: a limit of 0 kills initdb and the server, and not with the library" {
    guest limit 0
    dies_at_once enter
    survives enter '/sys/fs/cgroup/pod/hugetlb.2MB.max is 0'
}

@test "cgroups: a limit of 40MB kills a server under load, and not with the library" {
    guest limit 40M
    dies_under_load enter
    survives enter '/sys/fs/cgroup/pod/hugetlb.2MB.max is 40MB'
}

@test "cgroups: a limit behind a namespace kills too, and not with the library" {
    guest limit 0
    [ "$(guest hidden cat /sys/fs/cgroup/hugetlb.2MB.max)" = max ]
    dies_at_once hidden
    guest limit 40M
    dies_under_load hidden
    survives hidden 'could touch only 40MB'
}

crash_backend() {
    kill -KILL "$(pgrep -P "$(postmaster)" -f checkpointer)"
    until (($(grep -c 'ready to accept' /tmp/log) == 2)); do sleep 0.2; done
}

@test "cgroups: a limit that is just enough gives huge pages, also after a backend's crash" {
    local way
    guest limit 76M
    for way in enter hidden; do
        guest start_with '-c huge_pages=on' "$way" hugekeep exec
        guest crash_backend
        [ "$(guest fill_shared_buffers)" = 0 ]
        [ "$(guest segments)" = 1 ]
        guest stop
    done
}

@test "cgroups: huge_pages = on stops cleanly" {
    guest limit 74M
    run -1 guest start_with '-c huge_pages=on' hidden hugekeep exec
    run -0 guest cat /tmp/log
    has "$output" 'could touch only 74MB'
    has "$output" 'FATAL:  could not map anonymous shared memory: Cannot allocate memory'
}

@test "cgroups: Debian's environment file preloads the library" {
    guest limit 0
    guest bash -c 'file=(/etc/postgresql/*/main/environment)
        echo "LD_PRELOAD = '\''/usr/local/lib/hugekeep/libhugekeep.so'\''" >>"$file"'
    guest enter bash -c 'pg_ctlcluster $(ls /etc/postgresql) main start'
    guest bash -c 'grep "hugetlb.2MB.max is 0" /var/log/postgresql/*-main.log'
}

# Each call, against a limit of 10 pages that the library sees, and one that it does not.
calls_stay_within_the_limit() {
    local call way
    guest limit 20M
    for call in mmap shmget; do
        [ "$(guest enter hugekeep exec /opt/postgres "$call" 10)" = '0 touched' ]
        [ "$(guest hidden hugekeep exec /opt/postgres "$call" 10)" = '10 touched' ]
        for way in enter hidden; do
            run -1 --separate-stderr guest "$way" hugekeep exec /opt/postgres "$call" 11
            [ "$output" = 'Cannot allocate memory' ]
            has "$stderr" 20MB
        done
    done
    # By the tool's key: the servers that crashed above have left segments of their own.
    run -1 guest grep -w $((0x686b7470)) /proc/sysvipc/shm
    run -1 guest enter hugekeep exec /opt/postgres private 11
    has "$output" 'could touch only 20MB'
    run "-$SIGBUS" guest hidden env HUGEKEEP_TOUCH=never hugekeep exec /opt/postgres mmap 11

    run -1 guest enter /opt/postgres mmap 4 'hugekeep exec /opt/postgres mmap 7'
    has "$output" 'is 20MB and leaves 12MB'
    # A namespace that kept the host's mount, and a sandbox that covered it.
    run -1 guest enter unshare --cgroup hugekeep exec /opt/postgres mmap 11
    has "$output" 'could touch only 20MB'
    run -1 guest enter unshare --mount sh -c 'mount -t tmpfs none "$(realpath /run/pod/..)" && hugekeep exec /opt/postgres mmap 11'
    has "$output" 'could touch only 20MB'
}

asks_and_status_follow_the_limit() {
    guest limit 20M
    guest hugekeep ask --size 22MB
    guest enter hugekeep ask --size 20MB
    run -1 guest enter hugekeep ask --size 22MB
    has "$output" "$1 leaves 20MB"

    guest limit 76M
    guest start enter
    [ "$(guest hugekeep status --json | jq -c '.clusters[0] | [.cgroup.file, .cgroup.limit_bytes, .next_start_fits]')" = "[\"$1\",79691776,true]" ]
    guest limit 74M
    [ "$(guest hugekeep status --json | jq -c '.clusters[0] | [.reason_id, .next_start_fits]')" = '["cgroup-limit",false]' ]
    run -1 guest bash -c 'hugekeep ask --cluster "$(ls /etc/postgresql)/main"'
    has "$output" "$1 leaves 74MB"
}

@test "cgroups: v2: every call stays within the limit, and only a hidden one costs a touch" {
    calls_stay_within_the_limit
    guest limit max 20M
    run -1 guest enter hugekeep exec /opt/postgres mmap 11
    has "$output" 'hugetlb.2MB.rsvd.max is 20MB'
}

@test "cgroups: v2: ask and status go by the caller's limit and the cluster's" {
    asks_and_status_follow_the_limit /sys/fs/cgroup/pod/hugetlb.2MB.max
}

finding() { guest hugekeep check --json | jq -r ".findings[] | select(.id == \"cgroup-limit\") | .$1"; }

# A command that crashes prints nothing, which must not pass for no finding.
has_no_finding() { [ "$(guest hugekeep check --json | jq 'any(.findings[]; .id == "cgroup-limit")')" = false ]; }

@test "cgroups: check finds a server that will outgrow its limit, and its remedy works" {
    guest limit 40M
    guest start enter
    [ "$(finding severity)" = critical ]
    [[ $(finding remedy) =~ ^Write\ ([0-9]+)\ to\ ([^,]+), ]]
    guest sh -c "echo ${BASH_REMATCH[1]} >${BASH_REMATCH[2]}"
    has_no_finding
    [ "$(guest fill_shared_buffers)" = 0 ]
}

start_in_container() {
    cp -a /var/lib/postgresql/*/main /tmp/contained
    touch /tmp/contained/postgresql.conf
    echo 'local all all trust' >/tmp/contained/pg_hba.conf
    echo "$BASHPID" >/run/pod/db/cgroup.procs
    unshare --pid --fork --mount-proc setpriv --reuid postgres --regid postgres --init-groups \
        /usr/lib/postgresql/*/bin/postgres -D /tmp/contained -p 5433 -c huge_pages=off &>/tmp/log &
    until grep -q 'ready to accept' /tmp/log; do sleep 0.2; done
    pgrep -P $! >/tmp/contained.pid
}

warnings() { guest hugekeep plan --json 2>/dev/null | jq -r '.warnings[]'; }

@test "cgroups: plan and check warn of a server in a container until its limit is harmless" {
    guest limit 0
    guest start_in_container
    has "$(warnings)" '(/sys/fs/cgroup/pod/hugetlb.2MB.max), so with free pages in the pool its next start can die of SIGBUS'
    [ "$(finding severity)" = warning ]
    guest limit max
    has "$(warnings)" 'is not planned for'
    guest limit 0 0
    [ "$(guest hugekeep plan --json 2>/dev/null | jq -c .warnings)" = '[]' ]
    has_no_finding
}

# Debian's cluster runs on small pages, and could restart at any time.
start_beside_small_pages() {
    echo 0 >/proc/sys/vm/nr_hugepages
    pg_ctlcluster "$(ls /etc/postgresql)" main start
    hugekeep serve --daemonize
}

stop_beside_small_pages() {
    local daemon
    daemon=$(</run/hugekeep/hugekeep.pid)
    kill "$daemon"
    while [[ -d /proc/$daemon ]]; do sleep 0.2; done
    hugekeep release
    pg_ctlcluster "$(ls /etc/postgresql)" main stop
    echo 80 >/proc/sys/vm/nr_hugepages
}

@test "cgroups: no pages are made on demand while they would expose a server in a container" {
    guest limit 0
    guest start_in_container
    guest start_beside_small_pages
    [ "$(guest cat /proc/sys/vm/nr_overcommit_hugepages)" = 0 ]
    has "$(finding message)" 'no pages are made on demand'
    guest limit 0 0
    guest sh -c 'kill -USR1 "$(cat /run/hugekeep/hugekeep.pid)"'
    guest timeout 60 sh -c 'while grep -qx 0 /proc/sys/vm/nr_overcommit_hugepages; do sleep 0.2; done'
    has_no_finding
    guest stop_beside_small_pages
}

start_in_container_on_huge_pages() {
    rm -rf /tmp/contained
    cp -a /var/lib/postgresql/*/main /tmp/contained
    printf '%s\n' 'shared_buffers = 64MB' 'huge_pages = on' 'fsync = off' >/tmp/contained/postgresql.conf
    echo 'local all all trust' >/tmp/contained/pg_hba.conf
    echo "$BASHPID" >/run/pod/db/cgroup.procs
    rm -f /tmp/log
    unshare --pid --fork --mount-proc setpriv --reuid postgres --regid postgres --init-groups \
        /usr/lib/postgresql/*/bin/postgres -D /tmp/contained &>/tmp/log &
    until grep -qs 'ready to accept' /tmp/log; do sleep 0.2; done
    pgrep -P $! >/tmp/contained.pid
}

@test "cgroups: check finds a server in a container that will outgrow its limit, and its remedy works" {
    guest limit 64M
    guest start_in_container_on_huge_pages
    [ "$(finding severity)" = critical ]
    [[ $(finding remedy) =~ ^Write\ ([0-9]+)\ to\ ([^,]+), ]]
    guest sh -c "echo ${BASH_REMATCH[1]} >${BASH_REMATCH[2]}"
    has_no_finding
    [ "$(guest fill_shared_buffers)" = 0 ]
}

in_cpuset() {
    echo "$1" >/run/pod/cpuset.mems
    enter "${@:2}" || local status=$?
    echo 0-1 >/run/pod/cpuset.mems
    return "${status:-0}"
}

@test "numa: touching spreads the pages, and keeps to a policy or a cpuset" {
    local placement='grep -o "huge .*" /proc/$PPID/numa_maps; grep -c interleave /proc/self/numa_maps || true'
    run -0 guest hidden hugekeep exec /opt/postgres mmap 10 "$placement"
    has "$output" 'N0=5 N1=5'
    [ "${lines[2]}" = 0 ]
    run -0 guest numactl --membind 1 hugekeep exec /opt/postgres mmap 10 "$placement"
    [[ $output == '10 touched'*N1=10* ]]
    run -0 guest in_cpuset 1 hugekeep exec /opt/postgres mmap 10 "$placement"
    [[ $output == '10 touched'*N1=10* ]]
}

start_daemon() {
    echo 0 >/proc/sys/vm/nr_hugepages
    printf '[discovery]\nenabled = no\n' >/tmp/hugekeep.conf
    hugekeep serve --daemonize --config /tmp/hugekeep.conf
}

@test "daemon: grows the pool on a caller's node and for a container, but not beyond its limit" {
    guest start_daemon
    guest limit 20M
    run -1 guest enter hugekeep exec /opt/postgres mmap 11
    [ "$(guest cat /proc/sys/vm/nr_hugepages)" = 0 ]
    run -1 guest enter hugekeep ask --size 22MB
    has "$output" 'hugetlb.2MB.max leaves 20MB'
    run -0 guest numactl --membind 1 hugekeep exec /opt/postgres mmap 10 'grep -o "huge .*" /proc/$PPID/numa_maps'
    has "$output" N1=10
    guest limit max
    guest hidden unshare --pid --fork --mount-proc hugekeep exec /opt/postgres mmap 30
}

probe_entry_point() {
    local binary=(/usr/lib/postgresql/*/bin/postgres)
    mount -t tracefs tracefs /sys/kernel/tracing
    echo "p:entry ${binary[0]}:$(od -An -tu8 -j24 -N8 "${binary[0]}" | xargs)" >/sys/kernel/tracing/uprobe_events
    echo 1 >/sys/kernel/tracing/events/uprobes/enable
}

@test "text: is covered on this kernel too, and left alone under a uprobe" {
    guest start_with '-c huge_pages=off' env hugekeep exec --huge-text
    guest hugekeep status --runtime-dir /tmp/none --json | jq -en 'input.clusters[0] | .text_bytes > 0 and .text_huge_bytes == .text_bytes'
    guest stop
    guest probe_entry_point
    guest start_with '-c huge_pages=off' env hugekeep exec --huge-text
    guest grep 'stays on small pages: it differs from its file' /tmp/log
}

@test "cgroups: v1: every call stays within the limit, and only a hidden one costs a touch" {
    guest_reboot
    boot
    guest make_v1_groups
    calls_stay_within_the_limit
}

@test "cgroups: v1: ask and status go by the caller's limit and the cluster's" {
    asks_and_status_follow_the_limit /run/v1/pod/hugetlb.2MB.limit_in_bytes
}
