#!/usr/bin/env bats
# What each release offered is all still there. A test lists what the program does, one fact a line, and finds
# in that list every line that was recorded from a release. More lines are fine.
# tests/data/released/ has the questions (*.in), and a folder of answers for each release, named by its commit.
# With RECORD=COMMIT, and BUILD set to a build of that commit, the tests write that folder.
# shellcheck disable=SC2016,SC2030,SC2031,SC2153,SC2154 # jq expands its own; run and the helpers set the rest

load helpers
load check

DATA=$BATS_TEST_DIRNAME/../data/released
COMMANDS=(plan apply serve status check ask release exec bench advise convert)

setup() { tree_or_pools_setup; }
teardown() { pools_teardown; }

# still_offers NAME: the facts are in $T/facts.
still_offers() {
    local missing recorded
    LC_ALL=C sort -u -o "$T/facts" "$T/facts"
    [[ -z ${RECORD:-} ]] || install -D -m 644 "$T/facts" "$DATA/$RECORD/$1.txt"
    for recorded in "$DATA"/*/; do
        [[ -s $recorded$1.txt ]]
        missing=$(LC_ALL=C comm -23 "$recorded$1.txt" "$T/facts")
        [[ -z $missing ]] || { printf 'No longer offered, of %s:\n%s\n' "$recorded" "$missing" >&2 && return 1; }
    done
}

questions() { sed '/^#/d; /^$/d' "$DATA/$1.in"; }
status_of() { "$@" </dev/null &>/dev/null && echo 0 || echo $?; }

# A running cluster on its pages, beside a reserve.
serve_db() {
    make_cluster db '' 'shared_buffers = 16MB' 'huge_pages = on'
    section db '[pool]' 'max_memory = 200MB' '[reserve vm]' 'size = 8MB' | configure
    hugekeep apply >/dev/null
    pg db start
}

@test "tree: commands, flags and formats are in the help" {
    local command
    for command in "${COMMANDS[@]}"; do
        hugekeep --help | grep -Eo "^ +$command " | xargs
        hugekeep "$command" --help >"$T/help"
        sed -En "s/^ +((-.), )? *(--[a-z-]+)( [A-Z=]+\b)? .*/$command \3 \2 \4/p" "$T/help" | sed -E 's/ [A-Z=]+$/ VALUE/'
        grep -e --format.FORMAT "$T/help" | grep -Eo '[a-z]+(\|[a-z]+)+' | tr '|' '\n' | sed "s/^/$command --format /"
    done | tr -s ' ' | sed 's/ $//' >"$T/facts"
    still_offers flags
}

# bats test_tags=slow
@test "command lines have their exit codes" {
    local line
    serve_db
    mkdir "$T/empty"
    printf '[reserve vm]\nsize = 1GB\n[pool]\nmax_memory = 200MB\n[discovery]\nenabled = no\n' >short.conf
    echo 'typo = 1' >broken.conf
    ln -s "$DEBIAN_BIN" bin
    make_tree
    while read -r line; do
        # shellcheck disable=SC2086 # a command line
        echo "$(status_of "$T/hugekeep" --config hugekeep.conf $line) $line"
    done < <(questions commands) >"$T/facts"
    still_offers commands
}

@test "tree: config keys and their values are taken, or refused, as they were" {
    local section setting
    while read -r section setting; do
        case $section in
            none) echo "$setting" ;;
            cluster) printf '[cluster one]\n%s\n' "$setting" ;;
            reserve) printf '[reserve one]\n%s\n' "$setting" && { [[ $setting == size* ]] || echo 'size = 1GB'; } ;;
            *) printf '[%s]\n%s\n' "$section" "$setting" ;;
        esac >"$T/hugekeep.conf"
        echo "$(status_of hugekeep plan --root "$TREE" | sed 's/[01]/takes/; s/2/refuses/') $section $setting"
    done < <(questions config) >"$T/facts"
    still_offers config
}

