#!/usr/bin/env bats
# The list of the library's system calls, against the library. tests/boot/confined.bats has it against the filters.
# shellcheck disable=SC2016 # the backquotes are the manual's
load helpers

TOP=$BATS_TEST_DIRNAME/../..
LIST=$TOP/tests/data/library-calls.txt

setup() { pools_setup; }
teardown() { pools_teardown; }

words() { tr -s ' ,.' '\n' | grep . | sort -u; }
listed_functions() { sed 's/#.*//; s/:.*//' "$LIST" | words; }
listed_calls() { sed 's/#.*//; s/.*://' "$LIST" | words; }

# Without what the C library's headers add to a name.
imported_functions() { nm -Duj libhugekeep.so | sed -E 's/@.*//; s/^_+//; s/_(chk|2)$//; s/64$//' | sort -u; }

# Its own, and those of base/ that the linker took anything from.
library_sources() {
    local source
    printf '%s\n' "$TOP"/daemon/preload/*.[ch] "$TOP"/daemon/base/*.h
    for source in "$TOP"/daemon/base/*.c; do
        if nm -gj --defined-only "$BUILD/pic/daemon/base/$(basename "$source" .c).o" | grep -qxFf <(nm -j libhugekeep.so); then
            echo "$source"
        fi
    done
}

@test "calls: the library has no way to a system call that is not on the list" {
    local numbers
    contains "$(imported_functions | xargs)" ' madvise '
    prints_nothing comm -23 <(imported_functions) <(listed_functions)

    numbers=$(library_sources | xargs -d '\n' grep -hoP '\bsyscall\(\K[^,)]*' | sort -u)
    is "$numbers" "$(listed_functions | grep ^SYS_)"
    objdump -d libhugekeep.so >code
    run -1 grep -P '\t(syscall|svc)\b' code
}

@test "calls: the manual has the same list" {
    is "$(sed -n '/^# SYSTEM CALLS/,/^# [^S]/p' "$TOP/docs/libhugekeep.7.scd" | sed -n '/^```/,/^```/p' | tr -d '`' | words)" \
        "$(listed_calls)"
}

# traced VARIABLE PROGRAM [ARGUMENT...]: adds the calls of the program and its children to $T/trace.
traced() { strace -fqq -e signal=none -A -o "$T/trace" -E "$1" "${@:2}" >"$T/output"; }

# calls_with VARIABLE: of a start on the pool, one on System V, a fallback, and a backend's life.
calls_with() {
    : >"$T/trace"
    traced "$1" mapping/postgres mmap 2
    traced "$1" mapping/postgres shmget 2
    traced "$1" mapping/postgres try 20
    traced "$1" forking/postgres
    traced "$1" "$DEBIAN_BIN/postgres" --describe-config
    grep -oP '^\d+ +\K\w+(?=\()' "$T/trace" | sort -u
}

@test "calls: what the library adds to a trace is on the list" {
    local added
    install -D "$TOOLS/map_pages" mapping/postgres
    install -D "$TOOLS/fork_child" forking/postgres
    echo madvise >"$THP"
    set_pool 18
    printf '[pool]\nmax_memory = 36MB\n' | configure
    calls_with LD_PRELOAD= >plain
    start_daemon
    HUGEKEEP_TUNE=1 HUGEKEEP_TOUCH=always calls_with "LD_PRELOAD=$T/libhugekeep.so" >tuned
    added=$(comm -13 plain tuned)
    prints_nothing comm -23 - <(listed_calls) <<<"$added"
    is "$(grep -cxE 'connect|getresuid|mremap|shmdt' <<<"$added")" 4
}

@test "calls: the memory policy is set only where there is no seccomp filter" {
    cp "$TOOLS/map_pages" postgres
    set_pool 2
    export HUGEKEEP_TOUCH=always
    # This filter forbids something else.
    traced "LD_PRELOAD=$T/libhugekeep.so" "$TOOLS/deny" acct ./postgres mmap 2
    is "$(<output)" '2 touched'
    run -1 grep set_mempolicy trace

    # Where the tests themselves run under a filter, only tests/boot/cgroups.bats sees the other half.
    grep -q '^Seccomp:.0' /proc/self/status || return 0
    traced "LD_PRELOAD=$T/libhugekeep.so" ./postgres mmap 2
    grep -q set_mempolicy trace
}
