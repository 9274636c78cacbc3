#!/usr/bin/env bats
# A cluster's whole life under systemd, with huge_pages = on and no room for two of it. Once hugekeep is live,
# only the drill runs a hugekeep command that changes anything.

load ../boot/inits

GUEST_FUNCTIONS+=' as_postgres is_settled pool_setting'

setup_file() {
    add_package
    add_postgresql_17
    guest_start systemd
}

# A step that builds on one that has failed would only wait out its time.
setup() { [[ ! -e $BATS_FILE_TMPDIR/failed ]] || skip "an earlier step failed"; }
teardown() { [[ -n ${BATS_TEST_COMPLETED:-} ]] || touch "$BATS_FILE_TMPDIR/failed"; }

# The rest runs in the guest.

as_postgres() { (cd / && setpriv --reuid postgres --regid postgres --clear-groups "$@"); }

pool_setting() {
    mkdir -p /etc/hugekeep/hugekeep.conf.d
    printf '%s\n' '[pool]' 'max_memory = 300MB' 'return_after = 2s' "$@" >/etc/hugekeep/hugekeep.conf.d/life.conf
}

# is_settled VERSION: the pool is what that version's server has mapped, and the kernel is to make no more.
is_settled() {
    local range
    range=$(grep -m 1 anon_hugepage "/proc/$(head -n 1 "/var/lib/postgresql/$1/main/postmaster.pid")/maps") || return
    range=${range%% *}
    same "$(pool) $(pool surplus) $(pool nr_overcommit)" "$(((0x${range#*-} - 0x${range%-*}) >> 21)) 0 0"
}

# The administrator has a pool of their own, which is larger than it needs to be, and which hugekeep is to adopt.
trial_run() {
    sysctl vm.nr_hugepages=80
    # No table: Debian's 15 may be of a later month than this 17, and give its columns options that 17 refuses.
    sql 'create function kept() returns int return 42'
    sql 'alter system set huge_pages = on'
    sql 'alter system set fsync = off'
    pool_setting 'adopt = yes' 'observe = yes'
    dpkg -i /root/hugekeep.deb
    systemctl restart postgresql@15-main
    same "$(pool) $(pool nr_overcommit)" '80 0'
    hugekeep status --json | jq -e .observing
    journalctl -qt hugekeep --grep 'would set aside .* for 15/main'
}

go_live() {
    pool_setting 'adopt = yes'
    systemctl reload hugekeep
    eventually is_settled 15
}

restart_with() {
    sql "alter system set shared_buffers = '$1'" >/dev/null
    systemctl restart postgresql@15-main
    eventually is_settled 15
    pool
}

drill() {
    local copy=/var/lib/postgresql/drill bin=/usr/lib/postgresql/15/bin
    as_postgres $bin/pg_basebackup -c fast -N -D $copy
    as_postgres sh -c "echo 'port = 5440' >$copy/postgresql.conf; echo 'local all all peer' >$copy/pg_hba.conf"
    as_postgres hugekeep ask --reserve -D $copy
    as_postgres $bin/pg_ctl -D $copy -l $copy/log -t 300 start
    same "$(PGPORT=5440 sql 'show huge_pages') $(PGPORT=5440 sql 'select kept()')" 'on 42'
    as_postgres $bin/pg_ctl -D $copy -t 300 stop
    rm -r $copy
    eventually is_settled 15
    hugekeep check
}

upgrade() {
    pg_upgradecluster -v 17 -m upgrade --link 15 main
    hugekeep check
    eventually is_settled 17
}

drop_the_old_cluster() {
    pg_dropcluster 15 main
    hugekeep check
    eventually is_settled 17
}

ends_well() {
    eventually sql 'select 1'
    same "$(sql 'show huge_pages_status') $(sql 'select kept()')" 'on 42'
    is_settled 17
    hugekeep check
    hugekeep status --json | jq -e '[.pools[].idle] == [.pools[] | 0] and [.clusters[].name] == ["17/main"]'
}

no_start_has_failed() {
    same "$(grep -rl 'could not map' /var/log/postgresql)" ''
    same "$(systemctl --failed --no-legend 'postgresql*' 'hugekeep*')" ''
}

@test "life: a trial run leaves the pool alone, and tells what it would do" { guest trial_run; }
@test "life: the real thing" { guest go_live; }

@test "life: a smaller shared_buffers, a drill, and a larger one" {
    (($(guest restart_with 64MB) < 50))
    guest drill
    (($(guest restart_with 200MB) > 100))
}

@test "life: a major upgrade" {
    guest upgrade
    guest no_start_has_failed
}

@test "life: the old cluster is dropped" { guest drop_the_old_cluster; }

@test "life: after a reboot, check is OK and no page is idle" {
    guest_reboot
    guest ends_well
    guest no_start_has_failed
}
