#!/usr/bin/env bats
# HUGEKEEP_TUNE: what a backend is spared, and what it still does. preload.bats has it on every major.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154 # inner shells expand their own; bats sets and scopes the rest
load helpers
load preload

setup() {
    sandbox_setup
    cp "$TOOLS/fork_child" "$T/postgres"
    export HUGEKEEP_TUNE=1 HUGEKEEP_TEXT=0
}

teardown() { sandbox_teardown; }

# library NAME CODE [FLAG...]
library() { cc -shared -fPIC -include stdio.h -include stdlib.h "${@:3}" -o "$T/$1.so" -x c - <<<"$2"; }
with_destructor() { library "$1" "__attribute__((destructor)) static void end(void) { puts(\"$1\"); }"; }

# forks PRELOADED [LOADED...]: what the child and then its parent print, on one line, without the faults.
forks() { LD_PRELOAD=$1 "$T/postgres" "${@:2}" | sed 1d | xargs; }

heap_faults() { hugekeep exec "$T/postgres" | awk 'NR == 1 { print $1 }'; }

# Of ten backends, which count for the postmaster once it has reaped them.
backend_faults() {
    local before after
    sql "$1" 'select 1' >/dev/null
    eventually has_no_backend "$1"
    before=$(cut -d ' ' -f 11 "/proc/$(postmaster "$1")/stat")
    for _ in {1..10}; do sql "$1" 'select 1' >/dev/null; done
    eventually has_no_backend "$1"
    after=$(cut -d ' ' -f 11 "/proc/$(postmaster "$1")/stat")
    echo $((after - before))
}

# shellcheck disable=SC2009 # pgrep cannot look for a title or a state
has_no_backend() { ! ps --ppid "$(postmaster "$1")" -o args= | grep -qE 'local|defunct'; }

@test "tune: a backend takes fewer page faults" {
    make_cluster main "" 'huge_pages = off' 'autovacuum = off'
    local plain
    HUGEKEEP_TUNE=0 pg_preloaded main ''
    plain=$(backend_faults main)
    pg main stop
    pg_preloaded main ''
    (($(backend_faults main) < plain * 9 / 10))
}

@test "tune: TLS still works" {
    make_cluster main "" 'huge_pages = off' 'ssl = on' "listen_addresses = '127.0.0.1'" 'port = 25432'
    as "$OWNER" openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test \
        -keyout "$T/home/main/server.key" -out "$T/home/main/server.crt"
    pg_preloaded main ''
    is "$("$DEBIAN_BIN/psql" -XAt 'host=127.0.0.1 port=25432 user=postgres sslmode=require' \
        -c 'select ssl from pg_stat_ssl where pid = pg_backend_pid()')" t
}

@test "tune: a child keeps its status, output and handlers, and skips the destructors that its parent runs" {
    with_destructor linked
    is "$(forks "$T/libhugekeep.so:$T/linked.so")" 'handler status 7 handler linked'
    is "$(HUGEKEEP_TUNE=0 forks "$T/libhugekeep.so:$T/linked.so")" 'handler linked status 7 handler linked'
    is "$(forks "$T/linked.so:$T/libhugekeep.so")" 'handler linked status 7 handler linked'
}

@test "tune: an extension's handlers run, and one with a destructor gets the usual exit" {
    with_destructor linked
    with_destructor extension
    library plain 'static void end(void) { puts("plain"); } __attribute__((constructor)) static void begin(void) { atexit(end); }'
    is "$(forks "$T/libhugekeep.so:$T/linked.so" "$T/plain.so")" 'plain handler status 7 handler linked'
    is "$(forks "$T/libhugekeep.so:$T/linked.so" "$T/plain.so" "$T/extension.so")" \
        'plain handler linked extension status 7 handler linked'
}

@test "tune: an extension's destructors run once, also those that stand in for the compiler's" {
    local end='__attribute__((destructor)) static void end(void) { puts("array"); }'
    library named 'void finish(void) { puts("named"); }' -Wl,-fini=finish
    library bare "$end"' void _fini(void) { puts("fini"); }' -nostartfiles
    is "$(forks "$T/libhugekeep.so" "$T/named.so")" 'handler named status 7 handler'
    is "$(forks "$T/libhugekeep.so" "$T/bare.so")" 'handler array fini status 7 handler'

    # More libraries than the short exit has room for.
    for copy in {1..40}; do cp named.so "copy$copy.so"; done
    is "$(forks "$T/libhugekeep.so" "$T"/copy*.so)" "$(forks '' "$T"/copy*.so)"
}

@test "tune: a child's first heap is there before it is used, unless malloc has settings of its own" {
    (($(HUGEKEEP_TUNE=0 heap_faults) > 100))
    (($(heap_faults) < 50))
    (($(MALLOC_MMAP_THRESHOLD_=131072 heap_faults) > 100))
    is "$(hugekeep exec "$TOOLS/deny" madvise "$T/postgres" | sed 1d | xargs)" 'handler status 7 handler'
}

@test "tune: acts only in a server, leaves the code to HUGEKEEP_TEXT=0, and takes only 0 or 1" {
    with_destructor linked
    cp "$T/postgres" "$T/other"
    is "$(LD_PRELOAD=$T/libhugekeep.so:$T/linked.so "$T/other" | grep -c linked)" 2

    is "$(HUGEKEEP_TUNE=0 hugekeep exec --tune printenv HUGEKEEP_TUNE)" 1
    HUGEKEEP_TUNE=yes run -0 --separate-stderr hugekeep exec "$T/postgres"
    is "$stderr" 'hugekeep: HUGEKEEP_TUNE: "yes" is not 0 or 1; using 0'

    make_cluster main "" 'huge_pages = off'
    pg_preloaded main ''
    grep "r-xp.*/postgres$" "/proc/$(postmaster main)/maps"
    run -1 grep hugekeep: "$T/home/main.log"
}
