#!/usr/bin/env bats
# hugekeep's reading of units, against systemd's own and against the servers that they then start.
# shellcheck disable=SC2016,SC1003 # the variables and backslashes are the units'

load inits

BIN=/usr/lib/postgresql/15/bin
ETC=/etc/systemd/system
LIB=/usr/lib/systemd/system
GUEST_FUNCTIONS+=' ours theirs read_alike server_of pool_is_all_mapped only_debians_has_allowance'

put() { install -D -m 644 <(printf '%s\n' "${@:2}") "$GUEST/files$1"; }
unit() { put "$1" '[Install]' WantedBy=multi-user.target '[Service]' User=postgres KillSignal=SIGINT "${@:2}"; }
drop_in() { put "$1" '[Service]' "${@:2}"; }

add_odd_units() {
    unit $LIB/odd-db-one@.service 'Environment=GONE=1' 'Environment=' 'ExecStart=/bin/false' 'ExecStart=' \
        'Environment=A=1 "B=two words" C="x"y'"'z z' D=%i:%I:%p:%N:%n:%j:%f:%% 9=bad \\" '  # a comment' \
        ' E=tab\x41\101\s\u00e9' 'Environment=F=kept G=\q H=lost' '; Environment=I=comment' \
        "ExecStart=-/bin/echo 'a b' \"c\\\"d\" \\q %i \${A} \\" '   last'
    local place
    for place in {$ETC,$LIB}/{odd-db-one@a-b.service,odd-db-one@.service,odd-db-.service,odd-@.service,service}.d; do
        drop_in "$place/same.conf" "Environment=SAME=${place//\//_}"
        drop_in "$place/own${place//[^a-z]/}.conf" "Environment=LAST=${place//\//_}"
    done
    drop_in $LIB/odd-db-one@a-b.service.d/rank.conf Environment=RANK=specific
    drop_in $ETC/odd-.service.d/rank.conf Environment=RANK=prefix
    drop_in $LIB/odd-.service.d/type.conf Environment=TYPE=prefix
    drop_in $ETC/service.d/type.conf Environment=TYPE=all
    drop_in $LIB/odd-db-one@.service.d/hidden.conf Environment=HIDDEN=1
    ln -s /dev/null "$GUEST/files$ETC/odd-db-one@.service.d/hidden.conf"
    put $ETC/odd-db-one@.service.d/no-section.conf Environment=OUTSIDE=1
    put $ETC/odd-db-one@.service.d/windows.conf $'\xef\xbb\xbf[Service]\r' $'Environment = W=1 \\\r' $'X=2\r'

    unit $LIB/hidden.service 'ExecStart=/bin/echo packaged'
    unit $ETC/hidden.service 'ExecStart=/bin/echo own' '[Install]' Alias=nickname.service
    drop_in $ETC/nickname.service.d/alias.conf Environment=BY=alias
    unit $LIB/masked.service ExecStart=/bin/true
    unit /opt/linked.service 'ExecStart=/bin/echo linked'
}

add_server_units() {
    unit $LIB/postgresql-15.service Type=notify Environment=PGDATA=/var/lib/pgsql/15/data \
        "ExecStart=$BIN/postgres -D \${PGDATA}"
    drop_in $ETC/postgresql-15.service.d/moved.conf 'Environment=TZ=UTC PGDATA=/data/moved'

    unit $ETC/db@.service Type=notify 'EnvironmentFile=/etc/db/%i*.env' EnvironmentFile=-/etc/db/none \
        'Environment=T_FIRST=unit T_GONE=1' UnsetEnvironment=T_GONE \
        "ExecStart=$BIN/postgres -D \${T_ROOT}/%i \$T_OPTIONS -c \"cluster_name=\${T_NAME} \$\$ \$T_NAME\" \$T_UNSET"
    put /etc/db/shop-1.env '# the data' 'T_ROOT = /data ' 'T_FIRST=file # no comment' 'export T_NO=1' \
        "T_OPTIONS=-c shared_buffers=24MB \\" " -c 'application_name=a b'" 'T_QUOTED="a \"b\" \q" '"'\$c\\'"
    put /etc/db/shop-2.env $'T_NAME="the shop"\r'
    chmod 600 "$GUEST/files/etc/db/shop-2.env"

    unit $ETC/forking.service Type=forking Environment=BUFFERS=40MB \
        "ExecStart=$BIN/pg_ctl start -w --pgdata=/data/conf -o '-c shared_buffers=\$BUFFERS' -o '-N 30'"
}

make_clusters() {
    local name port=5440
    systemctl stop postgresql@15-main
    echo manual >/etc/postgresql/15/main/start.conf
    mkdir -p /data/conf /var/lib/pgsql/15
    for name in /data/{moved,shop,forking} /var/lib/pgsql/15/data; do
        cp -a /var/lib/postgresql/15/main "$name"
        rm -f "$name"/postmaster.{pid,opts}
        printf '%s\n' "port = $((port++))" 'huge_pages = on' 'shared_buffers = 16MB' >"$name/postgresql.conf"
        echo 'local all all peer' >"$name/pg_hba.conf"
    done
    mv /data/forking/{postgresql,pg_hba}.conf /data/conf/
    echo "data_directory = '/data/forking'" >>/data/conf/postgresql.conf
    systemctl enable --no-reload odd-db-one@a-b hidden /opt/linked.service postgresql-15 db@shop forking
    systemctl mask masked
}

setup_file() {
    guest_add_hugekeep
    add_odd_units
    add_server_units
    guest_start systemd
    guest make_clusters
}

ours() { show_unit "$1" | sed -n "s/^$2=//p"; }
theirs() { systemctl show --value -p "$2" "$1"; }

