#!/usr/bin/env bats
# Each task page's commands, taken from the page, on one host in turn. kubernetes.bats runs that page.

load ../boot/inits
load ../boot/pages

setup_file() {
    add_package
    guest_add "$BUILD/tests/tools/hold_kind" /usr/local/bin/qemu
    add_postgresql_17
    GUEST_MEMORY=3G guest_start manual
    # A new cluster is planned with the newest server, and this build of 17 has no huge_page_size.
    guest mv /usr/lib/postgresql/17 /root/
    guest cp /root/hugekeep.deb /tmp/hugekeep_0.2.0_amd64.deb
}

in_guest() { guest bash -o pipefail -c "$1"; }

# page NAME [RUNNER]: after the function before_NAME, which brings the host to where the page begins.
page() {
    GUEST_FUNCTIONS+=' start_over empty_the_pool' guest "before_$1"
    follow_page "${2:-in_guest}" "$TOP/docs/$1.md"
}

# The rest runs in the guest.

start_over() {
    ! pg_lsclusters | grep -q two || pg_dropcluster --stop 15 two
    rm -f /etc/hugekeep/hugekeep.conf.d/*
    : >/var/lib/postgresql/15/main/postgresql.auto.conf
    : >/etc/postgresql/15/main/environment
    systemctl stop postgresql@15-main
    hugekeep apply
    systemctl start postgresql@15-main
}

before_one-host() {
    systemctl stop etcd prometheus-node-exporter
    configure 'shared_buffers = 256MB' 'max_connections = 200'
    systemctl restart postgresql@15-main
    install -d -o postgres -m 700 /srv/sales
    runuser -u postgres -- /usr/lib/postgresql/15/bin/initdb --no-sync --locale=C -D /srv/sales
    cp -a /srv/sales /srv/db
}

before_shared-buffers() { configure && start_over; }
before_several-clusters() { start_over; }
before_monitoring() { start_over; }
before_restore-drill() { start_over; }

# Debian's 15 may be of a later month than this 17, and give a table's columns options that 17 refuses.
before_major-upgrade() {
    sql 'drop schema if exists hugekeep cascade'
    mv /root/17 /usr/lib/postgresql/
}

before_trial-run() {
    rm /etc/sysctl.d/60-hugepages.conf
    configure
    empty_the_pool
    systemctl start postgresql@15-main
}

# Something took a part of the cluster's pages while it was down.
before_incident() {
    start_over
    printf '%s\n' '[pool]' 'max_memory = 200MB' >/etc/hugekeep/hugekeep.conf.d/limit.conf
    systemctl stop postgresql@15-main
    hugekeep apply
    systemd-run --unit guests --uid daemon qemu shared 60 10
    eventually grep -q 'Rsvd: *50' /proc/meminfo
    systemctl start postgresql@15-main
}

# The page leaves it to the reader to end the holder.
in_guest_with_holder() {
    [[ $1 != 'sudo hugekeep apply' ]] || guest systemctl stop guests
    in_guest "$1"
}

before_containers() {
    start_over
    echo 'port = 5439' >>/srv/db/postgresql.conf
    echo +hugetlb >/sys/fs/cgroup/cgroup.subtree_control
    mkdir /sys/fs/cgroup/pod
    echo $((40 << 20)) >/sys/fs/cgroup/pod/hugetlb.2MB.max
}

in_limited_guest() { in_guest "echo \$\$ >/sys/fs/cgroup/pod/cgroup.procs; $1"; }

before_patroni() {
    runuser -u postgres -- /usr/lib/postgresql/15/bin/pg_ctl -D /srv/db stop || true
    rm -rf /srv/db
    start_over
    systemctl start etcd
    cat >/etc/patroni/config.yml <<END
scope: shop
name: one
restapi: { listen: "127.0.0.1:8008", connect_address: "127.0.0.1:8008" }
etcd3: { host: "127.0.0.1:2379" }
bootstrap:
  dcs:
    { ttl: 120, retry_timeout: 40, loop_wait: 3, postgresql: { parameters: { huge_pages: "on", max_connections: 200 } } }
  initdb: [no-sync, { locale: C }, { auth: trust }]
postgresql:
  listen: 127.0.0.1:5440
  connect_address: 127.0.0.1:5440
  data_dir: /var/lib/postgresql/15/shop
  bin_dir: /usr/lib/postgresql/15/bin
  pgpass: /var/lib/postgresql/pgpass
  authentication: { superuser: { username: postgres }, replication: { username: replicator } }
END
}

# The page says to wait for the new size, and its figures are not compared.
in_guest_when_pending() {
    [[ $1 != *' restart '* ]] || guest eventually sh -c 'patronictl -c /etc/patroni/config.yml list | grep "Pending restart"'
    [[ $1 != *' edit-config '* ]] || guest eventually sh -c 'patronictl -c /etc/patroni/config.yml list | grep Leader'
    in_guest "$1"
}

before_migrating() {
    systemctl stop patroni etcd
    rm -rf /var/lib/postgresql/15/shop
    start_over
    apt-get purge -y hugekeep
    echo 'vm.nr_hugepages = 300' >/etc/sysctl.d/60-hugepages.conf
    sysctl -p /etc/sysctl.d/60-hugepages.conf
    dpkg -i /root/hugekeep.deb
}

before_undoing() { :; }

is_as_without_hugekeep() {
    same "$(</sys/kernel/mm/transparent_hugepage/shmem_enabled)" 'always within_size advise [never] deny force'
    configure 'huge_pages = on'
    systemctl restart postgresql@15-main
    on_huge_pages
}

@test "manual: one host" { page one-host; }
@test "manual: changing shared_buffers" { page shared-buffers; }
@test "manual: several clusters" { page several-clusters; }
@test "manual: monitoring" { page monitoring; }
@test "manual: an incident" { page incident in_guest_with_holder; }
@test "manual: containers" { page containers in_limited_guest; }

@test "manual: Patroni" {
    page patroni in_guest_when_pending
    guest eventually sh -c 'hugekeep status --json | jq -e "any(.clusters[]; .mapped_pages == .pages and .pages > 128)"'
}

@test "manual: moving from a hand-set pool" { page migrating; }

@test "manual: undoing it all" {
    page undoing
    guest is_as_without_hugekeep
}

@test "manual: a trial run" { page trial-run; }
@test "manual: a restore drill" { page restore-drill; }
@test "manual: a major upgrade" { page major-upgrade; }
