#!/usr/bin/env bats
# The views of conf/sql/hugekeep.sql, as a member of pg_monitor reads them.

load helpers

VIEWS=$BATS_TEST_DIRNAME/../../conf/sql/hugekeep.sql

setup() {
    pools_setup
    mkdir bin
    printf '#!/bin/sh\nexec %s/hugekeep --config %s/hugekeep.conf "$@"\n' "$T" "$T" >bin/hugekeep
    chmod -R a+rx bin
    PATH=$T/bin:$PATH
}

teardown() { pools_teardown; }

load_views() { "$DEBIAN_BIN/psql" -Xq -h "$T/home/$1" -U postgres -v ON_ERROR_STOP=1 -f "$VIEWS"; }
monitor() { "$DEBIAN_BIN/psql" -XAtq -h "$T/home/$1" -U watcher "${PGDATABASE:-postgres}" -c "$2"; }

# start_with_views NAME [BIN]
start_with_views() {
    make_cluster "$1" "${2:-}" 'shared_buffers = 16MB'
    section "$1" | configure
    hugekeep apply
    pg "$1" start
    load_views "$1"
    sql "$1" 'create role watcher login in role pg_monitor'
}

@test "the views load twice and answer, on the oldest and the newest major" {
    local bin name=db
    for bin in $(all_bins | sed -n '1p; /18/p'); do
        name+=x
        start_with_views "$name" "$bin"
        load_views "$name"
        is "$(monitor "$name" 'select name, backing, next_start_fits, next_start from hugekeep.cluster')" "$name|pool|t|pool"
        is "$(monitor "$name" 'select total, available from hugekeep.pools where page_bytes = 2097152')" "$(pool)|0"
        prints_nothing monitor "$name" "select id from hugekeep.findings where id <> 'conflicting-setting'"
        pg "$name" stop
    done
}

# bats test_tags=slow
@test "another cluster's name breaks them in no encoding, and its controls are spelled out" {
    local bin name=db encoding other=$'\xe8\xc3\xa9\\u0100\e\n\xe2\x80\xae' shown
    mkdir "$T/home/$other"
    echo 15 >"$T/home/$other/PG_VERSION"
    echo 'shared_buffers = plenty' >"$T/home/$other/postgresql.conf"
    chown -R "$OWNER:" "$T/home/$other"
    ln -s "home/$other" other
    export PGCLIENTENCODING=UTF8
    for bin in $(all_bins | sed -n '1p; /18/p'); do
        name+=x
        start_with_views "$name" "$bin"
        { section "$name" && printf '[cluster other]\ndata_directory = %s\n' "$T/other"; } | configure
        for encoding in LATIN1 EUC_JP SQL_ASCII UTF8; do
            PGDATABASE=postgres sql "$name" "create database \"$encoding\" encoding '$encoding' template template0"
            export PGDATABASE=$encoding
            load_views "$name"
            is "$(monitor "$name" 'select name, backing from hugekeep.cluster')" "$name|pool"
            is "$(monitor "$name" 'select total from hugekeep.pools where page_bytes = 2097152')" "$(pool)"
            shown='\uDBFF\uDFE8\u00E9\u0100\u001B\n\u202E'
            [[ $encoding != UTF8 ]] || shown=$'\xf4\x8f\xbf\xa8\xc3\xa9''\u0100\u001B\n\u202E'
            contains "$(monitor "$name" "select message, remedy from hugekeep.findings")" "$shown"
        done
        unset PGDATABASE
        pg "$name" stop
    done
}

@test "they answer on a standby, of that server, and while check is critical" {
    start_with_views db
    as "$OWNER" "$DEBIAN_BIN/pg_basebackup" -h "$T/home/db" -U postgres -D "$T/home/copy" -R -N -c fast
    rm home/copy/.s.PGSQL.*
    cp db.bin copy.bin
    append_conf copy "unix_socket_directories = '$T/home/copy'"
    { section db && section copy; } | configure
    pg copy start
    hugekeep apply
    append_conf db 'huge_pages = on' 'shared_buffers = 256MB'
    run -2 hugekeep check

    is "$(sql copy 'select pg_is_in_recovery()')" t
    is "$(monitor copy 'select name, backing, fell_back_time <= now() from hugekeep.cluster')" 'copy|small|t'
    is "$(monitor copy "select id, cluster from hugekeep.findings where severity = 'critical'")" 'next-start-short|db'
    is "$(monitor copy 'select count(*) > 0 from hugekeep.pools')" t
}

@test "a failure is never an empty list, and the views are for pg_monitor alone" {
    start_with_views db
    run ! monitor db 'select * from hugekeep.check_lines'
    contains "$output" 'permission denied'
    run ! sql db 'create role other; set role other; select * from hugekeep.pools'
    contains "$output" 'permission denied'

    echo nonsense >>hugekeep.conf
    contains "$(monitor db 'select id from hugekeep.findings')" bad-config
    is "$(monitor db 'select backing from hugekeep.cluster')" pool
    sed -i "s,--config,--root $T/bin &," bin/hugekeep
    is "$(monitor db 'select id, severity from hugekeep.findings')" 'error|unknown'
    sed -i 's,^exec ,&/nowhere,' bin/hugekeep
    run ! monitor db 'select * from hugekeep.findings'
    contains "$output" 'hugekeep check'
}
