#!/usr/bin/env bats
# The forecast of a cluster's next start: every view shows the same, and the real start then goes that way.
# SEED and STARTS vary the random part.

load helpers
load check

setup() { tree_or_pools_setup; }
teardown() { pools_teardown; }

forecast() { field status "$1" next_start; }

# The value of each command and format, once each.
all_views() {
    {
        field status db next_start
        field plan db next_start
        { check --json --cluster db || true; } | jq -r '.clusters[].next_start'
        { hugekeep ask --json --cluster db || true; } | jq -r .next_start
        hugekeep status --format prometheus | sed -n 's/^hugekeep_cluster_next_start{cluster="db",next_start="\(.*\)"} 1/\1/p'
        hugekeep status | sed -nE 's/^db .* exactly +([^ ]+).*/\1/p'
    } 2>/dev/null | sort | uniq -c | xargs
}

# What a start, or a restart, really comes to. pg_ctl would take a second to notice a failure.
real_start() {
    local server
    [[ ! -f $T/home/db/postmaster.pid ]] || pg db stop -m immediate
    : >"$T/home/db.log"
    as "$OWNER" "$(<"$T/db.bin")/postgres" -D "$T/home/db" &>"$T/home/db.log" 3>&- &
    server=$!
    eventually is_up_or_gone "$server"
    if is_gone "$server"; then
        OUTCOME=fails
    elif on_huge_pages db; then
        OUTCOME=pool
    else
        OUTCOME=no-pool
    fi
}

is_up_or_gone() { is_gone "$1" || grep -q 'ready to accept connections' "$T/home/db.log"; }

# goes_as FORECAST [OUTCOME]
goes_as() {
    is "$(all_views)" "6 $1"
    field_is status db next_start_fails "$([[ $1 == fails ]] && echo true || echo false)"
    real_start
    is "$OUTCOME" "${2:-$1}"
}

@test "each of the four values is the same in every view, and comes true" {
    make_cluster db '' 'shared_buffers = 16MB' 'huge_pages = on'
    section db | configure
    contains "$(hugekeep plan)" "as it is now: fails (it would not start; \`hugekeep check\` says why); after \`hugekeep apply\` it has its pages"
    contains "$(hugekeep plan --cluster db -c shared_buffers=32MB)" \
        "as it is now: fails; so once it has these settings, run \`hugekeep ask --reserve --cluster db\`"
    goes_as fails
    append_conf db 'huge_pages = try'
    goes_as no-pool
    echo 50 >"$POOL/nr_overcommit_hugepages"
    goes_as on-demand pool
    hugekeep apply
    goes_as pool
}

@test "a start that would take a stopped neighbour's pages is forecast so, and is critical" {
    make_cluster db '' 'shared_buffers = 16MB' 'huge_pages = on'
    make_cluster other '' 'shared_buffers = 64MB' 'huge_pages = on'
    { section db && section other '[pool]' 'max_memory = 110MB'; } | configure
    hugekeep apply
    append_conf db 'shared_buffers = 64MB'
    is "$(finding_of db next-start-short severity)" critical
    contains "$(finding_of db next-start-short message)" 'would take pages'
    goes_as pool
}

@test "a server that is first seen in a rescue start is planned for as it ordinarily starts" {
    local options
    make_cluster db '' 'shared_buffers = 64MB' 'huge_pages = on'
    section db | configure
    for options in '-c huge_pages=off' '-c huge_pages=try -c shared_buffers=16MB'; do
        pg db start -o "$options"
        is "$(forecast db)" fails
        run -2 check --cluster db
        hugekeep apply
        goes_as pool
        pg db stop
        hugekeep release
        rm -r "$HUGEKEEP_RUNTIME_DIR"
    done
}

