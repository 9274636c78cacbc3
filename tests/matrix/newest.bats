#!/usr/bin/env bats
# Debian's newest suite, with its own systemd and kernel: first as it comes, and then with SELinux enforcing.

load ../boot/inits

setup_file() {
    add_package
    install -D -m 644 <(echo 'huge_pages = on') "$GUEST/files/etc/postgresql/18/main/conf.d/huge.conf"
    GUEST_MEMORY=1536M guest_start newest
}

# The rest runs in the guest.
GUEST_FUNCTIONS+=' is_served ask_daemon finding'

sql() { runuser -u postgres -- /usr/lib/postgresql/18/bin/psql -XAtc "$1"; }
postmaster() { head -n 1 /var/lib/postgresql/18/main/postmaster.pid; }
configure() { printf '%s\n' 'huge_pages = on' "$@" >/etc/postgresql/18/main/conf.d/huge.conf; }
ask_daemon() { varlinkctl call /run/hugekeep/hugekeep.sock "io.hugekeep.$1" "$2"; }
finding() { { hugekeep check --json || true; } | jq -r ".findings[] | select(.id == \"$1\").$2"; }

is_served() {
    on_huge_pages
    same "$(sql 'show huge_pages_status')" on
    same "$(hugekeep status --json | jq -c '[.daemon, .clusters[0].sizing]')" '[true,"exact"]'
    eventually hugekeep check
}

install_and_start() {
    (($(systemctl --version | grep -om1 '[0-9]\+' | head -n 1) >= 259))
    dpkg -i /root/hugekeep.deb
    systemctl restart postgresql@18-main
    is_served
    same "$(systemd-analyze verify --man=no hugekeep.{service,socket} hugekeep-metrics.service 2>&1)" ''
}

@test "newest: the package installs, and the cluster starts on huge pages" {
    guest install_and_start
}

varlinkctl_talks() {
    varlinkctl info /run/hugekeep/hugekeep.sock | grep io.hugekeep
    varlinkctl introspect /run/hugekeep/hugekeep.sock io.hugekeep >/tmp/interface
    varlinkctl validate-idl /tmp/interface | grep 'method Reserve'
    same "$(ask_daemon GetPools '{}' | jq '.pools[0].total')" "$(pool)"
    same "$(ask_daemon GetStatus '{}' | jq -r '.clusters[0].backing')" pool
    same "$(ask_daemon Reserve '{"cluster": "18/main"}' | jq .fits)" true
    { ask_daemon Ask '{"cluster": "none"}' 2>&1 || true; } | grep NoSuchCluster
}

@test "newest: varlinkctl reads the interface, and calls it" {
    guest varlinkctl_talks
}