# shape LABEL: each member of the JSON on stdin, and its type where it is not null.
shape() {
    jq -r --arg name "$1" 'paths as $path | (getpath($path) | type) as $type
        | "\($name) " + ($path | map(if type == "number" then "[]" else ".\(.)" end) | add)
        | ., select($type != "null") + " \($type)"'
}

# shape_of COMMAND [FLAG...]
shape_of() { { hugekeep "$@" --json 2>/dev/null || true; } | shape "$1"; }

# A host on which nearly everything that can be null is not.
troubled_tree() {
    make_tree
    tree_cluster 'huge_pages = on'
    tree_server 0
    put /sys/devices/system/node/has_memory 0
    put /sys/devices/system/node/online 0
    tree_pool 2048 "$PAGES" 0 0
    tree_pool 1048576 0 0 0
    put /sys/fs/cgroup/db/hugetlb.2MB.max $((40 << 20))
    put /proc/sys/vm/overcommit_memory 2
    put /proc/4000001/stat '4000001 (postgres) S 1 0'
    put /proc/4000001/status 'Uid: 999' $'NSpid:\t4000001\t1'
    put /proc/4000001/cgroup 0::/db
    put /etc/systemd/system/db.service '[Service]' "User=$OWNER" 'ExecStart=/usr/bin/postgres -D /db'
    mkdir "$TREE/etc/systemd/system/multi-user.target.wants"
    ln -s ../db.service "$TREE/etc/systemd/system/multi-user.target.wants/"
    put /broken/PG_VERSION 15
    put /broken/postgresql.conf 'shared_buffers = plenty'
    chown -R "$OWNER:" "$TREE/broken"
    printf '%s\n' '[kernel]' 'shm_group = no-such-group' '[cluster db]' 'data_directory = /db' '[cluster broken]' \
        'data_directory = /broken' '[reserve vm]' 'size = 1TB' | configure
}

