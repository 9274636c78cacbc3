#!/usr/bin/env bats
# The server's code on huge pages. preload.bats has it on every major.
# shellcheck disable=SC2016,SC2154 # inner shells expand their own; run sets $stderr
load helpers

setup() {
    # On disk, since the kernel treats code on tmpfs differently.
    SANDBOXES=/tmp pools_setup
    echo madvise >"$THP"
}

teardown() { pools_teardown; }

# start [WRAPPER...]
start() {
    : | install -o "$OWNER" /dev/stdin "$T/home/main.log"
    "$@" "$T/hugekeep" exec --huge-text setpriv --reuid "$OWNER" \
        "$DEBIAN_BIN/postgres" -D "$T/home/main" -c huge_pages=off &>>"$T/home/main.log" 3>&- &
    eventually sql main 'select 1'
}

text_is() { field_is status "$T/home/main" "text_huge_bytes / .text_bytes" "$1"; }

# A small program named postgres, from these compiler flags.
build() {
    cc -D_GNU_SOURCE -I"$BATS_TEST_DIRNAME/../../daemon" -o "$T/postgres" "$BATS_TEST_DIRNAME/../tools/map_pages.c" "$@"
}

# The name and the huge kilobytes of the mapping that holds its code.
SHOW_CODE='awk "/^[0-9a-f]+-/ { if (found) exit; found = / r-xp /; name = \$6 }
    found && /Huge|PmdMapped/ { huge += \$2 } END { print name, huge }" /proc/$PPID/smaps'
ALIGNED=-Wl,-z,separate-code,-z,max-page-size=2097152

# bats test_tags=slow
@test "text: all of it is covered wherever ASLR puts it, in backends too, and is never writable" {
    make_cluster main
    local round places=()
    for round in {1..10}; do
        start "$TOOLS/deny" writable-code
        text_is 1
        places+=("$(head -c 12 "/proc/$(postmaster main)/maps")")
        ((round > 1)) || (($(sql main "select substring(pg_read_file('/proc/self/smaps_rollup', 0, 4096) from 'AnonHugePages: *(\d+)')") >= 6144))
        run -1 grep hugekeep: "$T/home/main.log"
        kill -INT "$(postmaster main)"
        wait $!
    done
    [[ ${places[0]} != "${places[1]}" ]]
}

@test "text: is off by default" {
    make_cluster main "" 'huge_pages = off'
    as "$OWNER" "$T/hugekeep" exec "$DEBIAN_BIN/pg_ctl" -sw -D "$T/home/main" -l "$T/home/main.log" start 3>&-
    grep "r-xp.*/postgres$" "/proc/$(postmaster main)/maps"
}

@test "text: a failure at any step leaves a working server and one line" {
    make_cluster main
    local step
    for step in 'thp:did not give' 'making-code:may not be made executable' 'mremap:Operation not permitted'; do
        start "$TOOLS/deny" "${step%:*}"
        is "$(grep -c hugekeep: "$T/home/main.log")" 1
        grep "hugekeep: PostgreSQL's code stays on small pages: .*${step#*:}" "$T/home/main.log"
        grep "r-xp.*/postgres$" "/proc/$(postmaster main)/maps"
        is "$(sql main 'select count(*) > 0 from pg_proc')" t
        kill -INT "$(postmaster main)"
        wait $!
    done
}

# with_overcommit MODE COMMAND...: the command reads that mode. tests/boot/confined.bats sets a real one.
with_overcommit() {
    echo "$1" >"$T/mode"
    unshare --mount sh -c 'mount --bind "$0" /proc/sys/vm/overcommit_memory && exec "$@"' "$T/mode" "${@:2}"
}

@test "text: no copy is made where each fork may be charged for it" {
    local command=("$T/hugekeep" exec --huge-text "$DEBIAN_BIN/postgres" --describe-config)
    run -0 --separate-stderr with_overcommit 1 "${command[@]}"
    is_empty stderr
    run -0 --separate-stderr with_overcommit 2 "${command[@]}"
    contains "$stderr" 'stays on small pages: vm.overcommit_memory is 2, and each backend would be charged'
    # As under ProcSubset=pid.
    run -0 --separate-stderr unshare --mount sh -c 'mount -t proc -o subset=pid proc /proc && exec "$@"' sh "${command[@]}"
    contains "$stderr" 'stays on small pages: vm.overcommit_memory is hidden'
}

@test "text: a move that fails after the kernel has cleared the place is undone" {
    make_cluster main
    cc -shared -fPIC -Wl,-z,now -o "$T/failing.so" -x c - <<'END'
#include <errno.h>
#include <sys/mman.h>
void *mremap(void *from, size_t old_bytes, size_t bytes, int flags, void *to)
{
    if (flags & 2) /* MREMAP_FIXED */
        munmap(to, bytes);
    errno = ENOMEM;
    return MAP_FAILED;
}
END
    start env "LD_PRELOAD=$T/failing.so"
    grep 'stays on small pages: Cannot allocate memory' "$T/home/main.log"
    is "$(sql main 'select count(*) > 0 from pg_proc')" t
}

@test "text: runs that end at once are left alone" {
    run -0 --separate-stderr hugekeep exec --huge-text "$TOOLS/deny" thp "$DEBIAN_BIN/postgres" -V
    is_empty stderr
}

@test "text: an aligned binary on tmpfs keeps its file, and so its symbols" {
    build "$ALIGNED"
    mkdir "$T/tmpfs"
    run -0 unshare --mount sh -c 'mount -t tmpfs -o huge=always tmpfs tmpfs && cp postgres tmpfs/ &&
        exec ./hugekeep exec --huge-text "$1" making-code tmpfs/postgres small 1 "$2"' sh "$TOOLS/deny" "$SHOW_CODE"
    is "$output" $'0 touched\n'"$T/tmpfs/postgres 2048"
}

@test "text: an aligned binary on disk is covered one way or the other, PIE or not" {
    local kind
    for kind in -pie -no-pie; do
        build "$ALIGNED" -fPIE "$kind"
        sync "$T/postgres"
        run -0 hugekeep exec --huge-text "$T/postgres" small 1 "$SHOW_CODE"
        is "${#lines[@]} ${lines[1]#* }" '2 2048'
    done
}

@test "text: code that shares its huge page with writable data stays, and the line says so" {
    build -no-pie -Wl,-z,max-page-size=4096
    run -0 --separate-stderr hugekeep exec --huge-text "$T/postgres" small 1 "$SHOW_CODE"
    is "${lines[1]}" "$T/postgres 0"
    contains "$stderr" 'shares a huge page with writable data; link it with -z max-page-size=2097152'
}