read_alike() {
    local unit
    for unit; do
        echo "$unit"
        same "$(ours "$unit" Id)" "$(theirs "$unit" Id)"
        same "$(ours "$unit" UnitFileState)" "$(theirs "$unit" UnitFileState)"
        same "$(ours "$unit" DropInPaths | xargs)" "$(theirs "$unit" DropInPaths | sed -E 's,(^| )/lib/,\1/usr/lib/,g')"
        same "$(ours "$unit" Environment | sort)" "$(theirs "$unit" Environment | xargs -rn 1 printf '%s\n' | sort)"
        same "$(ours "$unit" ExecStart | paste -sd ' ')" \
            "$(theirs "$unit" ExecStart | sed -E 's/.* argv\[\]=(.*) ; ignore_errors=.*/\1/')"
    done
}

@test "units: names, drop-ins, variables and commands are as systemctl shows them" {
    guest read_alike odd-db-one@{a-b,other}.service {nickname,linked,postgresql-15,db@shop,forking}.service
    [ "$(guest ours masked.service UnitFileState)" = "$(guest theirs masked.service UnitFileState)" ]
    # Both have read something.
    [ "$(guest ours odd-db-one@a-b.service DropInPaths | wc -l)" -ge 14 ]
}

# Debian's is set to manual, so something may yet start it.
only_debians_has_allowance() {
    same "$(</proc/sys/vm/nr_overcommit_hugepages)" \
        "$(hugekeep ask --cluster 15/main --json | sed -n 's/.*"pages": *\([0-9]*\).*/\1/p')"
}

# The daemon may see a server's pages before it has found that server, and gives them back at its next pass.
pool_is_all_mapped() { same "$(pool free)" "$(pool resv)"; }

@test "units: each unit's cluster starts on exactly its pages, and the packaged copy has none" {
    # Only apply takes back what Debian's own cluster had at the boot.
    guest hugekeep apply
    guest systemctl start postgresql-15 db@shop forking
    guest eventually pool_is_all_mapped
    guest hugekeep status --json >"$BATS_FILE_TMPDIR/status"
    jq -en 'input | [.clusters[] | select(.wants_pages)] as $served
        | ($served | map([.name, .shared_buffers_bytes / 1048576])) ==
            [["/data/forking", 40], ["/data/moved", 16], ["/data/shop", 24]]
        and all($served[]; .on_huge_pages and .sizing == "exact" and .pages == .mapped_pages)
        and .pools[0].total == ($served | map(.pages) | add)
        and any(.clusters[]; .name == "/var/lib/pgsql/15/data" and .reason_id == "not-started-at-boot")
        and (.units | map([.name, .cluster, .asks])) == [["db@shop.service", "/data/shop", false],
            ["forking.service", "/data/forking", false], ["postgresql-15.service", "/data/moved", true]]' \
        "$BATS_FILE_TMPDIR/status" || { cat "$BATS_FILE_TMPDIR/status" && false; }
    guest eventually only_debians_has_allowance
}

# server_of UNIT FILE
server_of() { tr '\0' '\n' <"/proc/$(theirs "$1" MainPID)/$2"; }

runs_as_read() {
    same "$(ours "$1" Argument)" "$(server_of "$1" cmdline | tail -n +2)"
    same "$(ours "$1" Variable | grep ^T_ | sort)" "$(server_of "$1" environ | grep ^T_ | sort)"
    same "$(server_of "$1" environ | grep -c ^T_)" 5
}

@test "units: the server has the arguments and variables that were read" {
    guest runs_as_read db@shop.service
}

# With follow = no, only the unit's own request can have grown the pool.
restart_with_own_directory() {
    printf '%s\n' '[pool]' 'follow = no' >/etc/hugekeep/hugekeep.conf.d/manual.conf
    systemctl reload hugekeep
    hugekeep apply >/dev/null
    printf '%s\n' '[Service]' Environment=PGDATA=/var/lib/pgsql/15/data ExecStart= \
        "ExecStart=$1/postgres -D /data/moved -B 8192" >/etc/systemd/system/postgresql-15.service.d/moved.conf
    systemctl daemon-reload
    systemctl restart postgresql-15
}

@test "units: ask-for-unit goes by the -D of ExecStart, and not by PGDATA" {
    guest restart_with_own_directory $BIN
    guest hugekeep status --json | jq -en 'input | .pools[0].available == 0 and
        any(.clusters[]; .name == "/data/moved" and .shared_buffers_bytes == 67108864 and .pages == .mapped_pages)'
}

check_json() { hugekeep check --json || true; }

@test "units: unit-uncovered goes with its remedy, and the unit then starts on huge pages" {
    local remedy quoted
    guest sed -i s/=40MB/=80MB/ $ETC/forking.service
    remedy=$(guest check_json | jq -enr 'input.findings[] | select(.id == "unit-uncovered") | .remedy')
    mapfile -t quoted < <(grep -o '`[^`]*`' <<<"$remedy" | tr -d '`')
    [[ $remedy =~ to\ (/etc/[^ ]*/forking\.service\.d/[^ ]*\.conf) ]]
    guest sh -c 'mkdir -p "${1%/*}" && printf "%s\n" "$2" "$3" >"$1" && $4' - "${BASH_REMATCH[1]}" "${quoted[@]}"
    guest check_json | jq -en 'all(input.findings[]; .id != "unit-uncovered")'
    guest systemctl restart forking
    guest hugekeep status --json | jq -en 'any(input.clusters[];
        .name == "/data/forking" and .shared_buffers_bytes == 83886080 and .pages == .mapped_pages)'
}
