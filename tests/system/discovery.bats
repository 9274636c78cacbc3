#!/usr/bin/env bats
# Which clusters are found: layouts in a made-up tree, and running servers on this machine.

load helpers

setup() {
    sandbox_setup
    R=$T/tree
    put /proc/meminfo "MemTotal: 16777216 kB" "MemAvailable: 15000000 kB" "Hugepagesize: 2048 kB"
}

teardown() { sandbox_teardown; }

put() { mkdir -p "$(dirname "$R$1")" && printf '%s\n' "${@:2}" >"$R$1"; }
data() { put "$1/PG_VERSION" "$2" && put "$1/postgresql.conf" "shared_buffers = ${3:-1GB}"; }

debian() {
    put "/etc/postgresql/$1/postgresql.conf" "data_directory = '/srv/$1'" "shared_buffers = 1GB"
    put "/srv/$1/PG_VERSION" "${1%/*}"
}

in_tree() {
    "$T/hugekeep" plan --root "$R" --json 2>/dev/null | jq -r "[.clusters[] | $1] | join(\" \")"
}

@test "every distribution's layout is found" {
    debian 15/main
    data /var/lib/pgsql/16/data 16
    data /var/lib/pgsql/data 13
    data /var/lib/postgres/data 17
    data /var/lib/postgresql/14/data 14
    data /var/lib/postgresql/data 12
    data /var/lib/postgresql/18/docker 18
    is "$(in_tree '.version' | xargs -n 1 | sort | xargs)" "12 13 14 15 16 17 18"
    is "$(in_tree 'select(.granted and .sizing == "estimate") | "x"')" "x x x x x x x"
    is "$(in_tree 'select(.version == 15) | .name, .data_directory')" "15/main /srv/15/main"
    is "$(in_tree 'select(.version == 16) | .name')" /var/lib/pgsql/16/data
}

@test "a cluster that is found twice counts once" {
    data /var/lib/pgsql/data 16
    put /etc/sysconfig/postgresql 'POSTGRES_DATADIR="~postgres/data"'
    mkdir -p "$R/var/lib/postgres"
    ln -s ../pgsql/data "$R/var/lib/postgres/data"
    put /etc/hugekeep/hugekeep.conf "[cluster mine]" "data_directory = /var/lib/postgres/data/"
    is "$(in_tree .name)" mine
}

@test "what does not start at boot gets no pages" {
    debian 14/old
    put /etc/postgresql/14/old/start.conf "# comment" "manual"
    debian 15/main
    put /etc/postgresql/15/main/start.conf "auto"
    for version in 16 17; do
        data "/var/lib/pgsql/$version/data" "$version"
        put "/usr/lib/systemd/system/postgresql-$version.service" '[Service]' \
            "ExecStart=/usr/pgsql-$version/bin/postgres -D /var/lib/pgsql/$version/data"
    done
    put /etc/systemd/system/multi-user.target.wants/postgresql-17.service
    is "$(in_tree 'select(.granted) | .version')" "17 15"
    is "$(in_tree 'select(.reason_id == "not-started-at-boot") | .version')" "16 14"

    put /var/lib/pgsql/16/data/patroni.dynamic.json '{}'
    is "$(in_tree 'select(.granted) | .version')" "16 17 15"
}

@test "Debian's pg_ctl.conf beats the files, and huge_pages = off or sysv needs no pages" {
    debian 15/a && debian 15/b && debian 15/c
    put /etc/postgresql/15/a/pg_ctl.conf "pg_ctl_options = '-t 90 -o \"-c shared_buffers=2GB\"'"
    put /srv/15/b/postgresql.auto.conf "huge_pages = 'off'"
    put /srv/15/c/postgresql.auto.conf "shared_memory_type = 'sysv'"
    is "$(in_tree '.shared_buffers_bytes / 1073741824, .reason_id // "-"')" "2 - 1 huge-pages-off 1 sysv"
    is "$(in_tree 'select(.pages == 0) | .name')" "15/b 15/c"
}

@test "a line that pg_ctlcluster refuses is named, and is not quoted" {
    debian 15/a
    for file in environment pg_ctl.conf; do
        for line in LD_PRELOAD=/secret.so "export A='secret'" 'A = "secret"' "A = 'secret" 'secret =' $'\xef\xbb\xbfA = secret'; do
            put "/etc/postgresql/15/a/$file" '# a comment' "$line"
            is "$(in_tree .reason_id)" config-error
            contains "$(in_tree .reason)" "/etc/postgresql/15/a/$file:2: pg_ctlcluster refuses this line"
            run -1 grep secret <<<"$(in_tree tojson)"
        done
        put "/etc/postgresql/15/a/$file" '' $'LANG C.UTF-8\r' 'A=1.2.3 # x' "B = 'it''s \\'so\\' # x'" "C=''" 'D = a.b' \
            "include_if_exists 'more'"
        is "$(in_tree .granted)" true
    done
}

