# What the tests of the inits share. Each file's tests are the steps of one guest's life, in order.

bats_require_minimum_version 1.5.0
load "${BASH_SOURCE[0]%/*}/harness/guest"

# Builds the Debian package if need be, and puts it and the tree that it was built in into the guest.
add_package() {
    local package
    package=$(make -s -C "$TOP" BUILD="$BUILD" deb | tail -n 1)
    guest_add "$package" /root/hugekeep.deb
    guest_add "$BUILD/packages/hugekeep-$(dpkg-deb --field "$package" Version)" /root/clone
}

add_postgresql_17() {
    local new=/opt/hugekeep-test/postgresql-17
    [[ -d $new ]] || skip "needs PostgreSQL 17 in /opt/hugekeep-test"
    guest_add "$new"
    rm -rf "$GUEST/files$new"/{include,conda-meta,share/{doc,man,terminfo}}
    install -d "$GUEST/files/usr/lib/postgresql"
    ln -s "$new" "$GUEST/files/usr/lib/postgresql/17"
}

# The cluster cannot start without huge pages, and someone once reserved too few by hand.
add_demanding_cluster() {
    install -D -m 644 <(echo 'huge_pages = on') "$GUEST/files/etc/postgresql/15/main/conf.d/huge.conf"
    install -D -m 644 <(echo 'vm.nr_hugepages = 10') "$GUEST/files/etc/sysctl.d/50-stale.conf"
}

teardown_file() {
    guest_stop
}

# The rest runs in the guest.
# shellcheck disable=SC2034 # guest reads it
GUEST_FUNCTIONS='same eventually sql pool postmaster mapped_pages on_huge_pages configure daemon_pid'

same() {
    [[ $1 == "$2" ]] || { echo "got '$1', not '$2'" >&2; return 1; }
}

eventually() {
    local deadline=$((SECONDS + 300))
    until "$@" &>/dev/null; do
        ((SECONDS < deadline)) || { "$@"; return; }
        sleep 0.5
    done
}

sql() {
    setpriv --reuid postgres --regid postgres --clear-groups /usr/lib/postgresql/15/bin/psql -XAtc "$1"
}

pool() {
    cat "/sys/kernel/mm/hugepages/hugepages-2048kB/${1:-nr}_hugepages"
}

postmaster() {
    head -n 1 "/var/lib/postgresql/15/${1:-main}/postmaster.pid"
}

daemon_pid() {
    cat /run/hugekeep/hugekeep.pid
}

# From the kernel, not from hugekeep.
mapped_pages() {
    local range
    range=$(grep -m 1 anon_hugepage "/proc/$(postmaster "$@")/maps" | cut -d ' ' -f 1) || range=0-0
    echo $(((0x${range#*-} - 0x${range%-*}) >> 21))
}

# The cluster answers, and the pool is exactly what it has mapped.
on_huge_pages() {
    eventually sql 'select 1'
    (($(mapped_pages main) > 0))
    same "$(pool) $(pool surplus)" "$(mapped_pages main) 0"
}

configure() {
    printf '%s\n' "$@" >/etc/postgresql/15/main/conf.d/huge.conf
}

cluster_has_failed() {
    eventually grep -q 'could not map anonymous shared memory' /var/log/postgresql/postgresql-15-main.log
    same "$(pool)" 10
    same "$(sql 'select 1' 2>/dev/null)" ''
}

install_under_a_running_cluster() {
    local before
    configure 'huge_pages = try'
    pg_ctlcluster 15 main start
    before=$(postmaster)
    dpkg -i /root/hugekeep.deb
    same "$(postmaster)" "$before"
    same "$(pgrep -c -u hugekeep -P "$(daemon_pid)")" 1
    configure 'huge_pages = on'
}

# After a crash the postmaster maps its segment anew, so this fails if its pages have gone.
survives_a_backend_crash() {
    local before log=/var/log/postgresql/postgresql-15-main.log
    before=$(postmaster)
    truncate --no-create --size 0 "$log"
    kill -KILL "$(sql "select pid from pg_stat_activity where backend_type = 'walwriter'")"
    eventually grep -q 'ready to accept connections' "$log"
    grep -q reinitializing "$log"
    on_huge_pages
    same "$(postmaster)" "$before"
}

upgrade_replaces_the_daemon() {
    local before
    before=$(daemon_pid)
    dpkg -i /root/hugekeep.deb
    [[ $(daemon_pid) != "$before" ]]
    same "$(readlink "/proc/$(daemon_pid)/exe")" /usr/bin/hugekeep
}

nothing_is_left() {
    same "$(pgrep -x -r D,R,S,T hugekeep)" ''
    same "$(find /etc /run /usr/{bin,local,share/doc,lib/systemd} /var/lib -name '*hugekeep*' \
        -not -path '/run/systemd/*' -not -path '/run/openrc/*')" ''
}

# What a purge had to leave to a running cluster would count as someone else's pool.
empty_the_pool() {
    pg_ctlcluster 15 main stop || [[ $? == 2 ]] # 2: not running
    sysctl vm.nr_hugepages=0
}

# The guest has no network and no compiler; the tree comes built.
make_in_clone() {
    make -C /root/clone NEED=true "$@"
}
