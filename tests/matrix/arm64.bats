#!/usr/bin/env bats
# arm64 under systemd: on Debian's kernel, whose pages are 4K, and on one with pages of 64K.

load ../boot/inits

setup_file() {
    local out
    out=$("$TOP/tests/cross/build.sh" arm64)
    make -s -C "$TOP" BUILD="$out" DESTDIR="$GUEST/files" CC=false -o "$out/hugekeep" -o "$out/libhugekeep.so" install
    GUEST_MEMORY=3G guest_start arm64
}

# The rest runs in the guest.

install_both() {
    install -d -o postgres -g postgres /{etc,var/lib}/postgresql
    install -d -m 1775 -g postgres /var/log/postgresql
    pg_createcluster 15 main -o huge_pages=on -o external_pid_file=/run/postgresql/15-main.pid -- --no-sync --locale=C
    systemctl enable postgresql hugekeep
    systemd-sysusers
    systemctl start postgresql@15-main
}

# is_served BASE_PAGE_BYTES HUGE_PAGE_BYTES
is_served() {
    same "$(uname -m) $(getconf PAGESIZE)" "aarch64 $1"
    eventually sql 'select 1'
    grep -q anon_hugepage "/proc/$(postmaster)/maps"
    local status pages
    status=$(hugekeep status --json)
    pages=$(sql 'show shared_memory_size_in_huge_pages')
    same "$(jq -c '[.daemon, (.clusters[0] | .sizing, .backing, .page_bytes, .pages, .mapped_pages)]' <<<"$status")" \
        "[true,\"exact\",\"pool\",$2,$pages,$pages]"
    same "$(</proc/sys/vm/nr_hugepages)" "$pages"
    same "$(jq -c '.pools[] | select(.default).holders | map([.pid, .pages])' <<<"$status")" "[[$(postmaster),$pages]]"
}

starts_under_library() {
    systemctl stop postgresql@15-main
    setpriv --reuid postgres --regid postgres --clear-groups hugekeep exec --tune -- \
        /usr/lib/postgresql/15/bin/pg_ctl -w -D /etc/postgresql/15/main -l /tmp/server.log -o '-B 80000' start ||
        cat /tmp/server.log
    sql 'select 1'
    grep -q anon_hugepage "/proc/$(postmaster)/maps"
    setpriv --reuid postgres --regid postgres --clear-groups /usr/lib/postgresql/15/bin/pg_ctl -w \
        -D /var/lib/postgresql/15/main stop
}

@test "arm64, 4K: a cluster is sized, starts on pages of 2MB, and checks OK" {
    guest install_both
    guest is_served 4096 2097152
    guest hugekeep check
}

@test "arm64, 4K: a larger server under the library gets its pages" {
    guest starts_under_library
}

@test "arm64, 64K: after a boot the cluster is on one page of 512MB" {
    ln -sf "$("$BATS_TEST_DIRNAME/kernel-64k.sh")" "$GUEST/kernel"
    GUEST_MEMORY=3G guest_reboot
    guest is_served 65536 536870912
}

follows_the_remedy() {
    { hugekeep check || true; } | grep 'Remedy: Set .huge_page_size = 2MB'
    echo 'huge_page_size = 2MB' >>/etc/postgresql/15/main/postgresql.conf
    systemctl stop postgresql@15-main
    hugekeep apply
    systemctl start postgresql@15-main
    same "$(hugekeep status --json | jq -c '.clusters[0] | [.backing, .mapped_page_bytes]')" '["pool",2097152]'
    hugekeep check
}

@test "arm64, 64K: check names the waste of so large a page, and is OK after its remedy" {
    guest follows_the_remedy
}

@test "arm64, 64K: a larger server under the library gets its pages" {
    guest starts_under_library
}
