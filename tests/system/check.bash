# Reading `hugekeep check`, following its remedies, and a made-up host for --root.

# check [FLAG...]: as $CHECKER, on $TREE if there is one.
check() {
    as "${CHECKER:-root}" "$T/hugekeep" check --config "$T/hugekeep.conf" ${TREE:+--root "$TREE"} "$@"
}

# Leaves out what this machine's own /etc and kernel command line set.
findings() {
    { check --json || true; } |
        jq -enc --arg tree "${TREE:-}" 'input.findings | map(select($tree != "" or .id != "conflicting-setting"))'
}

# finds [ID...]: exactly these, in this order.
finds() {
    local all
    all=$(findings) || return
    is "$(jq -r '"[\(map(.id) | join(" "))]"' <<<"$all")" "[$*]" || { jq . <<<"$all" >&2 && return 1; }
}

# finding ID KEY
finding() { findings | jq -enr --arg id "$1" "first(input[] | select(.id == \$id)).$2"; }

# quoted ID START: the words in backquotes in the remedy that start so.
quoted() { finding "$1" remedy | grep -o "\`$2[^\`]*\`" | head -n 1 | tr -d '`' | grep .; }

# follow ID [KEY]: sets KEY as the remedy spells it, in the section and file that it names; runs its command.
follow() {
    local remedy command setting
    remedy=$(finding "$1" remedy)
    command=$(quoted "$1" hugekeep)
    if [[ -n ${2:-} ]]; then
        setting=$(quoted "$1" "$2 = ")
        [[ $remedy =~ under\ (\[[a-z]+\])\ in\ ([^ ,]+\.conf) ]]
        sed -i "/^$2 = /d" "${BASH_REMATCH[2]}"
        printf '%s\n%s\n' "${BASH_REMATCH[1]}" "$setting" >>"${BASH_REMATCH[2]}"
    fi
    [[ -n ${TREE:-} ]] || $command >/dev/null
}

# put PATH LINE...: a file in the tree.
put() {
    mkdir -p "$TREE${1%/*}"
    printf '%s\n' "${@:2}" >"$TREE$1"
}

# tree_pool KILOBYTES TOTAL FREE [NODE]
tree_pool() {
    local folder=/sys/kernel/mm/hugepages/hugepages-$1kB name
    [[ -z ${4:-} ]] || folder=/sys/devices/system/node/node$4/hugepages/hugepages-$1kB
    put "$folder/nr_hugepages" "$2"
    put "$folder/free_hugepages" "$3"
    for name in resv_hugepages surplus_hugepages nr_overcommit_hugepages; do put "$folder/$name" 0; done
}

# A healthy host of 16GB, with no cluster.
make_tree() {
    TREE=$T/tree
    put /proc/meminfo 'MemTotal: 16777216 kB' 'MemFree: 12582912 kB' 'MemAvailable: 12582912 kB' \
        'CommitLimit: 8388608 kB' 'Committed_AS: 8000000 kB' 'Hugepagesize: 2048 kB'
    put /proc/cmdline 'ro quiet'
    put /proc/sys/vm/hugetlb_shm_group 0
    put "$THP" 'always [madvise] never'
    tree_pool 2048 0 0
    tree_pool 1048576 0 0
}

# A test whose name starts with "tree:" gets the made-up host, and any other the real pools.
tree_or_pools_setup() {
    if [[ $BATS_TEST_DESCRIPTION == tree:* ]]; then
        sandbox_setup
        make_tree
    else
        pools_setup
    fi
}

# tree_cluster SETTING...: a stopped cluster, db, whose need is left in $PAGES.
tree_cluster() {
    put /db/PG_VERSION 15
    put /db/global/pg_control ''
    put /db/postgresql.conf "$@"
    chown -R "$OWNER:" "$TREE/db"
    printf '[kernel]\nshm_group = keep\n[cluster db]\ndata_directory = /db\n' | configure
    PAGES=$(field status db pages --root "$TREE")
}

# tree_server NODES: db runs on its $PAGES pages, in the cgroup /db.
tree_server() {
    put /db/postmaster.pid 4000000
    put /proc/4000000/stat '4000000 (postgres) S 1 0'
    put /proc/4000000/status "Uid: $(id -u "$OWNER")" "Gid: $(id -g "$OWNER")" "Mems_allowed_list: $1"
    put /proc/4000000/smaps "0-$(printf %x $((PAGES << 21))) rw-s 0 00:0f 1 /anon_hugepage (deleted)" \
        'KernelPageSize: 2048 kB' 'f0000000-f0001000 rw-s 0 00:01 2 /SYSV0 (deleted)'
    put /proc/4000000/cgroup 0::/db
    put /proc/self/mountinfo '1 0 0:1 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw'
    printf 'postgres\0-D\0/db\0' >"$TREE/proc/4000000/cmdline"
    ln -s /db "$TREE/proc/4000000/cwd"
    tree_pool 2048 "$PAGES" 0
}

# finding_of CLUSTER ID KEY
finding_of() {
    findings | jq -er --arg cluster "$1" --arg id "$2" "first(.[] | select(.cluster == \$cluster and .id == \$id)).$3" ||
        { echo "$1 has no $2 among: $(findings)" >&2 && return 1; }
}

# has_finding ID: beside any others.
has_finding() { finding "$1" id >/dev/null || { echo "no $1 among: $(findings)" >&2 && return 1; }; }

# names TEXT WORD
names() { grep -qwF -- "$2" <<<"$1" || { echo "'$2' is not named in: $1" >&2 && return 1; }; }
