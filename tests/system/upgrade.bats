#!/usr/bin/env bats
# Major upgrades under huge_pages = on, on a host with room for one cluster unless a test says otherwise.
# bats file_tags=slow

load helpers
load check
load mishaps

OLD=/opt/hugekeep-test/postgresql-15
NEW=/opt/hugekeep-test/postgresql-17
ROOM_FOR_ONE='max_memory = 800M'

setup() {
    [[ -d $OLD && -d $NEW ]] || skip "needs PostgreSQL 15 and 17 in /opt/hugekeep-test"
    pools_setup
}

teardown() { pools_teardown; }

need() { field plan "$1" pages; }

# A function that the new server cannot load. pg_upgrade finds that out once it has run both servers.
SPOILER="create function f(oid) returns void as '$OLD/lib/plpgsql', 'plpgsql_validator' language c"

# serves NAME PAGES: the cluster in $T/home/NAME is in service, and soon the pool has nothing beside it.
serves() {
    is "$(findings | jq -c 'map(select(.severity == "critical"))')" '[]'
    on_huge_pages "$1"
    is "$(sql "$1" 'table kept')" 42
    eventually pool_is "$2"
    eventually overcommit_is 0
    finds
}

# Plain pg_upgrade

# two_clusters NEW_SHARED_BUFFERS POOL_SETTING: old is in service, and new has been made for it.
two_clusters() {
    make_cluster old "$OLD/bin" 'huge_pages = on' 'shared_buffers = 450MB'
    section old 'priority = 1' '[pool]' "$2" | configure
    start_daemon
    pg old start
    sql old 'create table kept as select 42'
    make_cluster new "$NEW/bin" 'huge_pages = on' "shared_buffers = $1"
    section new >>"$T/hugekeep.conf"
    kill -USR1 "$DAEMON"
    eventually field_is status new sizing exact
}

upgrade() {
    (cd "$T/home" &&
        as "$OWNER" "$NEW/bin/pg_upgrade" -N -U postgres -b "$OLD/bin" -B "$NEW/bin" -d old -D new "$@" 3>&-)
}

give_up() {
    rm -r "$T/home/new"
    section old '[pool]' "$ROOM_FOR_ONE" 'return_after = 0s' | configure
    kill -USR1 "$DAEMON"
    eventually has_no_cluster status new
}

upgrades_in_turn() {
    two_clusters 450MB "$ROOM_FOR_ONE"
    (($(need new) > $(pool)))
    pg old stop
    upgrade "$@"
    eventually finds
    pg new start
    serves new "$(need new)"
    field_is status old reason_id not-started-at-boot
}

@test "pg_upgrade with a copy" { upgrades_in_turn; }

@test "pg_upgrade --link, after which nothing advises restoring the old directory" {
    upgrades_in_turn --link
    field_is status old sizing_problem_id upgraded
    lacks "$(hugekeep status && hugekeep apply && check)" restore
    rm -r "$T/home/old"
    lacks "$(hugekeep status && findings)" restore
    section new | configure
    kill -USR1 "$DAEMON"
    eventually finds
}

@test "pg_upgrade fails, and the old cluster comes back although it needs more than the new one" {
    two_clusters 400MB "$ROOM_FOR_ONE"
    sql old "$SPOILER"
    pg old stop
    run -1 upgrade --link
    contains "$output" 'required libraries'
    eventually pool_is "$(need new)"
    contains "$(field status old reason)" 'shares its pages with the new one'
    pg old start
    eventually pool_is "$(need old)"
    crash_backend old

    # The new one would still take no pages from it at a boot.
    stop_daemon
    pg old stop
    pretend_reboot
    start_daemon
    pg old start
    give_up
    serves old "$(need old)"
}

@test "pg_upgrade --link is undone before the new cluster has started" {
    two_clusters 450MB "$ROOM_FOR_ONE"
    pg old stop
    upgrade --link
    eventually pool_is "$(need new)"
    mv "$T/home/old/global/pg_control"{.old,}
    pg old start
    give_up
    serves old "$(need old)"
}

@test "with room for both, pg_upgrade --check runs beside the old server and costs it nothing, and the pool does not stay doubled" {
    two_clusters 450MB 'max_memory = 1GB'
    eventually pool_is $(($(need old) + $(need new)))
    upgrade --check -p 5432
    pg old stop
    upgrade --check
    field_is plan old granted true
    upgrade --link
    pg new start
    serves new "$(need new)"
}

@test "a new directory that nothing names is served after ask --reserve -D" {
    make_cluster old "$OLD/bin" 'huge_pages = on' 'shared_buffers = 450MB'
    make_cluster new "$NEW/bin" 'huge_pages = on' 'shared_buffers = 450MB'
    section old '[pool]' "$ROOM_FOR_ONE" | configure
    mkdir versions
    ln -s "$NEW" versions/17
    private_mounts
    inside mount --bind versions /usr/lib/postgresql
    start_daemon
    run -1 hugekeep ask --reserve -D "$T/home/new"
    contains "$output" 'on demand'
    upgrade --link
    pg new start
    eventually pool_is "$(need "$T/home/new")"
    finds
}

# pg_upgradecluster

# debian_cluster POOL_SETTING. Debian's tools have fixed paths, so they get a private view of the machine.
debian_cluster() {
    mkdir "$T/versions"
    ln -s "$OLD" "$T/versions/15"
    ln -s "$NEW" "$T/versions/17"
    install -d -o postgres -g postgres "$T"/{etc,log,home}
    printf '[pool]\n%s\n' "$1" >"$T/hugekeep.conf"
    private_mounts
    inside mount --bind versions /usr/lib/postgresql
    inside mount --bind etc /etc/postgresql
    inside mount --bind log /var/log/postgresql
    inside mount -t tmpfs tmpfs /run
    inside install -d -o postgres -g postgres /run/postgresql
    inside pg_createcluster -d "$T/home/old" -o ssl=off -o listen_addresses= -o fsync=off -o huge_pages=on \
        -o shared_buffers=450MB -o dynamic_shared_memory_type=posix 15 main -- -N -A trust
    start_daemon
    inside pg_ctlcluster 15 main start 3>&-
    sql() { inside psql -XAtq -h /run/postgresql -U postgres -p 5432 -c "$2"; }
    sql old 'create table kept as select 42'
}

upgrade_cluster() { inside pg_upgradecluster -v 17 -m upgrade "$@" 15 main "$T/home/new" 3>&-; }

@test "pg_upgradecluster --link, and then the old cluster is dropped" {
    debian_cluster "$ROOM_FOR_ONE"
    upgrade_cluster --link
    serves new "$(need 17/main)"
    lacks "$(hugekeep status)" restore
    lacks "$(hugekeep status)" 'before a start'
    inside pg_dropcluster 15 main
    serves new "$(need 17/main)"
}

@test "pg_upgradecluster with a copy" {
    debian_cluster "$ROOM_FOR_ONE"
    upgrade_cluster
    serves new "$(need 17/main)"
}

@test "pg_upgradecluster with room for both does not leave the pool doubled" {
    debian_cluster 'max_memory = 1GB'
    upgrade_cluster
    serves new "$(need 17/main)"
}

@test "pg_upgradecluster fails, and the old cluster comes back" {
    debian_cluster "$ROOM_FOR_ONE"$'\nreturn_after = 1s'
    sql old "$SPOILER"
    run ! upgrade_cluster --link
    contains "$output" 'required libraries'
    # Some of its releases start the old cluster again, and some leave that to the administrator.
    inside pg_ctlcluster 15 main status || inside pg_ctlcluster 15 main start 3>&-
    serves old "$(need 15/main)"
}
