#!/usr/bin/env bats
# serve: what root believes of its server, and what the daemon survives.

load helpers

setup() {
    pools_setup
    make_cluster a
    section a | configure
    NEED=$(field plan a pages)
    RUN=$HUGEKEEP_RUNTIME_DIR
}

teardown() { pools_teardown; }

server_pid() { pgrep -P "$DAEMON" -u "$(id -un hugekeep 2>/dev/null || echo nobody)"; }
filters_of() { awk '/^Seccomp_filters/ { print $2 }' "/proc/$1/status"; }
watches_on() { cat "/proc/$DAEMON"/fdinfo/* 2>/dev/null | grep -c "^inotify wd:.* ino:$(printf %x "$(stat -c %i "$1")") "; }
is_unwatched() { is "$(watches_on "$1")" 0; }

# A second daemon that is let in would never return.
serve_briefly() { timeout 10 "$T/hugekeep" serve --config "$T/hugekeep.conf" 3>&-; }

# The daemon's job that has the writers' lock open.
job_at_the_lock() {
    local pid
    for pid in $(pgrep -P "$DAEMON"); do
        [[ -z $(find "/proc/$pid/fd" -lname "$RUN/lock" 2>/dev/null) ]] || { echo "$pid" && return; }
    done
    return 1
}

@test "a server that takes every caller for root gets nothing from the root process" {
    cc -shared -fPIC -D_GNU_SOURCE -o "$T/liar.so" -x c - <<'END'
#include <dlfcn.h>
#include <sys/socket.h>
#include <unistd.h>
int getsockopt(int fd, int level, int name, void *value, socklen_t *bytes)
{
    int r = ((__typeof__(getsockopt) *)dlsym(RTLD_NEXT, "getsockopt"))(fd, level, name, value, bytes);
    if (r == 0 && name == SO_PEERCRED && geteuid() != 0)
        ((struct ucred *)value)->uid = 0;
    return r;
}
END
    LD_PRELOAD=$T/liar.so start_daemon
    grep -q liar.so "/proc/$(server_pid)/maps"
    contains "$(call io.hugekeep.Apply '{}' "$NEIGHBOUR")" PermissionDenied
    contains "$(call io.hugekeep.Reserve '{"size_bytes":1}' "$NEIGHBOUR")" PermissionDenied
    pool_is "$NEED"
    contains "$(call io.hugekeep.Apply)" '"changed":false'
}

@test "the server runs under a seccomp filter, and still answers by itself" {
    section a "[reserve r]" "size = 20MB" | configure
    start_daemon
    (($(filters_of "$(server_pid)") == $(filters_of "$DAEMON") + 1))
    kill -STOP "$DAEMON"
    contains "$(call io.hugekeep.GetPools)" "\"total\":$((NEED + 10))"
    run -0 as "$NEIGHBOUR" "$T/hugekeep" ask --size 20MB --timeout 20
    run -1 as "$NEIGHBOUR" "$T/hugekeep" ask --size 22MB --timeout 20
}

# memory_of PID: all that it can read of its own.
memory_of() {
    local range
    awk '$2 ~ /^rw/ { print $1 }' "/proc/$1/maps" | while read -r range; do
        dd if="/proc/$1/mem" bs=4096 skip=$((0x${range%-*} >> 12)) count=$(((0x${range#*-} - 0x${range%-*}) >> 12)) \
            status=none
    done
}

stack_of() { grep -F '[stack]' "/proc/$1/maps"; }

# bats test_tags=slow
@test "the server has neither root's memory nor its layout, also once the program's file is gone" {
    { section a && echo '# secret-of-the-config'; } | configure
    SECRET=secret-of-the-environment start_daemon
    is "$(memory_of "$DAEMON" | grep -ao 'secret-of-the-[ce]' | sort -u | xargs)" 'secret-of-the-c secret-of-the-e'
    rm "$T/hugekeep"
    for _ in first replacement; do
        server=$(server_pid)
        memory_of "$server" >memory
        [[ -s memory ]]
        is "$(grep -ac secret-of-the memory)" 0
        [[ $(stack_of "$server") != "$(stack_of "$DAEMON")" ]]
        is "$(<"/proc/$server/comm") $(stat -c %U "/proc/$server/mem")" 'hugekeep root'
        kill -KILL "$server"
        eventually daemon_has_applied
    done
}

@test "with the runtime directory deleted, a second daemon and a release are refused, and it comes back" {
    fake_clock
    start_daemon
    kill -STOP "$DAEMON"
    rm -r "$RUN"
    run -3 serve_briefly
    contains "$output" "process $DAEMON"
    run -3 hugekeep release
    kill -CONT "$DAEMON"
    next_tick

    eventually daemon_has_applied
    is "$(<"$RUN/hugekeep.pid")" "$DAEMON"
    eventually test -s "$RUN/account.json"
    pool_is "$NEED"
    run -3 serve_briefly

    kill -STOP "$DAEMON"
    rm -r "$RUN"
    run -3 serve_briefly
}

# activate [COMMAND]: as an init would, with COMMAND run between the making of the socket and the daemon.
activate() {
    mkdir -p "$RUN"
    # shellcheck disable=SC2016 # for perl
    perl -MSocket -e '$^F = 3; socket(S, AF_UNIX, SOCK_STREAM, 0); fileno(S) == 3 or die;
        bind(S, pack_sockaddr_un(shift)) && listen(S, 8) or die; system(shift);
        @ENV{qw(LISTEN_FDS LISTEN_PID)} = (1, $$); exec @ARGV' "$RUN/hugekeep.sock" "${1:-true}" \
        "$T/hugekeep" serve --config "$T/hugekeep.conf" >>"$T/daemon.log" 2>&1 3>&- &
    DAEMON=$!
    eventually daemon_has_applied
}

@test "an activated daemon whose socket is deleted exits, for its init to start it again" {
    activate
    rm -r "$RUN"
    kill -HUP "$DAEMON"
    eventually is_gone "$DAEMON"
    wait "$DAEMON" || code=$?
    is "${code:-0}" 3
    pool_is "$NEED"
}

@test "an activated socket that no path leads to is replaced" {
    activate "rm $RUN/hugekeep.sock"
    grep -q "making another" "$T/daemon.log"
}

# bats test_tags=slow
@test "the watch on a directory that is no longer included goes, and the others stay" {
    mkdir "$T/conf.d"
    append_conf a "include_dir '$T/conf.d'"
    start_daemon
    is "$(watches_on "$T/conf.d")" 1
    sed -i '/^include_dir/d' "$T/home/a/postgresql.conf"
    PATIENCE=15 eventually is_unwatched "$T/conf.d"

    append_conf a "shared_buffers = 300MB"
    PATIENCE=15 eventually pool_is "$(field plan a pages)"
}

@test "ask --reserve outlasts the death of its job, and a restart of the daemon" {
    start_daemon
    # The lock is held, so that each job is still there to be ended.
    # shellcheck disable=SC2016 # for perl
    perl -MFcntl -e 'open(L, "+<", shift) && fcntl(L, F_SETLKW, $l = pack("s x62", F_WRLCK)) or die;
        $| = 1; print "held\n"; sleep' "$RUN/lock" >"$T/held" 3>&- &
    holder=$!
    end_later "$holder"
    eventually test -s "$T/held"

    hugekeep ask --reserve --size 20MB >"$T/ask.log" 2>&1 3>&- &
    asker=$!
    eventually job_at_the_lock
    job=$(job_at_the_lock)
    kill -KILL "$job"
    eventually is_gone "$job"
    eventually job_at_the_lock
    stop_daemon
    kill "$holder"
    start_daemon
    wait "$asker"
    pool_is $((NEED + 10))
}

@test "150 reservations of one user at once are all answered" {
    start_daemon
    for i in {1..150}; do
        call io.hugekeep.Reserve '{"cluster":"a"}' "$OWNER" >"$T/reply.$i" 3>&- &
        callers+=($!)
    done
    wait "${callers[@]}"
    is "$(cat "$T"/reply.* | grep -c '"fits":true')" 150
    pool_is "$NEED"
}
