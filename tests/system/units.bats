#!/usr/bin/env bats
# Discovery by units and init scripts: in a made-up tree, and live with units that only hugekeep sees.
# shellcheck disable=SC2016 # the variables are the units'

load helpers
load check
load mishaps

ETC=/etc/systemd/system
LIB=/usr/lib/systemd/system
PACKAGED=/var/lib/pgsql/16/data

setup() {
    if [[ $BATS_TEST_DESCRIPTION == pools:* ]]; then pools_setup; else sandbox_setup; fi
    if [[ $BATS_TEST_DESCRIPTION == tree:* ]]; then
        make_tree
        printf '[kernel]\nshm_group = keep\n' | configure
        return
    fi
    make_cluster db '' 'shared_buffers = 16MB'
    mkdir "$T/units"
    private_mounts
    inside mount --bind "$T/units" $ETC
}

teardown() {
    [[ -z ${T:-} ]] || mend_mounts
    pools_teardown
}

data() { put "$1/PG_VERSION" 16 && put "$1/postgresql.conf" 'shared_buffers = 128MB' "${@:2}"; }
service() { put "$1" '[Service]' "${@:2}"; }
link() { mkdir -p "$TREE${2%/*}" && ln -sf "$1" "$TREE$2"; }
enable_unit() { link "$LIB/$1" "$ETC/multi-user.target.wants/$1"; }

# As PGDG's package has it, with a cluster at its path.
packaged_unit() {
    data $PACKAGED
    service $LIB/postgresql-16.service User=postgres "Environment=PGDATA=$PACKAGED/" \
        'ExecStart=/usr/pgsql-16/bin/postgres -D ${PGDATA}'
    enable_unit postgresql-16.service
}

@test "tree: a cluster's restart command is that of its own unit, or of Debian's tools" {
    packaged_unit
    put /etc/postgresql/15/main/postgresql.conf "data_directory = '/main'"
    put /main/PG_VERSION 15
    is "$(field status $PACKAGED restart_command --root "$TREE")" 'systemctl restart postgresql-16.service'
    rm -rf "$TREE/run/systemd/system"
    is "$(field status 15/main restart_command --root "$TREE")" 'pg_ctlcluster 15 main restart'
    mkdir -p "$TREE/run/systemd/system"
    is "$(field status 15/main restart_command --root "$TREE")" 'systemctl restart postgresql@15-main'
}

# serves "NAME:MEGABYTES"...: exactly these are to have pages, with that shared_buffers.
serves() {
    is "$(hugekeep plan --root "$TREE" --json 2>/dev/null | jq -enr 'input.clusters
        | map(select(.granted) | "\(.name):\(.shared_buffers_bytes / 1048576)") | sort | "[\(join(" "))]"')" "[$*]"
}

reason_of() { field plan "$1" reason --root "$TREE"; }
units() { hugekeep status --json ${TREE:+--root "$TREE"} | jq -enr "input.units | map($1) | join(\" \")"; }

@test "tree: a drop-in moves the cluster, and the copy at the packaged path gets nothing" {
    packaged_unit
    data /data/pg
    serves $PACKAGED:128
    for line in Environment=PGDATA=/data/pg 'Environment=TZ=UTC PGDATA=/data/pg' 'Environment="PGDATA=/data/pg/"' \
        $'ExecStart=\nExecStart=/opt/pg/bin/postgres -D /data/pg'; do
        service $ETC/postgresql-16.service.d/override.conf "$line"
        serves /data/pg:128
        contains "$(reason_of $PACKAGED)" 'no unit or init script starts it'
    done
}

@test "tree: data_directory in the packaged copy's config moves the cluster too" {
    packaged_unit
    data /data/pg
    data $PACKAGED "data_directory = '/data/pg'" 'shared_buffers = 200MB'
    serves /data/pg:200
}

@test "tree: a unit of any name is followed, with its options" {
    data /data/pg
    put /etc/pg/other.conf 'shared_buffers = 300MB' "data_directory = '/data/pg'"
    enable_unit shop.service
    while IFS='|' read -r megabytes command; do
        service $LIB/shop.service WorkingDirectory=/data "ExecStart=$command"
        serves "/data/pg:$megabytes"
    done <<'END'
128|/opt/pg/bin/postgres -D /data/pg
128|-@/opt/pg/bin/postmaster shop -D pg
64|/opt/pg/bin/postgres -D /nowhere -D/data/pg -B 8192
300|/opt/pg/bin/postgres -c config_file=/etc/pg/other.conf
300|/opt/pg/bin/postgres --config-file=/etc/pg/other.conf -D /etc/pg
256|/opt/pg/bin/pg_ctl start --pgdata /data/pg -o "-c shared_buffers='256MB'"
256|/usr/bin/numactl --interleave=all /opt/pg/bin/postgres -D /data/pg --shared-buffers=256MB
END
    is "$(field plan /data/pg shared_buffers_source --root "$TREE")" $LIB/shop.service:3
    is "$(hugekeep plan --root "$TREE" -D /data/pg --json | jq -en 'input.clusters[0].shared_buffers_bytes')" $((256 << 20))
}

