#!/usr/bin/env bats
# Major upgrades on a host with room for one cluster.
# bats file_tags=slow

load helpers

OLD=/opt/hugekeep-test/postgresql-14
NEW=/opt/hugekeep-test/postgresql-15

setup() {
    [[ -d $OLD && -d $NEW ]] || skip "needs PostgreSQL 14 and 15 in /opt/hugekeep-test"
    pools_setup
}

teardown() { pools_teardown; }

@test "after pg_upgrade, the new cluster gets the old one's pages" {
    make_cluster old "$OLD/bin"
    make_cluster new "$NEW/bin"
    { section old "priority = 1" && section new "[pool]" "max_memory = 200MB"; } | configure
    start_daemon
    pool_is "$(field plan old pages)"
    (($(field plan new pages) > $(pool)))

    cd "$T/home"
    as "$OWNER" "$NEW/bin/pg_upgrade" -N -U postgres -b "$OLD/bin" -B "$NEW/bin" -d old -D new 3>&-
    eventually pool_is "$(field plan new pages)"
    pg new start
    on_huge_pages new
    field_is status old reason_id not-started-at-boot
}

@test "pg_upgrade --check costs the old cluster nothing" {
    make_cluster old "$OLD/bin"
    make_cluster new "$NEW/bin"
    { section old && section new; } | configure
    cd "$T/home"
    as "$OWNER" "$NEW/bin/pg_upgrade" --check -U postgres -b "$OLD/bin" -B "$NEW/bin" -d old -D new 3>&-
    field_is plan old granted true
}

@test "after pg_upgradecluster, the new cluster gets the old one's pages when its unit asks" {
    # Debian's tools have fixed paths, so they get a private view of the machine.
    mkdir "$T/versions"
    ln -s "$OLD" "$T/versions/14"
    ln -s "$NEW" "$T/versions/15"
    install -d -o postgres -g postgres "$T"/{etc,data,log}
    printf '[pool]\nmax_memory = 200MB\n' >"$T/hugekeep.conf"
    cat >"$T/upgrade" <<'END'
set -ex
mount --bind versions /usr/lib/postgresql
mount --bind etc /etc/postgresql
mount --bind data /var/lib/postgresql
mount --bind log /var/log/postgresql
mount -t tmpfs tmpfs /run
install -d -o postgres -g postgres /run/postgresql
hugekeep="./hugekeep --config hugekeep.conf"
pg_createcluster -o ssl=off -o listen_addresses= -o fsync=off -o dynamic_shared_memory_type=posix 14 main -- -N
$hugekeep serve --daemonize
pg_ctlcluster 14 main start
$hugekeep status --json >before.json
pg_upgradecluster -m upgrade -v 15 --no-start 14 main
$hugekeep ask --reserve --cluster 15-main
pg_ctlcluster 15 main start
$hugekeep status --json >after.json
END
    run -0 unshare --mount --pid --fork --mount-proc --kill-child bash "$T/upgrade" 3>&-
    lot() { jq -c '[.clusters[] | [.name, .on_huge_pages]], .pools[0].available' "$1" | paste -s -d ' '; }
    is "$(lot before.json)" '[["14/main",true]] 0'
    is "$(lot after.json)" '[["14/main",null],["15/main",true]] 0'
}
