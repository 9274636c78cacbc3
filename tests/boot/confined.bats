#!/usr/bin/env bats
# A confined server does the same work twice, without the library and under --tune, and has to fare the same.
# shellcheck disable=SC2016,SC2154 # the guest's shell expands its own; run sets the rest

load inits

GUEST_FUNCTIONS+=' configure_for work outcome recoveries'

setup_file() {
    guest_add_hugekeep
    # With no daemon, the two runs differ in the library alone.
    GUEST_MEMORY=2G GUEST_CMDLINE=$(echo systemd.mask={postgresql@15-main.service,hugekeep.service,hugekeep.socket}) guest_start systemd
    guest prepare
}

teardown() { guest reset; }

# In the guest.

configure_for() { configure 'shared_buffers = 16MB' "max_connections = $1" 'fsync = off' 'autovacuum = off' 'jit = off'; }

prepare() {
    echo madvise >/sys/kernel/mm/transparent_hugepage/enabled
    echo advise >/sys/kernel/mm/transparent_hugepage/shmem_enabled
    configure_for 30
    echo 'select count(*) from pg_am' >/tmp/query.sql
}

reset() {
    configure_for 30
    echo 0 >/proc/sys/vm/overcommit_memory
    echo 0 >/proc/sys/kernel/randomize_va_space
    systemctl stop db 2>/dev/null || true
    echo 0 >/proc/sys/vm/nr_hugepages
}

recoveries() { same "$(grep -c 'ready to accept' /tmp/log)" $(($1 + 1)); }

# work CLIENTS: an extension, a table, clients that are all connected at once, and a crash.
work() {
    sql 'do $$ begin drop table if exists numbers; create table numbers as select generate_series(1, 1000) n; end $$'
    setpriv --reuid postgres --regid postgres --clear-groups /usr/lib/postgresql/15/bin/pgbench -n -c "$1" -t 1 \
        -f /tmp/query.sql | grep 'actually processed' || return
    kill -KILL "$(pgrep -P "$(postmaster)" -f checkpointer)"
    eventually recoveries 1
    sql 'select sum(n) from numbers'
}

# outcome plain|tuned CLIENTS SYSTEMD_RUN_FLAG...: what the clients saw, and how the unit ended.
outcome() {
    local library=()
    [[ $1 == plain ]] || library=(hugekeep exec --tune --)
    rm -f /tmp/log
    systemctl reset-failed
    if systemd-run --quiet --unit db --uid postgres -p Type=notify -p KillSignal=SIGINT -p KillMode=mixed \
        -p TimeoutSec=600 -p StandardError=append:/tmp/log "${@:3}" "${library[@]}" \
        /usr/lib/postgresql/15/bin/postgres -D /etc/postgresql/15/main; then
        work "$2" || true
        cp "/proc/$(postmaster)/maps" /tmp/maps || true
        systemctl stop db
    fi
    systemctl show db -p Result -p ExecMainStatus
}

# fares_the_same CLIENTS SYSTEMD_RUN_FLAG...
fares_the_same() {
    local way expected="DO number of transactions actually processed: $1/$1 500500 Result=success ExecMainStatus=0"
    for way in plain tuned; do
        same "$way: $(outcome "$way" "$@" | xargs)" "$way: $expected" || { tail /tmp/log && return 1; }
    done
    grep -q libhugekeep /tmp/maps
}

# On the host.

code_is_a_copy() { run -1 guest grep 'r-xp.*/postgres$' /tmp/maps; }
code_stays() { guest grep "^hugekeep: PostgreSQL's code stays on small pages: .*$1" /tmp/log; }

# The system calls in one of systemd's groups.
calls_in() {
    local member
    while read -r member; do
        if [[ $member == @* ]]; then calls_in "$member"; else echo "$member"; fi
    done < <(awk -v group="$1" '/^@/ { inside = $1 == group; next } inside && NF && $1 !~ /^#/ { print $1 }' groups)
}

@test "confined: the filters allow each listed call, but the one that the library does not make under a filter" {
    cd "$BATS_TEST_TMPDIR"
    guest systemd-analyze syscall-filter >groups
    sed 's/#.*//; s/.*://' "$TOP/tests/data/library-calls.txt" | xargs -n 1 | sort -u >listed
    same "$(calls_in @system-service | sort -u | comm -23 listed -)" ''
    same "$({ calls_in @resources && calls_in @privileged; } | sort -u | comm -12 listed -)" set_mempolicy
}

# The library's steps depend on where the code lies, and a guest puts it in the same place each time.
starts_at_random_addresses() {
    echo 2 >/proc/sys/kernel/randomize_va_space
    systemd-run --quiet --pipe --wait --uid postgres "$@" hugekeep exec --tune -- bash -ec \
        'for _ in {1..8}; do /usr/lib/postgresql/15/bin/postgres --describe-config >/dev/null; done'
}

@test "confined: SystemCallFilter=@system-service" {
    guest fares_the_same 2 -p SystemCallFilter=@system-service
    code_is_a_copy
    guest grep 'MB on transparent huge pages$' /tmp/log
    run -0 guest starts_at_random_addresses -p SystemCallFilter=@system-service
    same "$output" ''
}

@test "confined: the same without @resources and @privileged, on pages that are touched" {
    guest sh -c 'echo 20 >/proc/sys/vm/nr_hugepages'
    guest fares_the_same 2 -p SystemCallFilter=@system-service -p 'SystemCallFilter=~@resources @privileged' \
        --setenv HUGEKEEP_TOUCH=always
    code_is_a_copy
    guest grep anon_hugepage /tmp/maps
}

@test "confined: MemoryDenyWriteExecute=" {
    guest fares_the_same 2 -p MemoryDenyWriteExecute=yes
    code_stays 'may not be made executable'
}

# The work needs about 120MB of it. A copy of the code in each of 26 processes would need 156MB more.
limit_commit() {
    awk '/^Committed_AS/ { print $2 + 170 * 1024 }' /proc/meminfo >/proc/sys/vm/overcommit_kbytes
    echo 2 >/proc/sys/vm/overcommit_memory
}

@test "confined: strict overcommit" {
    guest limit_commit
    guest fares_the_same 20
    code_stays 'vm.overcommit_memory is 2'
}

# An ordinary host, on which a copy of the code in each backend would turn about half of the clients away.
@test "confined: strict overcommit with a ratio of 80, and 200 clients" {
    guest sysctl vm.overcommit_kbytes=0 vm.overcommit_ratio=80 vm.overcommit_memory=2
    guest configure_for 210
    guest fares_the_same 200
}

# The work fits 20MB without the library. With the copy of the code, the heaps and whole huge pages it fits 36MB.
@test "confined: a tight MemoryMax=" {
    guest fares_the_same 5 -p MemoryMax=44M
    code_is_a_copy
}
