# Shared by the system tests. Each test has a directory $T, a config, a runtime directory and the machine's
# pools to itself. Its clusters belong to a stock account that owns no real ones. tests/run.sh hides the real ones
# as well, through isolate.sh.
# shellcheck disable=SC2034 # the variables are for the tests

bats_require_minimum_version 1.5.0

OWNER=daemon
NEIGHBOUR=bin
POOL=/sys/kernel/mm/hugepages/hugepages-2048kB
THP=/sys/kernel/mm/transparent_hugepage/enabled
THP_SHMEM=/sys/kernel/mm/transparent_hugepage/shmem_enabled
THP_SHMEM_2MB=/sys/kernel/mm/transparent_hugepage/hugepages-2048kB/shmem_enabled
SHM_GROUP=/proc/sys/vm/hugetlb_shm_group
DEBIAN_BIN=$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -n 1)
TOOLS=$BUILD/tests/tools

# For a test that leaves the kernel alone. It may run beside one that has the pools, so what it starts
# through `as` is denied huge pages: initdb, for one, would take any that are free.
sandbox_setup() {
    ((EUID == 0)) || skip "needs root, to act as the clusters' owners"
    T=$(mktemp -d "${SANDBOXES:-/tmp}/test.XXXXXX")
    chmod 755 "$T"
    install -d -o "$OWNER" -g "$OWNER" "$T/home"
    # A copy, since other users may not be able to reach the build.
    cp "$HUGEKEEP" "$T/"
    [[ ! -f $BUILD/libhugekeep.so ]] || copy_library
    cd "$T" || return
    export HUGEKEEP_RUNTIME_DIR=$T/run
    STARTED=()
    WITHOUT_POOLS=("$TOOLS/deny" huge-pages)
    configure </dev/null
}

# The library knows the host's PID namespace by its fixed number, and is wary in any other. The copy gets the
# number of the tests' namespace, so that it behaves there as it does on a host.
copy_library() {
    cp "$BUILD/libhugekeep.so" "$T/"
    [[ -z ${IS_ISOLATED:-} ]] || LC_ALL=C sed -i "s/pid:\[4026531836]/$(readlink /proc/self/ns/pid)/" "$T/libhugekeep.so"
}

