#!/usr/bin/env bats
# The Debian package under systemd.

load inits

GUEST_FUNCTIONS+=' grep_writes restart_with'

setup_file() {
    add_package
    add_demanding_cluster
    guest_start systemd
}

@test "systemd: without hugekeep the cluster fails at boot" {
    guest cluster_has_failed
}

@test "systemd: installing starts the daemon and leaves PostgreSQL running" {
    guest install_under_a_running_cluster
    guest systemctl is-active hugekeep.service hugekeep.socket
    # shellcheck disable=SC2016 # the backquotes are the message's
    local restart='restart it with `systemctl restart postgresql@15-main`'
    guest configure 'huge_pages = try'
    run -0 guest hugekeep status
    [[ $output == *'15/main: is not using huge pages yet'*"$restart; that start gets its pages."* ]]
    guest configure 'huge_pages = on'
    run -0 guest hugekeep status
    [[ $output == *'15/main: is not using huge pages yet'*"hugekeep apply"*"if that succeeds, $restart"* ]]
}

@test "systemd: the cluster boots on huge pages, despite a stale vm.nr_hugepages" {
    guest_reboot
    guest on_huge_pages
    guest hugekeep status --json | jq -en 'input | .pools[0].available == 0 and
        (.clusters[0] | .name == "15/main" and .on_huge_pages and .next_start_fits)'
}

started_at() {
    systemctl show --value -p "$2TimestampMonotonic" "$1"
}

@test "systemd: the pool is ready after sysctl and before every ordinary service" {
    (($(guest started_at systemd-sysctl ActiveEnter) <= $(guest started_at hugekeep InactiveExit)))
    (($(guest started_at hugekeep ActiveEnter) <= $(guest started_at basic.target ActiveEnter)))
    run -1 guest journalctl -qb --grep 'ordering cycle'
}

@test "systemd: inside the sandbox the probe works and every setting is written" {
    guest hugekeep status --json | jq -en --argjson gid "$(guest id -g postgres)" \
        'input | .clusters[0].sizing == "exact" and .thp == "madvise" and .shm_group == $gid'
    guest test -s /var/lib/hugekeep/state.json
    guest grep -xP 'CapEff:\t0+e0' "/proc/$(guest daemon_pid)/status"
}

@test "systemd: the status line and the journal's fields have the numbers" {
    local pages
    pages=$(guest pool)
    [[ $(guest systemctl show --value -p StatusText hugekeep) == "$pages pages of 2MB"* ]]
    guest journalctl -qb -u hugekeep -o json | jq -es --arg pages "$pages" 'any(.HUGEKEEP_PAGES == $pages)'
}

@test "systemd: the units verify silently, with an exposure of 2.5 or less" {
    run -0 guest systemd-analyze verify --man=no hugekeep.service hugekeep.socket postgresql@15-main.service
    [ "$output" = '' ]
    run -0 guest systemd-analyze security --threshold=25 hugekeep.service
    echo "# ${lines[-1]}" >&3
}

restart_with() {
    configure 'huge_pages = on' "shared_buffers = $1"
    systemctl restart postgresql@15-main
    on_huge_pages
    pool
}

@test "systemd: a restart grows the pool for a larger shared_buffers, and shrinks it for a smaller" {
    local before
    before=$(guest pool)
    (($(guest restart_with 256MB) >= before + 64))
    (($(guest restart_with 64MB) <= before - 32))
}

# journal_has_write VALUE FILE USER OCCASION: patterns.
journal_has_write() { eventually grep_writes "wrote $1 to /\\S*/$2 for $3 \\($4"; }
grep_writes() { journalctl -qb -t hugekeep -o cat --output-fields=HUGEKEEP_WRITES | grep -E "$1"; }

apply_a_reserve() {
    printf '%s\n' '[reserve audited]' "size = $1" >/etc/hugekeep/hugekeep.conf.d/audited.conf
    hugekeep apply >/dev/null
    rm /etc/hugekeep/hugekeep.conf.d/audited.conf
    pool
}

@test "systemd: the journal has what the apply command and a unit's request wrote, and for whom" {
    local grown shrunk
    grown=$(guest apply_a_reserve 20MB)
    shrunk=$(guest apply_a_reserve 0)
    ((grown == shrunk + 10))
    guest journal_has_write "$grown" nr_hugepages root apply
    guest journal_has_write "$shrunk" nr_hugepages root apply
    guest journal_has_write "$shrunk" nr_hugepages '(root|postgres)' reserve
}

refuse_a_start() {
    configure 'huge_pages = on' 'shared_buffers = 4GB'
    ! systemctl restart postgresql@15-main || return
    systemctl status postgresql@15-main || true
    restart_with 64MB >/dev/null
}

@test "systemd: the reason for a start that was refused is in systemctl status" {
    run -0 guest refuse_a_start
    [[ $output == *'Too few huge pages: needs 2'*' pages of 2MB'*'max_memory allows'*'Lower shared_buffers'* ]]
}

add_a_cluster() {
    pg_createcluster 15 second --start -o huge_pages=on -o shared_buffers=32MB -- --no-sync
    (($(mapped_pages second) > 16))
    same "$(pool)" $(($(mapped_pages main) + $(mapped_pages second)))
    pg_dropcluster --stop 15 second
    systemctl reload hugekeep
    # shellcheck disable=SC2016 # expanded at each try
    eventually eval 'same "$(pool)" "$(mapped_pages)"'
}

@test "systemd: a new cluster gets its own pages, and a reload takes back a dropped one's" {
    guest add_a_cluster
}

