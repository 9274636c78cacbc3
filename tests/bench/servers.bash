# Servers that differ only in their pages, on pgbench's tables. The data is in memory, so no disk takes part.
# shellcheck source=common.bash
source "$(dirname "${BASH_SOURCE[0]}")/common.bash"

SCALE=${SCALE:-100}
[[ $SCALE =~ ^[1-9][0-9]*$ ]] || die "SCALE is pgbench's scale factor, such as 100"
FITTING_MB=$((SCALE * 16 + 16)) # the tables take 15MB for each step of the scale
BUFFERS_MB=$((SCALE * 17))
ROWS=$((SCALE * 100000))
SEGMENT_MB=$((FITTING_MB * 103 / 100 + 32))
CLIENTS=${CLIENTS:-$(($(nproc) > 32 ? 64 : $(nproc) * 2))}
[[ $CLIENTS =~ ^[1-9][0-9]*$ ]] || die "CLIENTS is a number of connections, such as 4"
THREADS=$((CLIENTS < $(nproc) ? CLIENTS : $(nproc)))
export PGUSER=postgres PGDATABASE=postgres

# reserve SERVERS_ON_2MB SERVERS_ON_1GB: fails if either pool is short.
reserve() {
    {
        printf '[pool]\ndrop_caches = always\n[reserve a]\npage_size = 2MB\nsize = %dMB\n' $(($1 * SEGMENT_MB))
        (($2 == 0)) || printf '[reserve b]\npage_size = 1GB\nsize = %dMB\n' $(($2 * SEGMENT_MB))
    } | configure_only
    hugekeep apply >"$T/apply.log" 2>&1
}

# make_data COPIES SERVERS_ON_SMALL_PAGES: $IN_MEMORY/0 and so on.
make_data() {
    local i needed_mb=$((($1 + $2) * SEGMENT_MB * 11 / 10))
    (($(awk '/^MemAvailable/ { print $2 }' /proc/meminfo) / 1024 > needed_mb)) ||
        die "needs ${needed_mb}MB beside the pools; lower SCALE from $SCALE"
    IN_MEMORY=$(mktemp -d /dev/shm/hugekeep-bench.XXXXXX)
    chown "$OWNER" "$IN_MEMORY"
    make_cluster template "$DEBIAN_BIN" "autovacuum = off" "full_page_writes = off" "wal_level = minimal" \
        "max_wal_senders = 0" "checkpoint_timeout = 1h" "jit = off"
    cp -a "$T/home/template" "$IN_MEMORY/0"
    start_server off "$IN_MEMORY/0" "$FITTING_MB"
    "$DEBIAN_BIN/pgbench" -h "$T/home/off" -i -q -s "$SCALE" 2>"$T/pgbench.log"
    stop_server off
    for ((i = 1; i < $1; i++)); do cp -a "$IN_MEMORY/0" "$IN_MEMORY/$i"; done
}

declare -A SERVERS

# start_server VARIANT DATA_DIRECTORY BUFFERS_MB: with huge_pages=on, a server that starts has its pages.
start_server() {
    local prefix=() pages=(-c huge_pages=on -c huge_page_size=2MB)
    case $1 in
    off | control | small | converted) pages=(-c huge_pages=off) ;;
    1GB) pages=(-c huge_pages=on -c huge_page_size=1GB) ;;
    2MB+code) prefix=("$T/hugekeep" exec --huge-text --) ;;
    2MB+code+heap) prefix=(env GLIBC_TUNABLES=glibc.malloc.hugetlb=1 "$T/hugekeep" exec --huge-text --) ;;
    best) prefix=("$T/hugekeep" exec --tune --) ;;
    mixed | no-pool) prefix=("$T/hugekeep" exec --) pages=(-c huge_pages=try -c huge_page_size=2MB) ;;
    esac
    install -d -o "$OWNER" "$T/home/$1"
    setpriv --reuid "$OWNER" --regid "$OWNER" --init-groups "${prefix[@]}" "$DEBIAN_BIN/postgres" -D "$2" \
        -k "$T/home/$1" -c "shared_buffers=$3MB" "${pages[@]}" >"$T/$1.log" 2>&1 &
    SERVERS[$1]=$!
    eventually sql "$1" 'select 1'
}

stop_server() {
    kill -INT "${SERVERS[$1]}"
    wait "${SERVERS[$1]}"
    unset "SERVERS[$1]"
}

stop_servers() {
    local variant
    for variant in "${!SERVERS[@]}"; do stop_server "$variant"; done
}

