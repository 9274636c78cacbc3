#!/usr/bin/env bats
# Sizes, against what real servers map. No test here touches the pools.

load helpers

setup() { sandbox_setup; }
teardown() { sandbox_teardown; }

pick() { PICKED=${*:RANDOM % $# + 1:1}; }

# Fills SETTINGS from $RANDOM, for a major version.
random_settings() {
    SETTINGS=(
        "shared_buffers = $((RANDOM % 900 + 16))MB"
        "max_connections = $((RANDOM % 900 + 30))"
        "max_locks_per_transaction = $((RANDOM % 300 + 10))"
        "max_pred_locks_per_transaction = $((RANDOM % 200 + 10))"
        "max_prepared_transactions = $((RANDOM % 3 * (RANDOM % 200)))"
        "max_worker_processes = $((RANDOM % 60 + 1))"
        "max_wal_senders = $((RANDOM % 20))"
        "max_replication_slots = $((RANDOM % 50))"
        "autovacuum_max_workers = $((RANDOM % 12 + 1))"
        "track_activity_query_size = $((RANDOM % 20000 + 100))"
    )
    pick -1 64kB 5MB 100MB && SETTINGS+=("wal_buffers = $PICKED")
    pick on off && SETTINGS+=("track_commit_timestamp = $PICKED")
    pick "''" pg_stat_statements && SETTINGS+=("shared_preload_libraries = $PICKED" "pg_stat_statements.max = $((RANDOM + 100))")
    (($1 < 14)) || SETTINGS+=("min_dynamic_shared_memory = $((RANDOM % 2 * (RANDOM % 200)))MB")
    (($1 < 17)) || SETTINGS+=("subtransaction_buffers = $((RANDOM % 100 * 16))" "notify_buffers = $((RANDOM % 100 * 16 + 16))")
    (($1 < 18)) || { pick sync worker && SETTINGS+=("io_method = $PICKED"); }
}

mapped_bytes() {
    local range
    range=$(awk '$2 == "rw-s" && $6 == "/dev/zero" { print $1; exit }' "/proc/$(postmaster "$1")/maps")
    echo $((0x${range#*-} - 0x${range%-*}))
}

sized() {
    hugekeep plan --json "$@" 2>/dev/null | jq -r '.clusters[0] | "\(.sizing) \(.segment_bytes)"'
}

# check_major VERSION [BIN]
check_major() {
    local bin=${2:-/opt/hugekeep-test/postgresql-$1/bin} round stopped real estimate
    [[ -x $bin/postgres ]] || bin=/usr/lib/postgresql/$1/bin
    [[ -x $bin/postgres ]] || skip "PostgreSQL $1 is not installed"
    make_cluster a "$bin" "huge_pages = off"
    RANDOM=$((${SEED:-7} * 100 + $1))

    for ((round = 0; round < ${ROUNDS:-3}; round++)); do
        random_settings "$1"
        echo "${SETTINGS[*]}"
        append_conf a "${SETTINGS[@]}"
        stopped=$(sized -D "$T/home/a" --postgres "$bin/postgres")
        pg a start
        real=$(mapped_bytes a)
        is "$stopped" "exact $real"
        is "$(sized -D "$T/home/a")" "exact $real"
        pg a stop -m fast

        SETTINGS=("${SETTINGS[@]// = /=}")
        SETTINGS=("${SETTINGS[@]//\'/}")
        is "$(sized --postgres "$bin/postgres" "${SETTINGS[@]/#/-c}")" "exact $real"

        estimate=$(sized -D "$T/home/a" --estimate)
        is "${estimate% *}" estimate
        ((${estimate#* } >= real && ${estimate#* } <= real + real / 20 + 32 * 1024 * 1024))
    done
}

@test "PostgreSQL 10: stopped, running and uncreated are exact, and the estimate is close" { check_major 10; }
@test "PostgreSQL 11: the same" { check_major 11; }
@test "PostgreSQL 12: the same" { check_major 12; }
@test "PostgreSQL 13: the same" { check_major 13; }
@test "PostgreSQL 14: the same" { check_major 14; }
@test "PostgreSQL 15: the same" { check_major 15; }
@test "PostgreSQL 16: the same" { check_major 16; }
@test "PostgreSQL 17: the same" { check_major 17; }
@test "PostgreSQL 18: the same" { check_major 18; }
@test "Debian's newest PostgreSQL: the same" { check_major "${DEBIAN_BIN//[^0-9]/}" "$DEBIAN_BIN"; }

@test "a running cluster with a pending ALTER SYSTEM is sized for its next start" {
    make_cluster a "" "huge_pages = off"
    pg a start
    before=$(mapped_bytes a)
    sql a "alter system set shared_buffers = '300MB'"
    planned=$(sized -D "$T/home/a")
    pg a restart
    is "$planned" "exact $(mapped_bytes a)"
    (($(mapped_bytes a) > before))
}

@test "includes count, also a relative one in postgresql.auto.conf, and the WAL segment size" {
    as "$OWNER" "$DEBIAN_BIN/initdb" -N --wal-segsize=1 -D "$T/home/it's a" >/dev/null
    mv "$T/home/it's a" "$T/home/a"
    echo "$DEBIAN_BIN" >"$T/a.bin"
    append_conf a "huge_pages = off" "listen_addresses = ''" "unix_socket_directories = '.'" "include_dir 'conf.d'"
    mkdir "$T/home/a/conf.d"
    echo "max_connections = 700" >"$T/home/a/conf.d/9.conf"
    echo "max_connections = 50" >"$T/home/a/conf.d/10.conf"
    echo "shared_buffers = 400MB" >"$T/home/a/more.conf"
    echo "include_if_exists 'more.conf'" >>"$T/home/a/postgresql.auto.conf"
    pg a start
    real=$(mapped_bytes a)
    pg a stop
    mv "$T/home/a" "$T/home/it's \\ a"
    is "$(sized -D "$T/home/it's \\ a")" "exact $real"
    contains "$(hugekeep plan -D "$T/home/it's \\ a" -c huge_pages=on)" "more.conf:1"
}

@test "the plan splits the segment into buffers, extensions and the rest" {
    bare=$(hugekeep plan --json -c shared_buffers=256MB | jq .clusters[0].segment_bytes)
    run -0 hugekeep plan --json -c shared_buffers=256MB -c shared_preload_libraries=pg_stat_statements
    is "$(jq '.clusters[0] | .extension_bytes > 0' <<<"$output")" true
    is "$(jq '.clusters[0] | .segment_bytes - .extension_bytes' <<<"$output")" "$bare"
}

@test "a segment of exactly 72 pages needs 72, not 73" {
    [[ -d /usr/lib/postgresql/15 ]] || skip "the setting is for Debian's PostgreSQL 15"
    run -0 hugekeep plan --json --pg-version 15 -c shared_buffers=16384 -c wal_buffers=691
    is "$(jq -c '.clusters[0] | [.segment_bytes, .pages]' <<<"$output")" "[150994944,72]"
}

@test "sizing runs as the owner, writes nothing to the data directory and leaves no scratch" {
    make_cluster a
    install -d -m 1777 "$T/scratch"
    printf '#!/bin/sh\nid -un >>%s/home/ran-as\nexec %s/postgres "$@"\n' "$T" "$DEBIAN_BIN" >"$T/postgres"
    chmod +x "$T/postgres"
    before=$(find "$T/home/a" -printf '%p %T@ %C@ %s\n')
    contains "$(TMPDIR=$T/scratch sized -D "$T/home/a" --postgres "$T/postgres")" exact
    is "$(<"$T/home/ran-as")" "$OWNER"
    is "$(find "$T/home/a" -printf '%p %T@ %C@ %s\n')" "$before"
    prints_nothing ls -A "$T/scratch"
}

# server_whose_version COMMAND: each of its programs runs that when it is asked for its version.
server_whose_version() {
    local program
    for program in postgres pg_resetwal; do
        # shellcheck disable=SC2016 # for the script
        printf '#!/bin/sh\n[ "$1" != -V ] || %s\nexec %s "$@"\n' "$1" "$DEBIAN_BIN/$program" >"$T/$program"
        chmod +x "$T/$program"
    done
}

@test "a server that is slow to tell its version still sizes a new cluster exactly" {
    server_whose_version 'sleep 3'
    contains "$(sized --postgres "$T/postgres")" exact
    is "$(sized --postgres "$T/postgres")" "$(sized --postgres "$DEBIAN_BIN/postgres")"
}

@test "a server that tells no version is named as the cause of an estimate" {
    server_whose_version '{ echo "libssl.so.3 is missing"; exit 127; }'
    run --separate-stderr hugekeep plan --json --postgres "$T/postgres"
    is "$(jq -r '.clusters[0].sizing' <<<"$output")" estimate
    contains "$output" "$T/postgres gave no version (exit status 127): libssl.so.3 is missing"
}

@test "an owner plans its own cluster without root" {
    make_cluster a
    run -0 as "$OWNER" "$T/hugekeep" plan --config /dev/null --json -D "$T/home/a"
    is "$(jq -r '.clusters[0].sizing' <<<"$output")" exact
}

@test "a config that only root can read is planned exactly" {
    install -d -m 700 "$T/private"
    echo "shared_buffers = 200MB" >"$T/private/postgresql.conf"
    is "$(sized --postgresql-conf "$T/private/postgresql.conf")" "$(sized -c shared_buffers=200MB)"
    contains "$(sized --postgresql-conf "$T/private/postgresql.conf")" exact
}

@test "an owner's include of a file of root's is not read" {
    make_cluster a "" "include '$T/secret'"
    install -m 600 /dev/stdin "$T/secret" <<<"swordfish swordfish swordfish"
    section a | configure
    run -1 hugekeep plan
    contains "$output" "Permission denied"
    [[ $output != *swordfish* ]]
}

@test "a broken, a crashing and a hanging cluster are named, and the others are still served" {
    for name in broken crashes hangs good; do make_cluster $name; done
    append_conf broken "no_such_setting = 1"
    for action in 'crashes:raise(SIGSEGV)' 'hangs:pause()'; do
        cc -shared -fPIC -include signal.h -include unistd.h -x c -o "$T/${action%:*}.so" - \
            <<<"__attribute__((constructor)) void load(void) { ${action#*:}; }"
        append_conf "${action%:*}" "shared_preload_libraries = '$T/${action%:*}.so'"
    done
    for name in broken crashes hangs good; do section $name; done | configure

    run --separate-stderr hugekeep plan --json
    of() { jq -r ".clusters[] | select(.name == \"$1\") | \"\(.sizing) \(.granted) \(.reason)\"" <<<"$output"; }
    contains "$(of broken)" 'unrecognized configuration parameter "no_such_setting"'
    contains "$(of crashes)" "Segmentation fault"
    contains "$(of hangs)" "no answer in 10 s"
    contains "$(of hangs)" "estimate true"
    is "$(of good)" "exact true null"
    run -1 pgrep -f "$T/home/hangs"
}

@test "an include loop, a FIFO and a huge file are refused by name" {
    echo "include 'loop.conf'" >"$T/loop.conf"
    mkfifo "$T/fifo"
    echo "include 'fifo'" >"$T/fifo.conf"
    head -c 17M /dev/zero | tr '\0' '#' >"$T/huge.conf"
    for name in loop.conf fifo.conf fifo huge.conf; do
        run -2 hugekeep plan --postgresql-conf "$T/$name"
        contains "$output" "$T/$name"
    done
}

@test "a postgresql.conf over 16MB is refused with its size, the limit and a remedy" {
    head -c 17M /dev/zero | tr '\0' '#' >"$T/huge.conf"
    echo "include 'huge.conf'" >"$T/outer.conf"
    for name in huge.conf outer.conf; do
        run -2 hugekeep plan --postgresql-conf "$T/$name"
        contains "$output" "$T/huge.conf: it has 17MB (17825792 bytes), and hugekeep's own limit is 16MB a file; shorten it"
    done
}

@test "16MB of settings are read to the end, whether their names repeat or not" {
    local line
    for line in 'work_mem = %dkB' 'myapp.key_%d = on'; do
        awk -v line="$line\n" 'BEGIN { for (i = 1000000; i < 1720000; i++) printf line, i }' >"$T/big.conf"
        echo 'shared_buffers = 3GB' >>"$T/big.conf"
        run -0 hugekeep plan --json --estimate --memory 64GB --postgresql-conf "$T/big.conf"
        is "$(jq '.clusters[0].shared_buffers_bytes' <<<"$output")" $((3 << 30))
    done
}

@test "a cluster with a postgresql.conf of 16MB is sized exactly" {
    make_cluster main
    yes '# a line that a script has commented out' | head -n 400000 >>"$T/home/main/postgresql.conf"
    append_conf main 'shared_buffers = 48MB'
    section main | configure
    field_is plan main sizing exact
    field_is plan main shared_buffers_bytes $((48 << 20))
}

@test "an unknown extension gets a stated allowance and a warning" {
    run -0 hugekeep plan --estimate --pg-version 16 -c shared_preload_libraries=mystery
    contains "$output" "warning: cluster new:"
    contains "$output" mystery
    contains "$output" 64MB
}

@test "--memory plans for another host" {
    run -1 hugekeep plan --estimate -c shared_buffers=32GB --memory 8GB
    contains "$output" "max_memory allows 6GB"
    run -0 hugekeep plan --estimate -c shared_buffers=320GB --memory 1TB
}

@test "bad usage is exit 2, with the cause" {
    refused() { run -2 hugekeep "${@:2}" && contains "$output" "$1"; }
    refused "did you mean status" stauts
    refused "is not an option" plan --bogus
    refused "needs a value" plan -D
    refused "no cluster is there" plan -D "$T/none"
    refused "no such file" plan --postgresql-conf "$T/none"
    refused "No such file" plan --postgres "$T/none"
    refused "NAME=VALUE" plan -c shared_buffers
    refused "4gb" plan -c shared_buffers=4gb
    refused "is not a size" ask --size 512
    refused "one of --size" ask
    refused "is not for" apply --estimate
    refused "is not one of" apply --format sysctl
    refused "there is no cluster" ask --cluster nowhere
}

@test "an owner's link does not get its binary run as another cluster's owner" {
    make_cluster a
    install -d -o "$NEIGHBOUR" "$T/theirs"
    as "$NEIGHBOUR" ln -s "$T/home/a" "$T/theirs/data"
    printf '#!/bin/sh\ntouch %s/home/ran\n' "$T" | install -o "$NEIGHBOUR" /dev/stdin "$T/theirs/postgres"
    run -1 hugekeep plan -D "$T/theirs/data" --postgres "$T/theirs/postgres"
    contains "$output" "as user $NEIGHBOUR: Permission denied"
    [[ ! -e $T/home/ran ]]
}

@test "an owner's config is read as the owner, also for a directory that is not there yet" {
    install -m 600 /dev/stdin "$T/secret" <<<"shared_buffers = swordfish"
    install -o "$OWNER" /dev/stdin "$T/home/next.conf" <<<"include '$T/secret'"
    run -2 hugekeep plan -D /nonexistent/next --postgresql-conf "$T/home/next.conf"
    contains "$output" "Permission denied"
}

@test "closed standard descriptors do no harm" {
    make_cluster a
    is "$(hugekeep plan --json -D "$T/home/a" <&- 2>&- | jq -r '.clusters[0].sizing')" exact
}