# bats test_tags=slow
@test "huge_pages = on with System V memory is forecast as each server takes it" {
    local bin
    for bin in $(all_bins); do
        [[ $("$bin/postgres" -V) != *' 1'[01].* ]] || continue
        make_cluster db "$bin" 'shared_buffers = 1MB' 'huge_pages = on' 'shared_memory_type = sysv'
        section db | configure
        if grep -q 'huge pages not supported with the current' "$bin/postgres"; then
            goes_as fails
        else
            goes_as no-pool
        fi
        clear_host
    done
}

@test "a former Patroni leader is planned for with the limits that it comes back with" {
    local need
    make_cluster db '' 'shared_buffers = 16MB'
    section db | configure
    need=$(field plan db pages --cluster db -c max_connections=1000)
    pg db start -o --max_connections=1000
    pg db stop
    as "$OWNER" mv "$T/home/db/postgresql.conf" "$T/home/db/postgresql.base.conf"
    printf '%s\n' "include 'postgresql.base.conf'" 'max_connections = 100' | as "$OWNER" tee "$T/home/db/postgresql.conf"
    field_is plan db pages "$need"
}

@test "tree: a segment larger than RAM and swap fails, whatever huge_pages says, unless the kernel promises anything" {
    for mode in try off; do
        tree_cluster 'shared_buffers = 20GB' "huge_pages = $mode"
        is "$(field status db next_start --root "$TREE")" fails
        is "$(finding_of db next-start-short severity)" critical
        lacks "$(finding_of db next-start-short message)" 'small pages'
    done
    contains "$(finding_of db next-start-short remedy)" "well under the host's 16GB of RAM"
    put /proc/sys/vm/overcommit_memory 2
    contains "$(finding_of db next-start-short message)" 'lets programs have 8GB, and only 380MB of that is left'
    put /proc/sys/vm/overcommit_memory 1
    is "$(field status db next_start --root "$TREE")" no-pool
    put /proc/sys/vm/overcommit_memory 0
    echo 'SwapTotal: 8388608 kB' >>"$TREE/proc/meminfo"
    is "$(field status db next_start --root "$TREE")" no-pool
}

@test "--cluster keeps to one cluster, by any of its names" {
    local command
    make_cluster db '' 'shared_buffers = 16MB'
    make_cluster broken '' 'work_mem = plenty'
    { section db && section broken; } | configure
    hugekeep apply
    run -2 check --cluster broken
    contains "$output" work_mem
    contains "${lines[0]}" 'next start: fails'
    is "$({ check --json --cluster db || true; } | jq -c '[.clusters, (.findings | map(.cluster | values))]')" \
        '[[{"name":"db","next_start":"pool"}],[]]'
    for command in status advise; do
        is "$(hugekeep "$command" --json --cluster "$T/home/db/" | jq -c '.clusters | map(.name)')" '["db"]'
        run -2 hugekeep "$command" --cluster nope
        contains "$output" 'no cluster "nope"'
    done
    run -3 check --cluster nope
}

@test "tree: a cluster that does not start at boot is judged once it is named" {
    put /etc/postgresql/15/spare/postgresql.conf "data_directory = '/spare'" 'huge_pages = on'
    put /etc/postgresql/15/spare/start.conf manual
    put /spare/PG_VERSION 15
    chown -R "$OWNER:" "$TREE/spare" "$TREE/etc/postgresql"
    finds
    for name in 15/spare 15-spare postgresql@15-spare.service; do
        run -2 check --cluster "$name"
        contains "$output" 'its next start will fail'
        run -1 hugekeep ask --root "$TREE" --cluster "$name"
        contains "$output" 'next start: fails'
    done
}

# The random part. Each draw goes through $DRAWN, since a subshell would not move $RANDOM on.