# The share of a server's code that the kernel maps with huge pages, by its own account and not hugekeep's.
code_percent() {
    local start end range huge_kb covered=0 from to
    read -r start end < <(cut -d ' ' -f 26,27 "/proc/$1/stat")
    while read -r range huge_kb; do
        from=$((16#${range%-*})) to=$((16#${range#*-}))
        ((huge_kb * 1024 == to - from && from < end && to > start)) || continue
        covered=$((covered + (to < end ? to : end) - (from > start ? from : start)))
    done < <(awk '/^[0-9a-f]+-/ { range = $1 }
        /^(AnonHugePages|FilePmdMapped|ShmemPmdMapped):/ && $2 { print range, $2 }' "/proc/$1/smaps")
    calculate "100 * $covered / ($end - $start)"
}

# touch_rows ROWS [STEP]: a query that reads each page of the table and of its index up to that row.
touch_rows() {
    echo "select sum((select abalance from pgbench_accounts where aid = a)) from generate_series(1, $1, ${2:-50}) a;"
}

# of_backends VARIANT FILE [PGREP_FLAG...]: that file in /proc, for each of the postmaster's children.
of_backends() { pgrep -P "${SERVERS[$1]}" "${@:3}" | sed "s|.*|/proc/&/$2|" | xargs cat; }

# share_data VARIANT...: each server has its own directory, but for the large table and its index. Nothing that uses
# this writes to those.
share_data() {
    local variant path file
    printf '%s\n' "shared_buffers = ${BUFFERS_MB}MB" "max_connections = 220" >>"$IN_MEMORY/0/postgresql.conf"
    start_server small "$IN_MEMORY/0" "$BUFFERS_MB"
    sql small "vacuum freeze"
    sql small "select pg_relation_filepath(oid) from pg_class where relname like 'pgbench_accounts%'" >"$T/paths"
    stop_servers
    mkdir "$IN_MEMORY/shared"
    while read -r path; do
        for file in "$IN_MEMORY/0/$path"{,.*}; do [[ ! -f $file ]] || mv "$file" "$IN_MEMORY/shared/"; done
    done <"$T/paths"
    for variant; do
        cp -a "$IN_MEMORY/0" "$IN_MEMORY/$variant"
        ln "$IN_MEMORY"/shared/* "$IN_MEMORY/$variant/$(dirname "$(head -n 1 "$T/paths")")/"
    done
}

# section_of VARIANT [LINE...]
section_of() {
    printf '%s\n' "[cluster $1]" "data_directory = $IN_MEMORY/$1" "postgres = $DEBIAN_BIN/postgres" "${@:2}"
}

# Fills the buffers, and tells what that backend's smaps then show of the segment.
backing() {
    sql "$1" "$(touch_rows "$ROWS") select pg_read_file('/proc/self/smaps')" | awk '
        /^[0-9a-f]+-[0-9a-f]+ / { kind = $2 == "rw-s" ? $6 : "" }
        kind == "/anon_hugepage" && $1 == "Size:" { pool += $2 }
        kind == "/dev/zero" { other[$1] += $2 }
        END {
            thp = other["ShmemPmdMapped:"]
            is_thp = other["Rss:"] - thp <= 2048 + thp / 20 # the last 2MB may not be whole
            share = 100 * pool / (pool + other["Size:"])
            if (share == 100) print "pool"
            else if (share >= 92 && share <= 98 && is_thp) print "mixed"
            else if (!pool && !thp) print "small"
            else if (!pool && is_thp) print "thp"
            else printf "%d%% pool, and %dkB of THP in %dkB of other pages\n", share, thp, other["Rss:"]
        }'
}

has_backing() {
    local found
    found=$(backing "$1")
    [[ $found == "$2" ]] || die "$1: its backing is $found, not $2; VARIANTS can leave it out"
}

# start VARIANT BACKING
start() {
    start_server "$1" "$IN_MEMORY/$1" "$BUFFERS_MB"
    has_backing "$1" "$2"
}

grow_pool() { set_pool "$1" && pool_is "$1"; }

# A request reads 200 random rows.
write_request() {
    echo "select sum(abalance) from pgbench_accounts
where aid = any (array(select 1 + (random() * $((ROWS - 1)))::int from generate_series(1, 200)));" >"$T/request.sql"
}

# connect_for_each_request VARIANT SECONDS: the alarm is how pgbench learns that time is up.
connect_for_each_request() {
    timeout --foreground --preserve-status -s ALRM "$2" "$DEBIAN_BIN/pgbench" -h "$T/home/$1" -n -j "$THREADS" \
        -C -c "$CLIENTS" -T 60 -f "$T/request.sql"
}

# The transactions a second in pgbench's output.
tps() { awk '$1 == "tps" { print $3; found = 1 } END { exit !found }'; }