@test "tree: an enabled unit's options replace the last command line, and a disabled unit's do not" {
    data /data/pg
    put /data/pg/postmaster.opts '/opt/pg/bin/postgres "-c" "shared_buffers=1GB"'
    service $ETC/shop.service 'ExecStart=/opt/pg/bin/postgres -D /data/pg -c shared_buffers=256MB'
    is "$(field plan /data/pg shared_buffers_bytes --root "$TREE")" $((1 << 30))
    enable_unit shop.service
    serves /data/pg:256
}

@test "tree: each enabled instance of a template is a cluster" {
    data /data/a && data /data/b/c && data /data/off
    service $LIB/pg@.service 'EnvironmentFile=-/etc/pg/%i.env' 'ExecStart=/usr/bin/postgres -D /data/%I $OPTIONS'
    put /etc/pg/a.env 'OPTIONS="-c shared_buffers=512MB"'
    link $LIB/pg@.service $ETC/multi-user.target.wants/pg@a.service
    link $LIB/pg@.service $ETC/shop.target.requires/pg@b-c.service
    service $ETC/pg@off.service.d/note.conf
    serves /data/a:512 /data/b/c:128
    contains "$(reason_of /data/off)" 'its unit is disabled'
    is "$(units '.name, .cluster')" 'pg@a.service /data/a pg@b-c.service /data/b/c'
}

@test "tree: a disabled or masked unit's cluster is dormant, unless Patroni may start it" {
    packaged_unit
    link /dev/null $ETC/postgresql-16.service
    serves
    contains "$(reason_of $PACKAGED)" 'its unit is disabled'
    rm "$TREE$ETC/postgresql-16.service" "$TREE$ETC/multi-user.target.wants/postgresql-16.service"
    serves

    put $PACKAGED/patroni.dynamic.json '{}'
    serves $PACKAGED:128
    rm "$TREE$PACKAGED/patroni.dynamic.json"
    service $LIB/patroni.service 'ExecStart=/usr/bin/patroni /etc/patroni.yml'
    serves
    enable_unit patroni.service
    serves $PACKAGED:128
}

@test "tree: a unit that runs a script counts by its PGDATA, and without one it may start any cluster" {
    packaged_unit
    data /data/pg
    service $ETC/postgresql-16.service Environment=PGDATA=/data/pg ExecStart=/usr/local/bin/start-db
    serves /data/pg:128
    service $ETC/postgresql-16.service ExecStart=/usr/local/bin/start-db
    serves $PACKAGED:128
    prints_nothing units .name
}

@test "tree: pg_auto_failover's unit starts its cluster, at the packaged path and at any other" {
    packaged_unit
    rm "$TREE$ETC/multi-user.target.wants/postgresql-16.service"
    data /srv/node
    enable_unit pgautofailover.service
    for directory in $PACKAGED /srv/node /srv/none; do
        service $ETC/pgautofailover.service "Environment='PGDATA=$directory'" 'ExecStart=/usr/bin/pg_autoctl run'
        [[ $directory == /srv/none ]] || serves "$directory:128"
    done
    contains "$(finding unit-uncovered message)" '/srv/none holds no cluster'
}

@test "tree: a unit that is built with .include has the included lines first" {
    packaged_unit
    data /data/pg && data /data/second
    put $ETC/postgresql-16.service ".include $LIB/postgresql-16.service" '[Service]' Environment=PGDATA=/data/pg
    put $ETC/base.inc '[Service]' Environment=PGDATA=/nowhere 'ExecStart=/usr/bin/postgres -B 8192'
    put $ETC/second.service '.include base.inc' '[Service]' Environment=PGDATA=/data/second
    enable_unit second.service
    serves /data/pg:128 /data/second:64
    rm "$TREE$ETC/base.inc"
    contains "$(units .problem)" "second.service:1: cannot include $ETC/base.inc"
}