@test "Debian's files are read on past what only pg_ctlcluster takes, and into their includes" {
    debian 15/a
    for line in 'TZ = Etc/GMT+1' 'A=1.2.3' "include 'missing'"; do
        put /etc/postgresql/15/a/pg_ctl.conf "$line" "pg_ctl_options = '-o \"-c shared_buffers=2GB\"'"
        is "$(in_tree '.shared_buffers_bytes / 1073741824')" 2
    done
    put /etc/postgresql/15/a/environment "include 'more'"
    put /etc/postgresql/15/a/more "export A='b'"
    contains "$(in_tree .reason)" "/etc/postgresql/15/a/more:1: pg_ctlcluster refuses this line"
}

@test "the page size is the kernel's" {
    put /proc/meminfo "MemTotal: 16777216 kB" "MemAvailable: 15000000 kB" "Hugepagesize: 524288 kB"
    debian 15/main
    is "$(in_tree '.page_bytes, .pages')" "536870912 3"
    run -0 "$T/hugekeep" plan --root "$R" --format cmdline
    is "${lines[0]}" "default_hugepagesz=512M hugepagesz=512M hugepages=3"
}

@test "a kernel with no hugetlb is named as the cause" {
    put /proc/meminfo "MemTotal: 16777216 kB" "MemAvailable: 15000000 kB"
    debian 15/main
    run -1 "$T/hugekeep" plan --root "$R"
    contains "$output" CONFIG_HUGETLBFS
    contains "$output" "no transparent huge pages"
}

@test "the two-line config describes one cluster, with PostgreSQL or without, and refuses several" {
    put /etc/hugekeep/hugekeep.conf "shared_buffers = 8GB" "extension_overhead = 300MB"
    is "$(in_tree '.name, .granted, .pages == ((.segment_bytes + 314572800) / 2097152 | ceil)')" "default true true"
    alone=$(in_tree .pages)
    for bin in $(all_bins); do
        real=$(hugekeep plan --json --memory 64GB --postgres "$bin/postgres" -c shared_buffers=8GB | jq '.clusters[0].pages')
        ((alone >= real + 150))
    done

    debian 15/main
    is "$(in_tree '.name, .shared_buffers_bytes')" "15/main 8589934592"
    debian 16/main
    run -2 "$T/hugekeep" plan --root "$R"
    contains "$output" "hugekeep.conf:1:"
    contains "$output" "[cluster NAME]"
}

@test "a section amends by name, and a misspelt name reserves nothing" {
    debian 15/main
    put /etc/hugekeep/hugekeep.conf "[cluster 15/main]" "options = -c shared_buffers=3GB" "[cluster 15/mian]" "priority = 1"
    is "$(in_tree '.name, .shared_buffers_bytes // .reason_id')" "15/main 3221225472 15/mian no-such-cluster"
}

@test "a hand-started server is found with its command line, and only its user's gets pages" {
    make_cluster a "" "huge_pages = off"
    pg a start -o "-B 40000 --max-connections=321"
    field_is plan "$T/home/a" running true
    field_is plan "$T/home/a" shared_buffers_bytes $((40000 * 8192))
    field_is status "$T/home/a" pid "$(postmaster a)"
    field_is status "$T/home/a" on_huge_pages false

    OWNER=$NEIGHBOUR configure </dev/null
    field_is plan "$T/home/a" reason_id other-user
    field_is plan "$T/home/a" segment_bytes null
}

@test "a stopped cluster is sized with its last command line only where that is larger" {
    make_cluster a "" "huge_pages = off"
    section a | configure
    pg a start -o "-c shared_buffers=16MB" && pg a stop
    field_is plan a shared_buffers_bytes $((128 << 20))
    sed -i '/^huge_pages/d' "$T/home/a/postgresql.conf"
    field_is plan a shared_buffers_bytes $((128 << 20))
    sed -i s/16MB/512MB/ "$T/home/a/postmaster.opts"
    field_is plan a shared_buffers_bytes $((512 << 20))
}

@test "a server in a container is not a cluster of the host" {
    make_cluster a "" "huge_pages = off"
    unshare --pid --fork --mount-proc --kill-child setpriv --reuid "$OWNER" --regid "$OWNER" --clear-groups \
        --pdeathsig KILL "$DEBIAN_BIN/postgres" -D "$T/home/a" &>"$T/contained.log" 3>&- &
    end_later $!
    eventually sql a "select 1"
    has_no_cluster plan "$T/home/a"
}

@test "a stale postmaster.pid is not a running server" {
    make_cluster a "" "huge_pages = off"
    pg a start
    cp -a "$T/home/a" "$T/home/copy" 2>/dev/null || true
    cp "$T/a.bin" "$T/copy.bin"
    section copy | configure
    field_is plan copy running false
    field_is plan "$T/home/a" running true
}

@test "what may be a typo is planned for, with a warning" {
    debian 15/main
    put /etc/hugekeep/hugekeep.conf "[cluster main]" "shared_buffers = 1GB" "[cluster b]" "data_directory = /srv/typo" \
        "[discovery]" "users = postgres postgers"
    run -0 "$T/hugekeep" plan --root "$R"
    contains "$output" 'hugekeep.conf:1: no cluster is named "main"'
    contains "$output" "hugekeep.conf:3: no cluster is in /srv/typo yet"
    contains "$output" 'there is no user "postgers"'
}