sandbox_teardown() {
    [[ -n ${T:-} ]] || return 0
    local pid file
    stop_daemon
    for pid in "${STARTED[@]}"; do
        kill -KILL "$pid" 2>/dev/null && wait "$pid" 2>/dev/null
    done || true
    while read -r file; do
        pid=$(head -n 1 "$file")
        [[ $(readlink "/proc/$pid/cwd") == "$T"/* ]] && kill -QUIT "$pid" && eventually is_gone "$pid"
    done < <(find "$T" -name postmaster.pid) || true
    [[ -n ${BATS_TEST_COMPLETED:-} ]] || tail -n 20 "$T"/*.log "$T"/home/*.log 2>/dev/null || true
    cd /
    rm -rf "$T"
}

# For a test that changes the pools: it starts with empty ones, and everything is put back.
pools_setup() {
    ((EUID == 0)) || skip "needs root, to change the pools"
    [[ -w $POOL/nr_hugepages ]] || skip "needs a writable pool of 2MB pages"
    sandbox_setup
    WITHOUT_POOLS=()
    # Whatever the test starts inherits the lock, so the next test waits until all of that has ended.
    exec {LOCK}>/run/lock/hugekeep-tests.lock
    flock "$LOCK"
    local file
    for file in /sys/kernel/mm/hugepages/*/nr_hugepages; do
        (($(<"$file") == 0)) || skip "this machine's huge pages are in service ($file)"
    done
    UNDO=${POOLS_UNDO:-$T.undo}
    restoring_script >"$UNDO"
    echo 0 >"$SHM_GROUP"
    echo 0 >"$POOL/nr_overcommit_hugepages"
}

# Prints a script that sets the kernel as it is now. isolate.sh runs it for a test that was killed.
restoring_script() {
    local file value
    for file in /sys/kernel/mm/hugepages/*/nr_{,overcommit_}hugepages "$SHM_GROUP" "$THP" "$THP_SHMEM" "$THP_SHMEM_2MB"; do
        [[ -f $file ]] || continue
        read -r value <"$file"
        value=${value#*[}
        # Some kernels refuse any write to the overcommit of 1GB pages, even of the value that it has.
        echo "[[ \$(<$file) == ${value%]*} ]] || echo ${value%]*} >$file"
    done
}

pools_teardown() {
    sandbox_teardown
    [[ -n ${UNDO:-} ]] || return 0
    bash "$UNDO"
    rm "$UNDO"
}

# Has teardown end this process.
end_later() { STARTED+=("$1"); }

# The config is stdin, with $OWNER as the discovery user.
configure() {
    { cat && printf '\n[discovery]\nusers = %s\n' "$OWNER"; } >"$T/hugekeep.conf"
}

hugekeep() {
    "${WITH_CLOCK[@]}" "$T/hugekeep" --config "$T/hugekeep.conf" "$@"
}

as() {
    local user=$1
    shift
    "${WITHOUT_POOLS[@]}" setpriv --reuid "$user" --regid "$(id -g "$user")" --init-groups "$@"
}

# Polls, so that a test waits for an event and never for a time.
eventually() {
    local deadline=$((SECONDS + ${PATIENCE:-60})) pauses=(0.01 0.02 0.04 0.05 0.1) tries=0
    until "$@" &>/dev/null; do
        ((SECONDS < deadline)) || { "$@"; return; }
        sleep "${pauses[tries++]:-0.1}"
    done
}

# is GOT EXPECTED: never for nothing, since that is also what a command prints when it crashes.
is() {
    [[ -n $2 ]] || { echo "got '$1', and the expected value is empty; see prints_nothing" >&2; return 1; }
    [[ $1 == "$2" ]] || { echo "got '$1', expected '$2'" >&2; return 1; }
}

# prints_nothing COMMAND...: and succeeds, in each part of its pipelines.
prints_nothing() {
    local printed
    printed=$(set -o pipefail && "$@") || { echo "'$*' failed with $?" >&2; return 1; }
    [[ -z $printed ]] || { echo "'$*' printed: $printed" >&2; return 1; }
}

# is_empty output|stderr: of the last `run`, whose exit code the test has checked.
is_empty() {
    [[ -z ${!1?} ]] || { echo "the $1 is: ${!1}" >&2; return 1; }
}

# lacks TEXT WORDS: a text that is empty may come of a crash, and does not pass.
lacks() { [[ -n $1 && ${1,,} != *"${2,,}"* ]] || { echo "expected a text without '$2', got: $1" >&2 && return 1; }; }

contains() {
    [[ $1 == *"$2"* ]] || { echo "'$2' is not in: $1" >&2; return 1; }
}

is_gone() { ! grep -qv '^[0-9]* (.*) Z' "/proc/$1/stat" 2>/dev/null; }
chosen_in() { sed 's/.*\[\(.*\)\].*/\1/' "$1"; }
thp() { chosen_in "$THP"; }
thp_shmem() { chosen_in "$THP_SHMEM"; }
pool() { cat /proc/sys/vm/nr_hugepages; }
pool_is() { is "$(pool)" "$1"; }
set_pool() { echo "$1" >/proc/sys/vm/nr_hugepages; }
overcommit() { cat "$POOL/nr_overcommit_hugepages"; }
overcommit_is() { is "$(overcommit)" "$1"; }

# field COMMAND NAME KEY [FLAG...]: one member of a cluster, as `plan` or `status` gives it.
field() {
    hugekeep "$1" --json "${@:4}" 2>/dev/null | jq -r --arg name "$2" ".clusters[] | select(.name == \$name) | .$3"
}

field_is() { is "$(field "$1" "$2" "$3")" "$4"; }

# has_no_cluster COMMAND NAME
has_no_cluster() {
    is "$(hugekeep "$1" --json 2>/dev/null | jq --arg name "$2" 'any(.clusters[]; .name == $name)')" false
}

# Every directory of server programs that is installed.
all_bins() {
    local bin
    for bin in /opt/hugekeep-test/postgresql-*/bin /usr/lib/postgresql/*/bin; do
        [[ ! -x $bin/postgres ]] || echo "$bin"
    done
}

# make_cluster NAME [BIN] [SETTING...]: a stopped cluster in $T/home/NAME. initdb runs once for each BIN.
make_cluster() {
    local data=$T/home/$1 bin=${2:-$DEBIAN_BIN}
    local template=${TEMPLATES:-$BATS_RUN_TMPDIR}/initdb${bin//\//-}
    if [[ ! -d $template ]]; then
        as "$OWNER" "$bin/initdb" -N -A trust -U postgres --locale=C -D "$data" >/dev/null
        # Another file's test may be making the same one, and only a whole one is to be found.
        cp -a "$data" "$template.${T##*.}"
        mv -T "$template.${T##*.}" "$template" 2>/dev/null || [[ -d $template ]]
    else
        cp -a "$template" "$data"
    fi
    echo "$bin" >"$T/$1.bin"
    append_conf "$1" "listen_addresses = ''" "unix_socket_directories = '$data'" "fsync = off" "${@:3}"
}

append_conf() { printf '%s\n' "${@:2}" >>"$T/home/$1/postgresql.conf"; }

# The section that tells hugekeep of a cluster.
section() {
    printf '[cluster %s]\ndata_directory = %s\npostgres = %s/postgres\n' "$1" "$T/home/$1" "$(<"$T/$1.bin")"
    printf '%s\n' "${@:2}"
}

# pg NAME start|stop|restart [PG_CTL_FLAG...]
pg() {
    as "$OWNER" "$(<"$T/$1.bin")/pg_ctl" -s -w -D "$T/home/$1" -l "$T/home/$1.log" "${@:2}" 3>&-
}

sql() { "$DEBIAN_BIN/psql" -XAtq -h "$T/home/$1" -U postgres -c "$2"; }
postmaster() { head -n 1 "$T/home/$1/postmaster.pid"; }
on_huge_pages() { grep -q anon_hugepage "/proc/$(postmaster "$1")/maps"; }

# The postmaster starts over, and maps its segment again.
crash_backend() {
    local before
    before=$(pgrep -P "$(postmaster "$1")" -f checkpointer)
    kill -KILL "$before"
    eventually is_gone "$before"
    eventually sql "$1" 'select 1'
}

start_daemon() {
    "${WITH_CLOCK[@]}" "$T/hugekeep" serve --config "$T/hugekeep.conf" "$@" >>"$T/daemon.log" 2>&1 3>&- &
    DAEMON=$!
    eventually daemon_has_applied
}

# A Reserve waits in line behind the first apply, and one for no cluster changes nothing.
daemon_has_applied() {
    contains "$(call io.hugekeep.Reserve '{"cluster":"no-such-cluster"}')" NoSuchCluster
}

# freeze_next_growth PAGES: stops the holder of the pools' lock once the pool has more pages than that, so that a
# test does not depend on a growth's speed. Its pid goes to $T/frozen.
freeze_next_growth() {
    # shellcheck disable=SC2016 # the inner shell expands them
    bash -c 'until read -r pages <"$1" && ((pages > $2)); do :; done
             while read -r _ _ _ _ pid file _; do [[ $file == *":$3" ]] && kill -STOP "$pid" && echo "$pid"; done </proc/locks' \
        - "$POOL/nr_hugepages" "$1" "$(stat -c %i "$HUGEKEEP_RUNTIME_DIR/lock")" >"$T/frozen" 3>&- &
    end_later $!
}

stop_daemon() {
    [[ -n ${DAEMON:-} ]] || return 0
    if kill -CONT "$DAEMON" 2>/dev/null && kill "$DAEMON"; then wait "$DAEMON" || true; fi
    DAEMON=
}

# From here on, `start_daemon` and `hugekeep` go by a clock that `time_passes` can move.
fake_clock() {
    cp "$TOOLS/fake_clock.so" "$T/clock.so"
    WITH_CLOCK=(env "LD_PRELOAD=$T/clock.so")
    SKIPPED=0
    time_passes 0
}

# time_passes SECONDS: up to 255 in all. The file is written in place, since the daemon has it mapped.
time_passes() {
    SKIPPED=$((SKIPPED + $1))
    ((SKIPPED <= 255)) && printf %b "\\x$(printf %x "$SKIPPED")" 1<>"$T/clock.so.skipped"
}

# What the daemon is not told of, it sees when it looks of its own accord, every 20 seconds.
next_tick() { time_passes 20; }

# call METHOD [PARAMETERS] [USER]: the daemon's reply.
call() {
    printf '{"method":"%s","parameters":%s}\0' "$1" "${2:-{\}}" |
        as "${3:-root}" socat -t 60 - "UNIX-CONNECT:$HUGEKEEP_RUNTIME_DIR/hugekeep.sock" | tr '\0' '\n'
}

# A neighbour that maps PAGES pages of 2MB until its pid, $HOLDER, is killed.
hold_pages() {
    rm -f "$T/held"
    "$TOOLS/hold_pages" "$1" >"$T/held" 3>&- &
    HOLDER=$!
    end_later "$HOLDER"
    eventually test -s "$T/held"
}