@test "tree: an enabled unit that points an unknown program to a cluster has it served" {
    data /data/pg
    put /etc/default/shop PGDATA=/data/pg
    put /opt/shop.env 'OPTIONS=--pgdata /data/pg'
    enable_unit shop.service
    while IFS='|' read -ra lines; do
        service $ETC/shop.service "${lines[@]}"
        serves /data/pg:128
        finds next-start-short
    done <<'END'
Environment=PGDATA=/data/pg|ExecStart=/opt/start
EnvironmentFile=-/etc/default/shop|ExecStart=/opt/start
EnvironmentFile=/opt/shop.env|ExecStart=/opt/start $OPTIONS
ExecStart=/opt/start -D /data/pg
ExecStart=/bin/su postgres -c '/opt/start --pgdata=/data/pg'
Type=oneshot|RemainAfterExit=yes|ExecStart=/opt/start -D /data/pg
END
    rm "$TREE$ETC/multi-user.target.wants/shop.service"
    serves
}

@test "tree: such a unit is named where its cluster cannot be served" {
    data /data/pg
    enable_unit shop.service
    service $ETC/shop.service 'ExecStart=/opt/start -D /data/%H'
    contains "$(finding unit-uncovered message)" 'shop.service:2: its data directory comes from a variable or a command'
    service $ETC/shop.service 'ExecStart=/opt/start -D /data/pg'
    chown -R "$NEIGHBOUR" "$TREE/data/pg"
    contains "$(finding unit-uncovered message)" "shop.service starts it, but it gets no pages, since it belongs to $NEIGHBOUR"
    echo 'enabled = no' >>"$T/hugekeep.conf"
    contains "$(finding unit-uncovered message)" 'discovery is off, and no section names /data/pg'
}

@test "tree: a backup, an exporter, a oneshot and other software wake no cluster and get no warning" {
    packaged_unit
    rm "$TREE$ETC/multi-user.target.wants/postgresql-16.service"
    put /srv/www/index.html
    enable_unit other.service
    while IFS='|' read -ra lines; do
        service $ETC/other.service "${lines[@]}"
        serves
        finds
        prints_nothing units .name
    done <<END
Environment=PGDATA=$PACKAGED|ExecStart=/usr/bin/postgres_exporter
Environment=PGDATA=$PACKAGED|ExecStart=/usr/bin/nice /usr/local/bin/wal-g daemon
Environment=PGDATA=$PACKAGED|Type=oneshot|ExecStart=/opt/vacuum
Environment=PGDATA=$PACKAGED|ExecStart=/usr/bin/pg_ctl logrotate
ExecStart=/usr/bin/pg_basebackup -D $PACKAGED
ExecStart=/opt/stream -D /srv/wal
EnvironmentFile=/opt/gone|ExecStart=/usr/sbin/httpd -D /srv/www
END
}

@test "tree: a unit with an unknown program takes no pages from the packaged path" {
    data $PACKAGED && data /data/pg
    service $ETC/agent.service 'ExecStart=/opt/agent -D /data/pg'
    enable_unit agent.service
    serves /data/pg:128 $PACKAGED:128
}

@test "tree: status tells of an active Patroni until each of its units has a member" {
    awaits() { is "$(hugekeep status --root "$TREE" --json | jq .awaits_patroni_member)" "$1"; }
    activate() { link 0123 "/run/systemd/units/invocation:$1.service"; }
    data $PACKAGED
    activate cron
    awaits false
    activate patroni@a && activate patroni-exporter
    awaits true
    contains "$(hugekeep status --root "$TREE")" 'No pages can be made on demand for it now'
    put $PACKAGED/patroni.dynamic.json '{}'
    awaits false
    activate patroni@b
    awaits true
    echo 'enabled = no' >>"$T/hugekeep.conf"
    awaits false
}

@test "tree: an enabled unit wakes a Debian cluster that start.conf does not start" {
    put /etc/postgresql/16/main/postgresql.conf "data_directory = '/srv/main'" 'shared_buffers = 64MB'
    put /etc/postgresql/16/main/start.conf auto
    put /srv/main/PG_VERSION 16
    service $ETC/own.service 'ExecStart=/usr/lib/postgresql/16/bin/postgres -D /etc/postgresql/16/main -B 4096'
    serves 16/main:64
    put /etc/postgresql/16/main/start.conf manual
    serves
    enable_unit own.service
    serves 16/main:32
}

