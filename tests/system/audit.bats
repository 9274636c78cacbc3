#!/usr/bin/env bats
# Every write to the kernel is in the log, with who asked. The journal is in tests/boot/systemd.bats.

load helpers
load mishaps

setup() {
    pools_setup
    make_cluster db '' 'shared_buffers = 16MB'
    echo never >"$THP"
}

teardown() { pools_teardown; }

# hugekeep gets a /dev whose log is the test's, and no journal.
own_syslog() {
    private_mounts
    mkdir "$T/dev"
    for name in null urandom; do
        touch "$T/dev/$name"
        inside mount --bind "/dev/$name" "$T/dev/$name"
    done
    inside mount --rbind "$T/dev" /dev
    [[ ! -d /run/systemd/journal ]] || inside mount -t tmpfs tmpfs /run/systemd/journal
    : >"$T/syslog.log"
    socat -u "UNIX-RECV:$T/dev/log,mode=666" "OPEN:$T/syslog.log,append" 3>&- &
    end_later $!
    eventually test -S "$T/dev/log"
}

# logged FILE: "VALUE PATH USER OCCASION" for each write.
logged() {
    grep -aoE 'wrote [^ ]+ to [^ ]+ for [^ ]+ \([A-Za-z]+' "$1" | awk '{ print $2, $4, $6, tolower(substr($7, 2)) }'
}

syslog_is() { is "$(logged "$T/syslog.log")" "$1"; }

# traced COMMAND: the same for the writes that the kernel saw.
traced() {
    strace -f -y -e trace=write -o "$T/calls" "$T/hugekeep" "$1" --config "$T/hugekeep.conf" >/dev/null || return
    sed -En "s,.*write\([0-9]+<((/proc)?/sys/[^>]*)>\, \"([^\\\\\"]*).*,\3 \1 root $1,p" "$T/calls"
}

@test "apply and release send each of their writes to syslog" {
    # Enough for the pool to grow in more than one step.
    section db '[reserve vm]' 'size = 600MB' | configure
    own_syslog
    writes=$(traced apply)
    for file in "$THP" "$SHM_GROUP" nr_hugepages; do contains "$writes" "$file root"; done
    PATIENCE=10 eventually syslog_is "$writes"

    prints_nothing traced apply
    undone=$(traced release)
    contains "$undone" "never $THP"
    PATIENCE=10 eventually syslog_is "$writes"$'\n'"$undone"
}

# logged_once PATTERN
logged_once() { is "$(logged "$T/daemon.log" | grep -cxE "$1")" 1; }

@test "the daemon logs each of its writes, with the user who asked" {
    section db '[pool]' 'follow = no' | configure
    start_daemon
    logged_once "madvise $THP root [a-z]+"
    logged_once "$(id -g "$OWNER") $SHM_GROUP root [a-z]+"
    logged_once "$(pool) /.*/nr_hugepages root [a-z]+"

    append_conf db 'shared_buffers = 64MB'
    as "$OWNER" "$T/hugekeep" ask --reserve --cluster db
    logged_once "$(pool) /.*/nr_hugepages $OWNER reserve"

    append_conf db 'shared_buffers = 32MB'
    contains "$(call io.hugekeep.Apply)" '"changed":true'
    logged_once "$(pool) /.*/nr_hugepages root apply"
}

# The daemon logs to a journal of the test's, whose entries pile up in $T/journal.
start_daemon_with_journal() {
    private_mounts
    inside mount -t tmpfs tmpfs /run
    inside mkdir -p /run/systemd/journal
    : >"$T/journal"
    nsenter --target "$NAMESPACE" --mount socat -u UNIX-RECV:/run/systemd/journal/socket "OPEN:$T/journal,append" 3>&- &
    end_later $!
    eventually inside test -S /run/systemd/journal/socket
    : >"$T/daemon.log"
    JOURNAL_STREAM=$(stat -c %d:%i "$T/daemon.log") start_daemon
}

# event_is PATTERN: since the last call, the journal has got that one line. Leaves its writes in $WRITES.
event_is() {
    eventually grep -aq '^MESSAGE=' "$T/journal"
    eventually overcommit_is 0
    is "$(grep -ac '^MESSAGE=' "$T/journal")" 1
    grep -axE "MESSAGE=$1" "$T/journal" || { cat -v "$T/journal" && return 1; }
    grep -ax HUGEKEEP_CLUSTER=db "$T/journal"
    WRITES=$(logged "$T/journal")
    : >"$T/journal"
}

@test "the journal gets one line for each event, which names the cluster and has the writes in a field" {
    section db '[kernel]' 'thp = keep' | configure
    start_daemon_with_journal
    small=$(pool)
    event_is "db: has $small pages of 2MB for a segment of .* The pool went from 0 to $small pages of 2MB. $SHM_GROUP went from 0 to .*"
    contains "$WRITES" "$(id -g "$OWNER") $SHM_GROUP root start"

    append_conf db "work_mem = 8MB"
    event_is "db: has $small pages of 2MB for a segment of [0-9.]+MB\. \[for root \(noticed change, by the daemon\)\]"
    contains "$WRITES" "$POOL/nr_overcommit_hugepages root changed"$'\n'"0 $POOL/nr_overcommit_hugepages root noticed"

    append_conf db 'shared_buffers = 64MB'
    event_is "db: has [0-9]+ pages of 2MB .* The pool went from $small to [0-9]+ pages of 2MB.*"
    large=$(pool)
    contains "$WRITES" "$large $POOL/nr_hugepages root noticed"

    set_pool 0
    event_is "db: has $large pages of 2MB .* The pool went from 0 to $large pages of 2MB.*"
}

@test "a request by size that is refused is logged with its user, since the process is soon gone" {
    printf '[pool]\nmax_memory = 100MB\n' | configure
    start_daemon
    run -1 hugekeep ask --reserve --size 200MB
    eventually grep -E 'process [0-9]+ of user root .*: needs 100 pages of 2MB' "$T/daemon.log"
}

@test "a cluster's name is escaped in the journal's fields too" {
    mv "$T/home/db" "$T/home/"$'\e[2J'
    as "$OWNER" "$DEBIAN_BIN/pg_ctl" -s -w -D "$T/home/"$'\e[2J' -l "$T/home/db.log" -o "-k $T/home" start 3>&-
    start_daemon_with_journal
    eventually grep -aq "^HUGEKEEP_CLUSTER=$T" "$T/journal"
    is "$(grep -a "^HUGEKEEP_CLUSTER=$T" "$T/journal" | sort -u)" "HUGEKEEP_CLUSTER=$T/home/\\x1b[2J"
}
