#!/usr/bin/env bats
# Builds for other systems, and what differs on them. tests/matrix boots some of those.

load helpers
load check

TOP=$BATS_TEST_DIRNAME/../..

setup() { tree_or_pools_setup; }
teardown() { pools_teardown; }

# newest_needed FILE PREFIX: the highest version of a library's symbols that it uses.
newest_needed() { readelf -V "$1" | grep -oP "Name: $2_\K[0-9.]+" | sort -V | tail -n 1; }
is_at_most() { is "$(printf '%s\n' "$1" "$2" | sort -V | tail -n 1)" "$2"; }

# bats test_tags=slow
@test "gcc 8 with glibc 2.28 builds it, it needs no systemd after 239, and it serves a cluster" {
    [[ -d /opt/hugekeep-test/gcc-8 ]] || skip "needs conda-forge's gcc 8"
    local out
    out=$("$TOP/tests/cross/build.sh" gcc-8)
    contains "$(readelf -p .comment "$out/hugekeep")" ') 8.'
    is_at_most "$(newest_needed "$out/hugekeep" GLIBC)" 2.28
    is "$(newest_needed "$out/hugekeep" LIBSYSTEMD)" 239
    cp "$out"/{hugekeep,libhugekeep.so} "$T/"
    make_cluster db '' 'huge_pages = on'
    section db | configure
    start_daemon
    pg db start
    finds
}

# bats test_tags=slow
@test "the library builds for musl, and gets a program of musl's its pages or a fallback" {
    type musl-gcc &>/dev/null || skip "needs musl-gcc"
    cp "$("$TOP/tests/cross/build.sh" musl)"/{postgres,libhugekeep.so} "$T/"
    contains "$(readelf -l postgres)" ld-musl
    printf '[pool]\nmax_memory = 24MB\n' | configure
    start_daemon
    run -1 ./postgres mmap 8
    export HUGEKEEP_TOUCH=always HUGEKEEP_TUNE=1 HUGEKEEP_TEXT=0
    LD_PRELOAD=$T/libhugekeep.so ./postgres mmap 8
    pool_is 8
    set_pool 19
    run -0 env LD_PRELOAD="$T/libhugekeep.so" ./postgres try 20
    contains "$output" 'of the 20 pages that it needs) and'
}

@test "a server named edb-postgres is found as it runs, and the library acts in it" {
    make_cluster db '' 'huge_pages = on'
    cp "$DEBIAN_BIN/postgres" edb-postgres
    start_daemon
    run -0 as "$OWNER" "$T/hugekeep" exec -- "$DEBIAN_BIN/pg_ctl" -s -w -p "$T/edb-postgres" -D "$T/home/db" \
        -l "$T/home/db.log" start 3>&-
    is "$(<"/proc/$(postmaster db)/comm")" edb-postgres
    field_is status "$T/home/db" sizing exact
    field_is status "$T/home/db" backing pool
}

# fork_cluster DATA PROGRAM
fork_cluster() {
    put "$1/PG_VERSION" 16
    put "$1/postgresql.conf" 'shared_buffers = 256MB'
    put "$2" ''
    chown -R "$OWNER:" "$TREE$1"
}

@test "tree: Postgres Pro's, 1C's and EDB's layouts are found, each with its own server" {
    put /usr/lib/postgresql/16/bin/postgres ''
    fork_cluster /var/lib/pgpro/std-16/data /opt/pgpro/std-16/bin/postgres
    fork_cluster /var/lib/pgpro/1c-16/data /opt/pgpro/1c-16/bin/postgres
    fork_cluster /var/lib/edb/as16/data /usr/edb/as16/bin/edb-postgres
    put /etc/systemd/system/edb.service '[Service]' "User=$OWNER" 'ExecStart=/opt/edb/bin/edb-postmaster -D /srv/edb'
    fork_cluster /srv/edb /opt/edb/bin/edb-postmaster
    hugekeep apply --root "$TREE" >/dev/null || true
    is "$(jq -r '.clusters[] | "\(.data_directory) \(.postgres) \(.shared_buffers_bytes / 1048576)"' run/state.json)" \
        '/srv/edb /opt/edb/bin/edb-postmaster 256
/var/lib/edb/as16/data /usr/edb/as16/bin/edb-postgres 256
/var/lib/pgpro/1c-16/data /opt/pgpro/1c-16/bin/postgres 256
/var/lib/pgpro/std-16/data /opt/pgpro/std-16/bin/postgres 256'
}

# arguments_for RELEASE
arguments_for() {
    put /proc/sys/kernel/osrelease "$1"
    run -0 --separate-stderr hugekeep plan --root "$TREE" --format cmdline
}

# shellcheck disable=SC2154 # run sets stderr
@test "tree: the kernel arguments are those that this kernel takes" {
    put /sys/devices/system/node/has_memory 0-1
    tree_pool 2048 0 0 0
    tree_pool 2048 0 0 1
    printf '%s\n' '[pool]' 'nodes = 1' '[kernel]' 'thp = keep' 'shm_group = 1' '[reserve vm]' 'size = 20MB' | configure
    arguments_for 5.16.0
    is "$output|$stderr" 'hugepagesz=2M hugepages=1:10 sysctl.vm.hugetlb_shm_group=1|'
    arguments_for 5.14.0-427.13.1.el9_4.x86_64
    is "$output" 'hugepagesz=2M hugepages=10 sysctl.vm.hugetlb_shm_group=1'
    contains "$stderr" 'takes Linux 5.16'
    arguments_for 4.18.0-553.el8_10.x86_64
    is "$output" 'hugepagesz=2M hugepages=10'
    contains "$stderr" 'vm.hugetlb_shm_group = 1'
}

@test "tree: memory.max binds huge pages only where the mount says that it counts them" {
    tree_cluster 'huge_pages = on'
    tree_server 0
    put /sys/fs/cgroup/db/memory.max $((150 << 20))
    put /sys/fs/cgroup/db/memory.stat "anon $((20 << 20))" "file $((90 << 20))" 'anon_thp 0'
    finds
    put /proc/self/mountinfo '1 0 0:1 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw,nsdelegate,memory_hugetlb_accounting'
    finds cgroup-limit
    is "$(finding cgroup-limit severity)" critical
    contains "$(finding cgroup-limit message)" 'leaves it 130MB, so a backend will die in an OOM kill'
    run -1 hugekeep ask --root "$TREE" --cluster db
    [[ $(finding cgroup-limit remedy) =~ Write\ at\ least\ ([0-9]+)\ to\ ([^,]+), ]]
    put "${BASH_REMATCH[2]}" "${BASH_REMATCH[1]}"
    finds
    run -0 hugekeep plan --root "$TREE" --cluster db -c shared_buffers=300MB
    run -1 hugekeep plan --root "$TREE" --cluster db -c shared_buffers=1GB
    contains "$output" memory.max
}