@test "tree: SUSE's sysconfig gives the directory and the options" {
    data /var/lib/pgsql/data && data /srv/suse
    put /etc/sysconfig/postgresql 'POSTGRES_DATADIR="~postgres/data"' 'POSTGRES_OPTIONS="-c shared_buffers=256MB"'
    serves /var/lib/pgsql/data:256
    put /etc/sysconfig/postgresql 'POSTGRES_DATADIR=/srv/suse # moved' "POSTGRES_OPTIONS='-B 8192'"
    serves /srv/suse:64

    service $LIB/postgresql.service EnvironmentFile=-/etc/sysconfig/postgresql \
        'ExecStart=/usr/share/postgresql/postgresql-script start'
    serves
    enable_unit postgresql.service
    serves /srv/suse:64
}

@test "tree: Alpine's conf.d gives the version, the directories and the options" {
    data /var/lib/postgresql/15/data && data /var/lib/postgresql/16/data && data /srv/pg/16/data
    put /etc/conf.d/postgresql '#pg_version='
    link postgresql16 /usr/libexec/postgresql
    serves /var/lib/postgresql/16/data:128
    put /etc/conf.d/postgresql 'pg_version=15'
    serves /var/lib/postgresql/15/data:128
    put /etc/conf.d/postgresql 'pg_version="16"' 'data_dir="/srv/pg/$pg_version/data"' 'pg_opts="-B 8192"'
    serves /srv/pg/16/data:64
    put /etc/conf.d/postgresql 'pg_version=16' 'data_dir=/srv/pg/${pg_version}/data'
    put /etc/postgresql/postgresql.conf 'shared_buffers = 200MB'
    serves /srv/pg/16/data:200
}

@test "tree: a unit that cannot be made out is named with its line, and takes no pages from the packaged path" {
    packaged_unit
    while IFS='|' read -r line cause; do
        service $ETC/postgresql-16.service User=postgres "${line//\\n/$'\n'}"
        serves $PACKAGED:128
        contains "$(finding unit-uncovered message)" "$cause"
        contains "$(hugekeep plan --root "$TREE" 2>&1)" "$cause"
    done <<END
ExecStart=/usr/bin/postgres|$ETC/postgresql-16.service:3: neither -D nor PGDATA
ExecStart=/usr/bin/postgres -D "/data|$ETC/postgresql-16.service:3: ExecStart= has a quote that is not closed
ExecStart=/usr/bin/postgres -D /data -Z|$ETC/postgresql-16.service:3: postgres has no option -Z
ExecStart=/bin/sh -c 'postgres -D \$\$(cat /etc/where)'|options come from a variable or a command
EnvironmentFile=/etc/gone\nExecStart=/usr/bin/postgres|/etc/gone is not there
END
}

@test "tree: a comment after a value is part of it, as for systemd, and the warning shows that" {
    data /data/pg
    put /etc/shop.env 'PGDATA=/data/pg # moved'
    service $ETC/shop.service EnvironmentFile=/etc/shop.env ExecStart=/usr/bin/postgres
    enable_unit shop.service
    serves
    contains "$(hugekeep plan --root "$TREE" 2>&1)" 'shop.service: its data directory /data/pg # moved holds no cluster'
    finds unit-uncovered
    contains "$(finding unit-uncovered remedy)" '`systemctl disable shop.service`'
    rm "$TREE$ETC/multi-user.target.wants/shop.service"
    finds
}

@test "tree: unit-uncovered goes when the unit asks, when its pages are there, or when it would use none" {
    local remedy
    data /data/pg
    service $ETC/shop.service 'ExecStart=/usr/bin/postgres -D /data/pg'
    finds
    enable_unit shop.service
    finds next-start-short unit-uncovered
    names "$(finding unit-uncovered message)" shop.service

    remedy=$(finding unit-uncovered remedy)
    [[ $remedy =~ to\ (/etc/[^ ]*\.conf) ]]
    put "${BASH_REMATCH[1]}" "$(quoted unit-uncovered '\[')" "$(quoted unit-uncovered ExecStartPre)"
    finds next-start-short
    rm -r "$TREE$ETC/shop.service.d"

    service $ETC/shop.service 'ExecStart=/usr/bin/hugekeep exec -- /usr/bin/postgres -D /data/pg'
    finds next-start-short
    service $ETC/shop.service 'ExecStart=/usr/bin/postgres -D /data/pg -c huge_pages=off'
    finds
    service $ETC/shop.service 'ExecStart=/usr/bin/postgres -D /data/pg'
    PAGES=$(field status /data/pg pages --root "$TREE")
    tree_pool 2048 "$PAGES" "$PAGES"
    finds
}