@test "every command's JSON has its members, with their types" {
    {
        make_cluster db '' 'shared_buffers = 16MB' 'huge_pages = on'
        section db '[pool]' 'max_memory = 200MB' '[reserve vm]' 'size = 8MB' | configure
        echo never >"$THP"
        shape_of plan
        shape_of apply
        pg db start
        shape_of status
        shape_of ask --cluster db
        shape_of ask --size 1GB
        "$DEBIAN_BIN/pgbench" -n -h "$T/home/db" -U postgres postgres -C -T 3 -f <(echo 'select pg_sleep(0.02)') >/dev/null 3>&- &
        shape_of advise --for 2s
        wait $!
        shape_of plan --cluster db --fit 100MB
        echo never >"$THP"
        shape_of bench --up-to 16kB
        pg db stop
        shape_of release

        # Outside the pool, beside a holder that is no cluster.
        hugekeep apply >/dev/null
        hold_pages "$(pool)"
        append_conf db 'huge_pages = try'
        pg db start
        hugekeep apply >/dev/null
        shape_of status
        shape_of advise --for 1s
        shape_of convert --cluster db
        pg db stop

        troubled_tree
        for command in plan status check apply; do shape_of "$command" --root "$TREE" --runtime-dir "$T/run-of-tree"; done
        echo 'typo = 1' >>"$T/hugekeep.conf"
        shape_of status --root "$TREE"
        shape_of check --root "$T/home"
    } >"$T/all"
    # What the machine may lack, a real cache, a NUMA node or units, is no fault of the program's.
    grep -vE '^(bench .cache_bytes|release .pools\[\].nodes)\[\]|^status .pools\[\].holders\[\].unit ' "$T/all" >"$T/facts"
    still_offers json

    # And none of them has gained a second type.
    prints_nothing awk 'NF == 3 && NR == FNR { type[$1, $2] = $3 } NF == 3 && ($1, $2) in type && type[$1, $2] != $3' \
        <(cat "$DATA"/*/json.txt) "$T/facts"
}

# ids SCENE: the findings, and the reasons of plan and status, on the tree as it is.
ids() {
    local command
    findings | jq -r --arg scene "$1" '.[] | "\($scene): finding \(.id)"'
    for command in plan status; do
        { hugekeep "$command" --root "$TREE" --json 2>/dev/null || true; } | jq -r --arg scene "$1: $command" \
            '(.clusters[], .reserves[]) | (.reason_id, .sizing_problem_id) | values | "\($scene) \(.)"'
    done
}

# with_config SCENE LINE...: the lines follow db's section.
with_config() {
    printf '%s\n' '[cluster db]' 'data_directory = /db' "${@:2}" | configure
    ids "$1"
}

# with_setting SETTING...
with_setting() {
    tree_cluster "$@"
    ids "$*"
}

@test "tree: findings and reasons have their ids" {
    {
        with_setting 'huge_pages = off'
        with_setting 'shared_memory_type = sysv'
        with_setting 'huge_page_size = 4MB'
        with_setting 'huge_page_size = 1GB'
        with_setting 'shared_buffers = plenty'
        with_setting 'shared_buffers = 15GB'
        with_setting 'shared_buffers = 11500MB'
        with_setting 'shared_buffers = 1GB'
        with_config disabled 'enabled = no'
        with_config 'stray section' '[cluster typo]' 'priority = 1'
        with_config reserve '[reserve vm]' 'size = 1TB'
        with_config knobs '[kernel]' 'thp = never' 'shm_group = no-such-group'
        with_config typo 'typo = 1'
        put /proc/sys/vm/overcommit_memory 2
        with_config 'strict overcommit'
        put /proc/sys/vm/overcommit_memory 0
        put /proc/cmdline 'hugekeep=off hugepages=1'
        tree_pool 2048 7000 7000
        with_config 'pool from the command line'
        put /proc/cmdline ro

        tree_cluster
        tree_server 0
        put "$POOL/surplus_hugepages" 1
        ids surplus
        put "$POOL/surplus_hugepages" 0
        put /sys/fs/cgroup/db/hugetlb.2MB.max 0
        ids cgroup
        rm "$TREE/sys/fs/cgroup/db/hugetlb.2MB.max"
        put /sys/devices/system/node/has_memory 0-1
        put /sys/devices/system/node/online 0-1
        tree_pool 2048 0 0 0 && tree_pool 2048 "$PAGES" 0 1 && tree_pool 1048576 0 0 0 && tree_pool 1048576 0 0 1
        ids 'another node'
        sed -i 1,2d "$TREE/proc/4000000/smaps"
        ids 'small pages'

        rm -r "$TREE"/{proc/4000000,db/postmaster.pid,sys/kernel/mm/hugepages}
        sed -i /^Hugepagesize/d "$TREE/proc/meminfo"
        ids 'no pools'
        make_tree
        put /etc/postgresql/15/manual/postgresql.conf ''
        put /etc/postgresql/15/manual/start.conf manual
        put /etc/postgresql/15/others/postgresql.conf ''
        chown -R "$OWNER:" "$TREE/etc/postgresql"
        chown -R "$NEIGHBOUR:" "$TREE/etc/postgresql/15/others"
        configure </dev/null
        ids 'not served'
    } >"$T/facts"
    still_offers ids
}

# Those that take a daemon, a fight or a short kernel are brought about by other files' tests.
@test "tree: every id of a finding or a reason is still a string in the program" {
    local id
    tr '\0' '\n' <"$T/hugekeep" | LC_ALL=C grep -aoE '[a-z-]+$' >"$T/strings"
    # The linker keeps a string that ends another only once.
    while read -r id; do
        if grep -q -- "$id\$" "$T/strings"; then echo "$id"; fi
    done < <(questions all-ids) >"$T/facts"
    still_offers all-ids
}

# members INTERFACE: "type Pool total: int", "method Ask in cluster: ?string", and so on.
members() {
    call org.varlink.service.GetInterfaceDescription "{\"interface\":\"$1\"}" | jq -r '.parameters.description
        | gsub("#[^\n]*"; "") | gsub("\\s+"; " ")
        | capture("(?<kind>type|method|error) (?<name>\\w+) ?\\((?<in>[^)]*)\\)( ?-> ?\\((?<out>[^)]*)\\))?"; "g")
        | "\(.kind) \(.name)" as $head
        | def list($side): split(",")[] | gsub(" "; "") | select(. != "") | "\($head) \($side)\(.)";
          $head, (.in | list("")), (.out // "" | list("-> "))'
}

@test "the socket has its methods, their members and their errors" {
    local user method parameters
    serve_db
    start_daemon
    {
        members io.hugekeep
        members org.varlink.service
        while read -r user method parameters; do
            call "$method" "${parameters//DATA/$T/home/db}" "$user" >"$T/reply"
            jq -r --arg call "$user $method $parameters" '"call \($call): \(.error // "answers")"' "$T/reply"
            jq -r --arg call "$method" '"reply \(.error // $call) \(.parameters | keys[])"' "$T/reply"
        done < <(questions calls)
    } >"$T/facts"
    [[ $(<"$HUGEKEEP_RUNTIME_DIR/hugekeep.pid") == "$DAEMON" ]]
    still_offers socket
}

# Each sample without its values, and each type.
metrics() {
    hugekeep status --format prometheus "$@" | sed -En 's/^# TYPE //p; t; /^[a-z]/{s/="([^"\\]|\\.)*"//g; s/ [^ ]+$//p}'
}

@test "the metrics have their names, types and labels" {
    serve_db
    { metrics && troubled_tree && metrics --root "$TREE" --runtime-dir "$T/run-of-tree"; } >"$T/facts"
    still_offers metrics
}

@test "the library reads its variables" {
    local setting
    cp "$TOOLS/map_pages" "$T/postgres"
    start_daemon
    for setting in HUGEKEEP_{TOUCH={auto,always,never,odd},{TEXT,TUNE}={0,1,odd},TIMEOUT={5,0.5,odd}}; do
        run -0 --separate-stderr env HUGEKEEP_TOUCH=never "$setting" "LD_PRELOAD=$T/libhugekeep.so" "$T/postgres" mmap 1
        if [[ $stderr == *"${setting%=*}:"* ]]; then echo "$setting is refused"; else echo "$setting is taken"; fi
        [[ $setting != *=always && $setting != *=never ]] || echo "$setting: $output"
    done >"$T/facts"
    for setting in empty run; do
        echo "HUGEKEEP_RUNTIME_DIR=$setting: $(status_of env "HUGEKEEP_RUNTIME_DIR=$T/$setting" \
            "LD_PRELOAD=$T/libhugekeep.so" "$T/postgres" mmap 20)"
    done >>"$T/facts"
    still_offers library
}

# The files that a release has left are the input of the rest. What they look at afterwards is public.

is_recording() { [[ ${RECORD:-} == "$RELEASE" ]]; }

# record FILE [NAME]: from the runtime directory, with /sandbox for the test's directory.
record() { sed "s,$T,/sandbox,g" "$HUGEKEEP_RUNTIME_DIR/$1" >"$DATA/$RELEASE/${2:-$1}"; }

# replay FILE [FILTER] [NAME]: back into it, for this machine's user and PostgreSQL.
replay() {
    mkdir -p "$HUGEKEEP_RUNTIME_DIR"
    sed "s,/sandbox,$T,g; s,/usr/lib/postgresql/[0-9]*/bin,$DEBIAN_BIN,g" "$DATA/$RELEASE/${3:-$1}" |
        jq --argjson uid "$(id -u "$OWNER")" --argjson gid "$(id -g "$OWNER")" \
            "(.. | objects | select(.data_directory? // \"\" | length > 0)) += { uid: \$uid, gid: \$gid } | ${2:-.}" \
            >"$HUGEKEEP_RUNTIME_DIR/$1"
}

brings_back_a_cluster() {
    local segment
    make_cluster db '' 'shared_buffers = 16MB'
    if is_recording; then
        pg db start && hugekeep apply && pg db stop && hugekeep apply
        record state.json
        rm -r "$HUGEKEEP_RUNTIME_DIR"
        set_pool 0
    fi
    touch -c -d 2001-01-01 "$T/home/db/postmaster.opts"
    append_conf db "shared_buffers = '1G"
    replay state.json '.boot_id += "-earlier"'
    segment=$(jq '.clusters[0].segment_bytes' "$DATA/$RELEASE/state.json")
    run -0 --separate-stderr hugekeep apply --json
    is "$(jq -c '.clusters[] | select(.managed) | [.name, .sizing, .segment_bytes, .granted]' <<<"$output")" \
        "[\"$T/home/db\",\"last\",$segment,true]"
    pool_is $(((segment + (2 << 20) - 1) >> 21))
}

@test "bbbfe05's state.json brings back a cluster that nothing else tells of, with its last size" {
    RELEASE=bbbfe05 brings_back_a_cluster
}

@test "c40eb50's state.json brings back a cluster that nothing else tells of, with its last size" {
    RELEASE=c40eb50 brings_back_a_cluster
}

starts_on_last_good() {
    if is_recording; then
        printf '[reserve vm]\nsize = 8MB\n' | configure
        hugekeep apply && hugekeep release
        record last-good-given.json
        rm -r "$HUGEKEEP_RUNTIME_DIR"
    fi
    echo 'typo = 1' >"$T/hugekeep.conf"
    replay last-good-given.json
    start_daemon
    pool_is 4
}

@test "the daemon starts on the last good config that bbbfe05 was given with --config" {
    RELEASE=bbbfe05 starts_on_last_good
}

@test "the daemon starts on the last good config that c40eb50 was given with --config" {
    RELEASE=c40eb50 starts_on_last_good
}

last_good_stands_in() {
    if is_recording; then
        put /etc/hugekeep/hugekeep.conf '[reserve vm]' 'size = 8MB' '[kernel]' 'thp = keep'
        put /etc/hugekeep/hugekeep.conf.d/more.conf '[reserve vm]' 'size = 12MB'
        tree_pool 2048 6 6
        "$T/hugekeep" apply --root "$TREE"
        record last-good.json
        rm -r "$HUGEKEEP_RUNTIME_DIR" "$TREE/etc/hugekeep"
    fi
    put /etc/hugekeep/hugekeep.conf 'typo = 1'
    replay last-good.json
    run -2 --separate-stderr "$T/hugekeep" status --root "$TREE" --json
    is "$(jq -c '[.thp_wanted, (.reserves[] | .name, .pages)]' <<<"$output")" '[null,"vm",6]'
}

@test "tree: bbbfe05's last good config of /etc/hugekeep stands in for a broken one, with its drop-ins" {
    RELEASE=bbbfe05 last_good_stands_in
}

@test "tree: c40eb50's last good config of /etc/hugekeep stands in for a broken one, with its drop-ins" {
    RELEASE=c40eb50 last_good_stands_in
}

# host_before_hugekeep: with settings that hugekeep changes, and an overcommit of the administrator's own.
host_before_hugekeep() {
    echo never | tee "$THP" "$THP_SHMEM" >/dev/null
    echo 5 >"$POOL/nr_overcommit_hugepages"
    make_cluster db '' 'shared_buffers = 16MB' 'huge_pages = on'
    section db '[pool]' 'max_memory = 200MB' "$@" | configure
    PAGES=$(field plan db pages)
}

# host_is_restored POOL
host_is_restored() {
    is "$(pool) $(overcommit) $(thp) $(thp_shmem) $(<"$SHM_GROUP")" "$1 5 never never 0"
}

# replay_account NAME FILTER: as of this boot, with the settings that it says were written. FILTER fits it to
# what db needs under this machine's PostgreSQL.
replay_account() {
    local account=$HUGEKEEP_RUNTIME_DIR/account.json
    replay account.json ".boot_id = \"$(</proc/sys/kernel/random/boot_id)\" | .shm_group.written = \"\\(\$gid)\"
        | (.. | objects | (.changed_usec, .sized_usec) | select(. > 0)) = 1
        | (.records[] | select(.name == \"db\")) |= (.pid = $(postmaster db) | (.grant, .mapped, .promised | objects)[] = $PAGES)
        | $2" "$1"
    jq -r .thp.written "$account" >"$THP"
    jq -r '.thp_shmem.written // "never"' "$account" >"$THP_SHMEM"
    jq -r .shm_group.written "$account" >"$SHM_GROUP"
}

takes_over_account() {
    host_before_hugekeep '[reserve vm]' 'size = 8MB'
    if is_recording; then
        set_pool 3
        hugekeep apply && pg db start && hugekeep apply
        record account.json
        rm -r "$HUGEKEEP_RUNTIME_DIR"
    else
        set_pool $((PAGES + 4))
        pg db start
    fi
    replay_account account.json ".pools[\"2MB\"] += { ceiling: $((PAGES + 4)), in_use: $PAGES }"

    start_daemon
    pool_is $((PAGES + 4))
    finds
    is "$(hugekeep status --json | jq -c '[.pools[0].inherited, .warnings]')" '[3,[]]'
    crash_backend db
    on_huge_pages db
    stop_daemon
    pg db stop
    hugekeep release
    host_is_restored 3
}

@test "bbbfe05's account.json is taken over under a running server: its grant, and what release is to put back" {
    RELEASE=bbbfe05 takes_over_account
}

@test "c40eb50's account.json is taken over under a running server: its grant, and what release is to put back" {
    RELEASE=c40eb50 takes_over_account
}

# db runs on small pages, and the daemon that allowed it its pages on demand has been killed.
killed_with_an_allowance() {
    host_before_hugekeep
    append_conf db 'huge_pages = try'
    pg db start
    append_conf db 'huge_pages = on'
    if is_recording; then
        start_daemon
        eventually overcommit_is $((5 + PAGES))
        kill -KILL "$DAEMON" && { wait "$DAEMON" || true; }
        record account.json account-allowance.json
        rm -r "$HUGEKEEP_RUNTIME_DIR"
    fi
    echo $((5 + PAGES)) >"$POOL/nr_overcommit_hugepages"
    replay_account account-allowance.json ".pools[\"2MB\"].allowance += { least: $PAGES, most: $PAGES }"
}

has_settled() { is "$(pool) $(<"$POOL/surplus_hugepages") $(overcommit)" "$PAGES 0 5"; }

@test "c40eb50's open allowance is taken over: it serves a restart, and does not pass for the administrator's" {
    RELEASE=c40eb50 killed_with_an_allowance
    start_daemon
    overcommit_is $((5 + PAGES))
    pg db restart
    eventually has_settled
    crash_backend db
    on_huge_pages db
    stop_daemon
    pg db stop
    hugekeep release
    host_is_restored 0
}

@test "c40eb50's open allowance is closed by release" {
    RELEASE=c40eb50 killed_with_an_allowance
    hugekeep release
    host_is_restored 0
}

# As at a package upgrade: that daemon has stopped, and has left the pages allowed that another user has mapped.
@test "c40eb50's allowance for another user's pages is taken over under a running server" {
    local RELEASE=c40eb50
    host_before_hugekeep 'on_demand = always'
    if is_recording; then
        start_daemon
    else
        set_pool "$PAGES"
        echo 25 >"$POOL/nr_overcommit_hugepages"
    fi
    pg db start
    hold_pages 25
    if is_recording; then
        stop_daemon
        overcommit_is 25
        record account.json account-stranger.json
        rm -r "$HUGEKEEP_RUNTIME_DIR"
    fi
    replay_account account-stranger.json ".pools[\"2MB\"] += { ceiling: $PAGES, in_use: ($PAGES + 25) }"

    sed -i /^on_demand/d "$T/hugekeep.conf"
    start_daemon
    crash_backend db
    on_huge_pages db
    kill "$HOLDER"
    eventually is_gone "$HOLDER"
    stop_daemon
    pg db stop
    hugekeep release
    host_is_restored 0
}