pick() { DRAWN=${*:1+RANDOM%$#:1}; }
one_in() { ((RANDOM % $1 == 0)); }

draw_settings() {
    local bin
    bin=$(<"$T/db.bin")
    pick on on try try off
    append_conf db "huge_pages = $DRAWN" "shared_buffers = $((1024 + RANDOM))kB" "max_connections = $((20 + RANDOM % 300))"
    if one_in 4; then append_conf db "shared_preload_libraries = 'pg_stat_statements'"; fi
    if one_in 15; then append_conf db 'work_mem = plenty'; fi
    # Older majors refuse these two, and so do some builds.
    if one_in 12; then append_conf db 'shared_memory_type = sysv'; fi
    if one_in 15 || { [[ $bin == "$DEBIAN_BIN" ]] && one_in 5; }; then append_conf db 'huge_page_size = 1GB'; fi
}

draw_host() {
    local need
    pick 'on_demand = pending' 'on_demand = always' 'follow = no'
    {
        section db
        if one_in 3; then section other "priority = $((RANDOM % 3 - 1))"; fi
        printf '[pool]\nmax_memory = %dMB\n%s\n' $((10 + RANDOM % 120)) "$DRAWN"
    } >"$T/drawn.conf"
    configure <"$T/drawn.conf"
    need=$(field plan db 'pages // 0')

    pick 0 $((need - 1)) "$need" "$need" $((need + RANDOM % 20))
    set_pool $((DRAWN > 0 ? DRAWN : 0))
    if one_in 4; then echo $((RANDOM % 30)) >"$POOL/nr_overcommit_hugepages"; fi
    pick nothing apply daemon
    [[ $DRAWN != apply ]] || hugekeep apply &>/dev/null || true
    if one_in 3 && (($(<"$POOL/free_hugepages") > $(<"$POOL/resv_hugepages"))); then
        hold_pages $((1 + RANDOM % ($(<"$POOL/free_hugepages") - $(<"$POOL/resv_hugepages"))))
    fi
    [[ $DRAWN != daemon ]] || start_daemon
}

clear_host() {
    stop_daemon
    [[ ! -f $T/home/db/postmaster.pid ]] || pg db stop -m immediate
    [[ -z ${HOLDER:-} ]] || { kill "$HOLDER" && { wait "$HOLDER" || true; }; }
    HOLDER=
    echo 0 | tee "$POOL"/nr_{,overcommit_}hugepages >/dev/null
    rm -rf "$HUGEKEEP_RUNTIME_DIR" "$T/home/db" "$T/daemon.log"
}

failed_growths() { grep htlb_buddy_alloc_fail /proc/vmstat; }

random_start() {
    local said failed
    make_cluster db "$1"
    # Some run already, with other settings than their next start has.
    if one_in 3; then
        set_pool $((RANDOM % 2 * 30))
        append_conf db "shared_buffers = $((1024 + RANDOM))kB"
        real_start
    fi
    draw_settings
    draw_host
    said=$(forecast db) failed=$(failed_growths)
    tail -n 8 "$T/home/db/postgresql.conf" >"$T/settings.log"
    hugekeep status >"$T/status.log"
    real_start
    echo "$said" >>"$T/said"
    if [[ $said != on-demand ]]; then
        is "$OUTCOME" "$said"
    elif [[ $failed == "$(failed_growths)" ]]; then
        is "$OUTCOME" pool
    fi
}

# bats test_tags=slow
@test "random settings, pools, holders and limits: each start goes as forecast, on every major" {
    local bins start
    mapfile -t bins < <(all_bins)
    make_cluster other '' 'shared_buffers = 16MB'
    for ((start = 0; start < ${STARTS:-40}; start++)); do
        RANDOM=$((${SEED:-1} + start))
        echo "SEED=$((${SEED:-1} + start))" >"$T/seed.log"
        random_start "${bins[(${SEED:-1} + start) % ${#bins[@]}]}"
        clear_host
    done
    echo "# $(sort "$T/said" | uniq -c | xargs)" >&3
    ((${STARTS:-40} < 40)) || is "$(sort -u "$T/said" | xargs)" 'fails no-pool on-demand pool'
}