@test "tree: another user's unit is uncovered until its cluster has the section that the remedy gives" {
    data /data/pg
    chown -R "$NEIGHBOUR" "$TREE/data/pg"
    service $ETC/shop.service "User=$NEIGHBOUR" 'ExecStart=/usr/bin/postgres -D /data/pg'
    enable_unit shop.service
    finds unit-uncovered
    contains "$(finding unit-uncovered message)" "belongs to $NEIGHBOUR"
    local header
    header=$(quoted unit-uncovered '\[cluster')
    printf '%s\n' "$header" "$(quoted unit-uncovered 'enabled = no')" >>"$T/hugekeep.conf"
    finds
    sed -i 's/enabled = no/enabled = yes/' "$T/hugekeep.conf"
    serves /data/pg:128
}

# The rest is live. live_unit LINE...: shop.service is enabled, and is $OWNER's.
live_unit() {
    printf '%s\n' '[Service]' "User=$OWNER" "$@" >"$T/units/shop.service"
    mkdir -p "$T/units/multi-user.target.wants"
    ln -sf $ETC/shop.service "$T/units/multi-user.target.wants/"
}

@test "a cluster that has never run is sized by its unit's binary, with root's secret file and the owner's" {
    install -m 600 <(echo "PGDATA=$T/home/db") "$T/secret.env"
    install -m 600 -o "$OWNER" <(echo 'OPTIONS=-B 8192') "$T/home/own.env"
    as "$OWNER" mkdir -m 755 "$T/home/bin"
    printf '#!/bin/sh\ntouch %s/ran\nexec %s "$@"\n' "$T/home" "$DEBIAN_BIN/postgres" |
        install -o "$OWNER" /dev/stdin "$T/home/bin/postgres"
    live_unit "EnvironmentFile=$T/secret.env" "EnvironmentFile=$T/home/*.env" "ExecStart=$T/home/bin/postgres \$OPTIONS"
    field_is plan "$T/home/db" shared_buffers_bytes $((64 << 20))
    field_is plan "$T/home/db" sizing exact
    [[ -e $T/home/ran ]]
}

@test "what another user's EnvironmentFile says is estimated, and not run" {
    install -m 644 -o "$NEIGHBOUR" <(echo 'OPTIONS=-B 8192') "$T/theirs.env"
    live_unit "EnvironmentFile=$T/theirs.env" "ExecStart=$DEBIAN_BIN/postgres -D $T/home/db \$OPTIONS"
    field_is plan "$T/home/db" shared_buffers_bytes $((64 << 20))
    field_is plan "$T/home/db" sizing estimate
    contains "$(field plan "$T/home/db" sizing_problem)" "$T/theirs.env belongs to $NEIGHBOUR"
    chown "$OWNER" "$T/theirs.env"
    field_is plan "$T/home/db" sizing exact

    # A unit without a user has only root's.
    sed -i '/^User=/d' "$T/units/shop.service"
    field_is plan "$T/home/db" sizing estimate
    chown root "$T/theirs.env"
    field_is plan "$T/home/db" sizing exact
}

@test "nothing is run by the word of another user's included file, or of what points an unknown program there" {
    install -m 644 -o "$NEIGHBOUR" <(echo "PGDATA=$T/home/db") "$T/theirs.env"
    install -m 644 -o "$NEIGHBOUR" <(printf '%s\n' '[Service]' "ExecStart=$DEBIAN_BIN/postgres -D $T/home/db") "$T/theirs.inc"
    live_unit "EnvironmentFile=$T/theirs.env" ExecStart=/opt/start
    field_is plan "$T/home/db" sizing_problem_id untrusted
    chown root "$T/theirs.env"
    field_is plan "$T/home/db" sizing exact

    live_unit ".include $T/theirs.inc"
    field_is plan "$T/home/db" sizing_problem_id untrusted
    chown root "$T/theirs.inc"
    field_is plan "$T/home/db" sizing exact
}

@test "a closed directory that root's unknown program is given is no cluster" {
    mkdir -m 700 "$T/closed"
    live_unit User=root "ExecStart=/opt/start -D $T/closed"
    is "$(hugekeep status --json | jq -c '[.clusters, .units, .problems]')" '[[],[],[]]'
}

