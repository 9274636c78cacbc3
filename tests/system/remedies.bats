#!/usr/bin/env bats
# More of check.bats: each remedy is followed to the letter, and its finding goes.
# shellcheck disable=SC2016 # the backquotes are a remedy's

load helpers
load check
load mishaps

setup() {
    tree_or_pools_setup
    if [[ -z ${TREE:-} ]]; then
        make_cluster db '' 'shared_buffers = 16MB'
        section db | configure
    fi
}

teardown() { pools_teardown; }

unused_gid() { getent group | awk -F : '{ used[$3] } END { for (gid = 4242; gid in used;) gid++; print gid }'; }

# after_mending ID WORDS COMMAND...: the remedy has the words; the command does as they say, and its own follows.
after_mending() {
    local command
    contains "$(finding "$1" remedy)" "$2"
    command=$(quoted "$1" 'hugekeep apply')
    "${@:3}"
    $command
    finds
}

@test "thp = keep, as the warning offers it, brings never back" {
    echo never >"$THP"
    run -0 hugekeep apply
    contains "$output" '`thp = never` under [kernel]'
    section db '[kernel]' 'thp = keep' | configure
    hugekeep apply
    is "$(thp)" never
    finds

    # What someone has set since is theirs.
    section db | configure
    hugekeep apply
    echo always >"$THP"
    section db '[kernel]' 'thp = keep' | configure
    hugekeep apply
    is "$(thp)" always
}

@test "shm_group = keep brings the group back" {
    hugekeep apply
    is "$(<"$SHM_GROUP")" "$(id -g "$OWNER")"
    section db '[kernel]' 'shm_group = keep' | configure
    hugekeep apply
    is "$(<"$SHM_GROUP")" 0
    finds
}

# group_is_wrong GID FIRST_OFFER ITS_GID: either offer makes the finding go.
group_is_wrong() {
    cp "$T/hugekeep.conf" "$T/auto.conf"
    hugekeep apply
    echo "$1" >"$SHM_GROUP"
    finds shm-group
    names "$(finding shm-group message)" "$1"
    is "$(finding shm-group remedy | grep -o '`shm_group = [^`]*`' | paste -sd ' ')" "\`shm_group = $2\` \`shm_group = keep\`"
    printf '[kernel]\nshm_group = keep\n' >>"$T/hugekeep.conf"
    finds

    cp "$T/auto.conf" "$T/hugekeep.conf"
    follow shm-group shm_group
    finds
    is "$(<"$SHM_GROUP")" "$3"
}

@test "shm-group for the gid of no group" {
    group_is_wrong "$(unused_gid)" "$(id -gn "$OWNER")" "$(id -g "$OWNER")"
}

@test "shm-group for a group that is not the clusters'" {
    group_is_wrong "$(id -g "$NEIGHBOUR")" "$(id -gn "$OWNER")" "$(id -g "$OWNER")"
}

@test "shm-group for the gid of no group, on a host with no cluster" {
    configure </dev/null
    group_is_wrong "$(unused_gid)" 0 0
}

@test "shm-group for a configured gid of no group" {
    section db '[kernel]' "shm_group = $(unused_gid)" | configure
    hugekeep apply
    finds shm-group
    follow shm-group shm_group
    finds
}

@test "next-start-short after refused growth, and no idle-pages for the grant that is kept" {
    section db '[pool]' 'max_memory = 100MB' | configure
    hugekeep apply
    append_conf db 'shared_buffers = 128MB'
    run -1 hugekeep apply
    finds next-start-short
    [[ $(finding next-start-short remedy) =~ Lower\ shared_buffers\ \((/[^ ]+):([0-9]+)\)\ to\ ([0-9]+MB) ]]
    after_mending next-start-short 'Lower shared_buffers' sed -i "${BASH_REMATCH[2]}s/128MB/${BASH_REMATCH[3]}/" "${BASH_REMATCH[1]}"

    append_conf db 'shared_buffers = 128MB'
    run -1 hugekeep apply
    [[ $(finding next-start-short remedy) =~ raise\ max_memory\ to\ ([0-9]+MB) ]]
    after_mending next-start-short max_memory sed -i "s/^max_memory = .*/max_memory = ${BASH_REMATCH[1]}/" "$T/hugekeep.conf"
}

@test "reserve-short after refused growth, and no idle-pages for the grant that is kept" {
    printf '[pool]\nmax_memory = 20MB\n[reserve vm]\nsize = 10MB\n' | configure
    hugekeep apply
    sed -i 's/^size = .*/size = 30MB/' "$T/hugekeep.conf"
    run -1 hugekeep apply
    finds reserve-short
    after_mending reserve-short max_memory sed -i 's/^max_memory = .*/max_memory = 30MB/' "$T/hugekeep.conf"
}

name_the_server() { section db | configure; }

@test "estimated for a cluster whose PostgreSQL is not installed" {
    private_mounts
    inside mount -t tmpfs tmpfs /usr/lib/postgresql
    section db | sed '/^postgres = /d' | configure
    hugekeep apply
    finds estimated
    after_mending estimated 'Install its PostgreSQL' inside umount /usr/lib/postgresql
}

@test "estimated for a binary that is absent, or is no server" {
    for binary in "$T/absent" /bin/false; do
        hugekeep release --cluster db
        section db | sed "s,^postgres = .*,postgres = $binary," | configure
        hugekeep apply
        finds estimated
        after_mending estimated '`postgres =' name_the_server
    done
}

