#!/usr/bin/env bats
# Two members under Debian's own Patroni units, with huge_pages = on, through a real reboot.

load ../boot/inits

setup_file() {
    add_package
    GUEST_MEMORY=1536M guest_start patroni
}

# The rest runs in the guest.
GUEST_FUNCTIONS+=' add_member member_is_on_huge_pages'

# add_member NAME NUMBER
add_member() {
    cat >"/etc/patroni/$1.yml" <<END
scope: test
name: $1
restapi: { listen: "127.0.0.1:1800$2", connect_address: "127.0.0.1:1800$2" }
etcd3: { host: "127.0.0.1:2379" }
bootstrap:
  dcs:
    ttl: 120
    retry_timeout: 40
    loop_wait: 5
    postgresql: { parameters: { shared_buffers: 64MB, huge_pages: "on", fsync: "off", max_connections: 200 } }
  initdb: [no-sync, { locale: C }, { auth: trust }]
postgresql:
  listen: 127.0.0.1:1543$2
  connect_address: 127.0.0.1:1543$2
  data_dir: /var/lib/postgresql/15/$1
  bin_dir: /usr/lib/postgresql/15/bin
  pgpass: /var/lib/postgresql/$1.pgpass
  basebackup: [no-sync, { checkpoint: fast }]
  authentication: { superuser: { username: postgres }, replication: { username: replicator } }
END
    systemctl enable --now "patroni@$1"
}

member_is_on_huge_pages() {
    /usr/lib/postgresql/15/bin/pg_isready -q -h 127.0.0.1 -p "1543$2" && (($(mapped_pages "$1") > 32))
}

both_have_the_pool() {
    # shellcheck disable=SC2016 # expanded at each try
    eventually eval 'member_is_on_huge_pages one 1 && member_is_on_huge_pages two 2'
    # shellcheck disable=SC2016
    eventually eval 'same "$(pool) $(pool surplus) $(pool nr_overcommit)" "$(($(mapped_pages one) + $(mapped_pages two))) 0 0"'
    same "$(journalctl -qb --grep 'could not map anonymous shared memory')" ''
}

bootstrap_and_clone() {
    pg_dropcluster --stop 15 main
    install -d -o postgres -g postgres /var/lib/postgresql/15
    dpkg -i /root/hugekeep.deb
    add_member one 1
    eventually member_is_on_huge_pages one 1
    add_member two 2
}

@test "Patroni's units: with no section, the first member bootstraps and the second is cloned, both on huge pages" {
    guest bootstrap_and_clone
    guest both_have_the_pool
}

@test "Patroni's units: both members are on huge pages after a reboot" {
    GUEST_MEMORY=1536M guest_reboot
    guest both_have_the_pool
}