@test "another user's binary in a unit is run only where a section vouches for it" {
    install -d -o "$NEIGHBOUR" "$T/theirs"
    ln -s "$DEBIAN_BIN/postgres" "$T/theirs/postgres"
    live_unit "ExecStart=$T/theirs/postgres -D $T/home/db"
    field_is plan "$T/home/db" sizing_problem_id untrusted
    printf '%s\n' "[cluster $T/home/db]" "postgres = $T/theirs/postgres" | configure
    field_is plan "$T/home/db" sizing exact
}

@test "the owner's EnvironmentFile is read as the owner, whatever it is" {
    install -m 600 <(echo 'PGDATA=/swordfish') "$T/secret"
    live_unit "EnvironmentFile=$T/home/own.env" "ExecStart=$DEBIAN_BIN/postgres"
    as "$OWNER" ln -s "$T/secret" "$T/home/own.env"
    lacks "$(hugekeep status --json)" swordfish
    is "$(units .problem)" "cannot read $T/home/own.env as user $OWNER: Permission denied"
    has_finding unseen

    rm "$T/home/own.env"
    as "$OWNER" mkfifo "$T/home/own.env"
    contains "$(units .problem)" 'not a regular file'
}

@test "an option that postgres would refuse is not quoted from a secret file" {
    install -m 600 <(echo 'OPTIONS=swordfish') "$T/secret.env"
    live_unit "EnvironmentFile=$T/secret.env" "ExecStart=$DEBIAN_BIN/postgres -D $T/home/db \$OPTIONS"
    contains "$(units .problem)" 'shop.service:4: postgres would refuse'
    lacks "$(hugekeep status --json)" swordfish
}

@test "a unit's user cannot name another user's cluster" {
    chmod 755 "$T/home/db"
    live_unit "User=$NEIGHBOUR" "ExecStart=$DEBIAN_BIN/postgres -D $T/home/db -B 8192"
    has_no_cluster plan "$T/home/db"
    section db | configure
    field_is plan db shared_buffers_bytes $((16 << 20))
    contains "$(units .problem)" "holds no cluster of user $NEIGHBOUR"
}

@test "an EnvironmentFile on a mount that hangs costs only its own unit" {
    make_cluster other '' 'shared_buffers = 16MB'
    section other | configure
    echo "PGDATA=$T/home/db" >"$T/home/db/unit.env"
    live_unit "EnvironmentFile=$T/home/db/unit.env" "ExecStart=$DEBIAN_BIN/postgres"
    mount_cluster db
    is "$(units .cluster)" "$T/home/db"
    hang_mounts
    hugekeep status --json | jq -en 'input | .units[0].problem_id == "no-answer" and
        any(.clusters[]; .name == "other" and .sizing == "exact")'
}

@test "pools: a disabled unit that gives no answer in time does not wake its cluster" {
    make_cluster far
    echo "PGDATA=$T/home/db" >"$T/home/far/unit.env"
    live_unit "EnvironmentFile=$T/home/far/unit.env" "ExecStart=$DEBIAN_BIN/postgres"
    rm "$T/units/multi-user.target.wants/shop.service"
    make_cluster other '' 'shared_buffers = 16MB'
    { section db && section other; } | configure
    mount_cluster far
    start_daemon
    is "$(field status db reason_id)" not-started-at-boot
    pool_is "$(field plan other pages)"
    hang_mounts
    hugekeep ask --reserve --cluster other
    mend_mounts
    pool_is "$(field plan other pages)"
}

@test "pools: the daemon follows a new unit and its drop-in, and a request may name a unit" {
    local before
    start_daemon
    live_unit "ExecStart=$DEBIAN_BIN/postgres -D $T/home/db"
    before=$(field plan "$T/home/db" pages)
    eventually pool_is "$before"
    mkdir "$T/units/shop.service.d"
    printf '%s\n' '[Service]' ExecStart= "ExecStart=$DEBIAN_BIN/postgres -D $T/home/db -B 8192" \
        >"$T/units/shop.service.d/larger.conf"
    eventually pool_is "$(field plan "$T/home/db" pages)"
    (($(pool) >= before + 24))

    # No file tells of this instance.
    make_cluster other '' 'shared_buffers = 16MB'
    printf '%s\n' '[Service]' "User=$OWNER" "ExecStart=$DEBIAN_BIN/postgres -D $T/home/%i" >"$T/units/pg@.service"
    hugekeep ask --reserve --cluster pg@other.service
    pool_is $(($(field plan "$T/home/db" pages) + before))
    run -2 hugekeep ask --reserve --cluster none.service
    run -2 hugekeep ask --reserve --cluster pg@..-home-other.service
}