@test "stale-size for a data directory that is away, closed to its owner, or gone for good" {
    hugekeep apply
    mv "$T/home/db" "$T/aside"
    finds stale-size
    after_mending stale-size 'restore its data directory' mv "$T/aside" "$T/home/db"

    chmod 0 "$T/home/db/postgresql.conf"
    finds stale-size
    after_mending stale-size 'owner read it' chmod 600 "$T/home/db/postgresql.conf"

    pg db start
    hugekeep apply
    pg db stop
    rm -r "$T/home/db"
    finds stale-size
    release=$(quoted stale-size 'hugekeep release')
    configure </dev/null
    $release
    finds
    pool_is 0
}

@test "unsized for a bad value, and for a section that names no cluster" {
    append_conf db 'shared_buffers = plenty'
    finds unsized
    [[ $(finding unsized message) =~ (/[^ ]+):([0-9]+) ]]
    after_mending unsized 'Correct that' sed -i "${BASH_REMATCH[2]}s/plenty/16MB/" "${BASH_REMATCH[1]}"

    section db '[cluster typo]' 'priority = 1' | configure
    finds unsized
    after_mending unsized shared_buffers sed -i '/^\[cluster typo\]/a shared_buffers = 16MB' "$T/hugekeep.conf"
}

@test "release under a running server gives a command that works without hugekeep, once it has stopped" {
    set_pool 3
    hugekeep apply
    pg db start
    run -0 hugekeep release
    contains "$output" 'db is running'
    command=$(grep -o '`[^`]*`' <<<"$output" | tr -d '`' | grep -v -m 1 hugekeep)
    rm -r "$T/hugekeep" "$HUGEKEEP_RUNTIME_DIR"
    pg db stop
    sh -c "$command"
    pool_is 3
}

@test "tree: switched-off" {
    put /proc/cmdline 'ro hugekeep=off quiet'
    finds switched-off
    [[ $(finding switched-off remedy) =~ ^Take\ .([^ ]+=)[a-z]*.\ off ]]
    sed -i "s/ ${BASH_REMATCH[1]}[^ ]*//" "$TREE/proc/cmdline"
    finds
}

# tree_stranger UID [STATUS_LINE...]: a server that hugekeep does not serve, on small pages, in the cgroup /pod.
tree_stranger() {
    put /srv/other/PG_VERSION 15
    put /srv/other/postgresql.conf ''
    put /srv/other/postmaster.pid 4000000
    chown -R "$1" "$TREE/srv/other"
    put /proc/4000000/stat '4000000 (postgres) S 1 0'
    put /proc/4000000/status "Uid: $1" "Gid: $1" "${@:2}"
    put /proc/4000000/smaps 'f0000000-f0001000 rw-s 0 00:01 2 /SYSV0 (deleted)'
    put /proc/4000000/cgroup 0::/pod
    put /proc/self/mountinfo '1 0 0:1 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw'
    printf 'postgres\0-D\0/srv/other\0' >"$TREE/proc/4000000/cmdline"
    ln -s /srv/other "$TREE/proc/4000000/cwd"
}

@test "tree: cgroup-limit is critical for a contained server that has mapped more than its limit" {
    # It has mapped 38 pages, and touched 5.
    tree_stranger 999 $'NSpid:\t4000000\t1' 'HugetlbPages: 10240 kB'
    put /proc/4000000/smaps "0-$(printf %x $((38 << 21))) rw-s 0 00:0f 1 /anon_hugepage (deleted)" \
        'KernelPageSize: 2048 kB' 'f0000000-f0001000 rw-s 0 00:01 2 /SYSV0 (deleted)'
    cp "$TREE/proc/4000000/"{smaps,maps}
    sed -i /^KernelPageSize/d "$TREE/proc/4000000/maps"
    tree_pool 2048 38 33
    put "$POOL/resv_hugepages" 33
    put /sys/fs/cgroup/pod/hugetlb.2MB.current $((5 << 21))
    put /sys/fs/cgroup/pod/hugetlb.2MB.rsvd.current $((38 << 21))
    finds

    put /sys/fs/cgroup/pod/hugetlb.2MB.max $((64 << 20))
    finds cgroup-limit
    is "$(finding cgroup-limit severity)" critical
    contains "$(finding cgroup-limit message)" SIGBUS
    [[ $(finding cgroup-limit remedy) =~ ^Write\ ([0-9]+)\ to\ ([^,]+), ]]
    ((BASH_REMATCH[1] >= 38 << 21))
    put "${BASH_REMATCH[2]}" "${BASH_REMATCH[1]}"
    finds
}

# A limit of 0 is harmless until this command gives the server pages to map.
exposes_a_limit_of_0() {
    put /sys/fs/cgroup/pod/hugetlb.2MB.max 0
    finds
    "$@"
    finds cgroup-limit
    is "$(finding cgroup-limit severity)" warning
    contains "$(finding cgroup-limit remedy)" /sys/fs/cgroup/pod/hugetlb.2MB.max
    contains "$(finding cgroup-limit remedy)" rsvd
    put /sys/fs/cgroup/pod/hugetlb.2MB.rsvd.max 0
    finds
}

keep_free_pages() {
    printf '[reserve pods]\nsize = 200MB\n' | configure
    tree_pool 2048 100 100
}

@test "tree: cgroup-limit for a container with a limit of 0, where only overcommit pages can be had" {
    tree_stranger 999 $'NSpid:\t4000000\t1'
    exposes_a_limit_of_0 put "$POOL/nr_overcommit_hugepages" 100
}

@test "tree: cgroup-limit for a server with a limit of 0, whose user is not served" {
    tree_stranger "$(id -u "$NEIGHBOUR")"
    is "$(field status /srv/other reason_id --root "$TREE")" other-user
    exposes_a_limit_of_0 keep_free_pages
}