# As the PGDG packages have it: postgresql-NN.service, with User= and PGDATA, in a place of its own.
start_a_pgdg_unit() {
    local data=/home/postgres/data bin=/usr/lib/postgresql/15/bin
    mkdir -p "${data%/*}"
    cp -a /var/lib/postgresql/15/main "$data"
    rm "$data"/postmaster.{pid,opts}
    printf '%s\n' 'port = 5440' 'huge_pages = on' 'shared_buffers = 16MB' >"$data/postgresql.conf"
    echo 'local all all peer' >"$data/pg_hba.conf"
    printf '%s\n' '[Service]' Type=notify User=postgres "Environment=PGDATA=$data" KillSignal=SIGINT \
        "ExecStart=$bin/postgres" >/run/systemd/system/postgresql-15.service
    systemctl start postgresql-15
    grep -q anon_hugepage "/proc/$(head -n 1 "$data/postmaster.pid")/maps"
    systemctl stop postgresql-15
    hugekeep release --cluster "$data"
    rm -r "$data"
}

@test "systemd: a postgresql-NN unit asks for its PGDATA" {
    guest start_a_pgdg_unit
}

kill_the_daemon() {
    local before
    before=$(daemon_pid)
    kill -KILL "$before"
    # shellcheck disable=SC2016 # expanded at each try
    eventually eval '[[ $(daemon_pid) != "$before" ]] && systemctl is-active hugekeep'
}

@test "systemd: the cluster recovers from a crash after hugekeep was restarted, killed and upgraded" {
    guest systemctl restart hugekeep
    guest on_huge_pages
    guest kill_the_daemon
    guest on_huge_pages
    guest upgrade_replaces_the_daemon
    guest survives_a_backend_crash
}

@test "systemd: a reboot with a broken config brings the cluster up, and says so" {
    guest rm /etc/sysctl.d/50-stale.conf
    guest sh -c 'echo "max_memroy = 50%" >/etc/hugekeep/hugekeep.conf.d/typo.conf'
    guest_reboot
    guest on_huge_pages
    [[ $(guest systemctl show --value -p StatusText hugekeep) == 'Broken config'* ]]
    guest journalctl -qb -u hugekeep -p err --grep 'typo.conf:1'
}

@test "systemd: the cluster recovers from a crash after hugekeep was purged" {
    guest rm -f /etc/hugekeep/hugekeep.conf.d/typo.conf
    guest dpkg --purge hugekeep
    guest nothing_is_left
    guest survives_a_backend_crash
}

@test "systemd: the journal has what the purge's release wrote" {
    guest journal_has_write 0 hugetlb_shm_group root release
}

@test "systemd: make up enables and starts the service" {
    guest empty_the_pool
    guest make_in_clone up
    guest systemctl start postgresql@15-main
    guest systemctl is-active hugekeep
    guest systemctl is-enabled hugekeep
    guest on_huge_pages
}

@test "systemd: make down leaves nothing" {
    guest systemctl stop postgresql@15-main
    guest make_in_clone down
    guest nothing_is_left
    [ "$(guest pool)" = 0 ]
}

boots_on_small_pages() {
    eventually sql 'select 1'
    same "$(mapped_pages) $(pool)" '0 0'
    systemctl is-active multi-user.target postgresql@15-main
}

@test "systemd: with hugekeep masked, the machine boots and the cluster starts" {
    guest dpkg -i /root/hugekeep.deb
    guest configure 'huge_pages = try'
    guest rm -f /etc/sysctl.d/50-stale.conf
    guest systemctl mask hugekeep
    guest_reboot
    guest systemctl unmask --no-reload hugekeep
    guest boots_on_small_pages
}

@test "systemd: hugekeep=off turns it all off" {
    GUEST_CMDLINE=hugekeep=off guest_reboot
    guest hugekeep apply
    guest boots_on_small_pages
    run -3 guest systemctl is-active hugekeep.service hugekeep.socket
}

@test "systemd: with a 32GB config in 1GB, the machine boots and the cluster starts" {
    guest sh -c 'echo "shared_buffers = 32GB" >/etc/hugekeep/hugekeep.conf.d/large.conf'
    guest_reboot
    guest eventually sql 'select 1'
    [ "$(guest pool)" = "$(guest mapped_pages)" ]
    guest systemctl is-active hugekeep
    guest journalctl -qb -u hugekeep -p warning --grep max_memory
    guest rm /etc/hugekeep/hugekeep.conf.d/large.conf
}

freeze_at_every_start() {
    mkdir /etc/systemd/system/{hugekeep,postgresql@}.service.d
    # shellcheck disable=SC2016 # systemd makes $$ of it
    printf '%s\n' '[Service]' ExecStart= 'ExecStart=sh -c "kill -STOP $$$$; exec hugekeep serve"' \
        >/etc/systemd/system/hugekeep.service.d/frozen.conf
    printf '%s\n' '[Service]' Environment=HUGEKEEP_TIMEOUT=5 >/etc/systemd/system/postgresql@.service.d/wait.conf
}

@test "systemd: with hugekeep frozen, the machine boots, and the cluster waits only for its timeout" {
    guest freeze_at_every_start
    guest_reboot
    guest boots_on_small_pages
    local unit=postgresql@15-main waited_usec
    waited_usec=$(($(guest started_at $unit ActiveEnter) - $(guest started_at $unit InactiveExit)))
    # It did wait, and not for the 60 s that are the default.
    ((waited_usec >= 5000000 && waited_usec < 60000000))
}