outgrows_its_memory_limit() {
    grep -q memory_hugetlb_accounting /proc/self/mountinfo
    systemctl set-property --runtime postgresql@18-main MemoryMax=120M
    same "$(finding cgroup-limit severity)" critical
    same "$(hugekeep ask --cluster 18/main --json | jq -r .reason_id)" cgroup-limit

    [[ $(finding cgroup-limit remedy) =~ at\ least\ ([0-9]+) ]]
    local enough=${BASH_REMATCH[1]} prewarm="select pg_prewarm('t')"

    # What it foretells is true. As in a pod, the kill is to end the whole group, or the survivors would thrash.
    systemctl set-property --runtime postgresql@18-main MemoryMax=infinity
    sql "create extension if not exists pg_prewarm;
        create table if not exists t as select repeat('x', 1000) from generate_series(1, 130000)"
    systemctl restart postgresql@18-main
    systemctl set-property --runtime postgresql@18-main MemoryMax=120M
    echo 1 >"/sys/fs/cgroup$(systemctl show --value -p ControlGroup postgresql@18-main)/memory.oom.group"
    if sql "$prewarm"; then false; fi
    # A read into a page that cannot be charged just fails, where a write to it ends in a kill.
    grep -i 'memory cgroup out of memory\|could not read blocks' <(dmesg) /var/log/postgresql/*.log

    systemctl set-property --runtime postgresql@18-main "MemoryMax=$enough"
    systemctl restart postgresql@18-main
    sql "$prewarm"
    is_served
}

@test "newest: check finds a memory limit that huge pages will break, and its remedy works" {
    guest outgrows_its_memory_limit
}

# under_library MEMORY_MAX HUGE_PAGES: prints what the library said, and then whether the server answers.
under_library() {
    local bin=/usr/lib/postgresql/18/bin
    systemd-run --quiet --scope --property "MemoryMax=$1" --uid postgres hugekeep exec -- $bin/pg_ctl -sw \
        -D /etc/postgresql/18/main -l "/tmp/$1-$2.log" -o "-c huge_pages=$2" start || true
    grep ^hugekeep: "/tmp/$1-$2.log" || true
    sql "select 'answers'" || return 0
    runuser -u postgres -- $bin/pg_ctl -s -D /var/lib/postgresql/18/main stop
}

library_knows_the_limit() {
    systemctl stop postgresql@18-main
    [[ $(under_library 120M try) == *memory.max*'memory has '*[0-9]'MB on transparent'*answers ]]
    [[ $(under_library 120M on) == *'lower shared_buffers' ]]
    # With its pages there, the library would wait for the daemon for less time than a probe takes under emulation.
    hugekeep release --cluster 18/main
    same "$(under_library 400M on)" answers
    systemctl start postgresql@18-main
}

@test "newest: the library falls back under a memory limit that is too small, and only then" {
    GUEST_FUNCTIONS+=' under_library' guest library_knows_the_limit
}

is_served_enforcing() {
    same "$(getenforce)" Enforcing
    [[ $(ps -o label= -p "$(postmaster)") == *:postgresql_t:* ]]
    is_served
}

@test "SELinux: after a boot, the confined cluster is on huge pages" {
    # Only what has been written since the image was labelled needs new labels.
    guest rm -f /.autorelabel
    GUEST_CMDLINE='lsm=capability,selinux audit=1 enforcing=0' GUEST_MEMORY=1536M guest_reboot
    guest restorecon -RF /etc /usr/{bin,share/hugekeep,lib/{hugekeep,systemd}} /var/{lib,log} /harness
    GUEST_CMDLINE='lsm=capability,selinux audit=1 enforcing=1' GUEST_MEMORY=1536M guest_reboot
    guest is_served_enforcing
}

grows_and_repairs() {
    configure 'shared_buffers = 200MB'
    systemctl restart postgresql@18-main
    is_served
    echo 10 >/proc/sys/vm/nr_hugepages
    eventually on_huge_pages
}

@test "SELinux: a larger cluster is probed and served, and a lowered pool is repaired" {
    guest grows_and_repairs
}

runs_under_library() {
    printf '%s\n' '[pool]' 'follow = no' >/etc/hugekeep/hugekeep.conf.d/manual.conf
    systemctl reload hugekeep
    mkdir -p /etc/systemd/system/postgresql@.service.d
    : >/etc/systemd/system/postgresql@.service.d/hugekeep.conf
    systemctl daemon-reload
    echo "LD_PRELOAD = '/usr/lib/hugekeep/libhugekeep.so'" >>/etc/postgresql/18/main/environment
    configure 'shared_buffers = 260MB'
    if systemctl restart postgresql@18-main; then false; fi
    grep 'hugekeep: .*Permission denied' /var/log/postgresql/*.log

    semodule -i /usr/share/hugekeep/hugekeep.cil
    systemctl restart hugekeep.socket hugekeep
    systemctl restart postgresql@18-main
    grep libhugekeep "/proc/$(postmaster)/maps"
    is_served
}

@test "SELinux: a server under the library asks for its own pages, once the policy module is loaded" {
    guest runs_under_library
}
