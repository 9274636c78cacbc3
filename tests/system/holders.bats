#!/usr/bin/env bats
# Who has a pool's pages.

load helpers
load check

setup() {
    pools_setup
    cp "$TOOLS/hold_kind" "$T/"
    SEGMENTS=()
}

teardown() {
    local id
    for id in "${SEGMENTS[@]}"; do ipcrm -m "$id" 2>/dev/null || true; done
    [[ ! -d ${T:-}/huge ]] || umount --lazy "$T/huge"
    pools_teardown
}

# hold USER WAY PAGES TOUCHED [NAME]: leaves $HOLDER, and for a System V segment its $ID.
hold() {
    rm -f held
    as "$1" "$T/hold_kind" "${@:2}" >held 3>&- &
    eventually test -s held
    read -r HOLDER ID <held
    end_later "$HOLDER"
    ((ID < 0)) || SEGMENTS+=("$ID")
}

end_holder() {
    local child
    child=$(pgrep -P "$HOLDER")
    kill "$HOLDER"
    eventually is_gone "$HOLDER"
    eventually is_gone "$child"
}

mount_huge() {
    mkdir huge
    mount -t hugetlbfs -o mode=1777 none huge
}

# holders FILTER [USER]
holders() {
    as "${2:-root}" "$T/hugekeep" status --json --config "$T/hugekeep.conf" |
        jq -enc "input.pools[] | select(.page_bytes == 2097152) | .holders | map($1)"
}

@test "each kind of mapping counts once, touched or not, however many processes share it" {
    local way pages=20 expected=()
    set_pool 100
    mount_huge
    for way in shared:mapping private:mapping memfd:mapping sysv:sysv "$T/huge/file:file"; do
        hold root "${way%:*}" $((--pages)) $((pages % 2 * 3))
        expected+=("[\"${way#*:}\",$HOLDER,$pages]")
    done
    hold root noreserve 50 2
    expected+=("[\"mapping\",$HOLDER,2]")
    is "$(holders '[.kind, .pid, .pages]')" "[$(IFS=, && echo "${expected[*]}")]"
    contains "$(hugekeep status)" "file $T/huge/file"
}

@test "files and segments that no process maps are listed, and the rest is a remainder" {
    set_pool 100
    mount_huge
    hold "$NEIGHBOUR" "$T/huge/touched" 12 12 && end_holder
    hold root "$T/huge/untouched" 11 0 && end_holder
    hold root sysv 10 0 && end_holder
    truncate -s 1G huge/sparse
    is "$(holders '[.kind, .pid, .pages, .user, .place]')" "$(jq -nc --arg at "$T/huge" --arg id "$ID" \
        --arg user "$NEIGHBOUR" '[["file", null, 12, $user, "\($at)/touched"],
            ["file", null, 11, "root", "\($at)/untouched"], ["sysv", null, 10, "root", $id]]')"

    umount huge
    ipcrm -m "$ID"
    mount -t hugetlbfs -o min_size=14M none huge
    is "$(holders '[.kind, .pid, .pages]')" '[["unknown",null,7]]'
}

@test "a server is one holder, and other users are told only of their own" {
    make_cluster db '' 'huge_pages = on'
    section db | configure
    hugekeep apply
    pg db start
    set_pool $(($(pool) + 9))
    mount_huge
    hold "$NEIGHBOUR" shared 5 0 secret
    local other=$HOLDER pages
    hold root "$T/huge/secret" 4 4 && end_holder
    pages=$(field status db pages)
    start_daemon
    is "$(holders '[.pid, .pages, .user, .command, .cluster]')" \
        "[[$(postmaster db),$pages,\"$OWNER\",\"postgres\",\"db\"],[$other,5,\"$NEIGHBOUR\",\"secret\",null],[null,4,\"root\",null,null]]"
    is "$(holders '[.pid, .pages]' "$OWNER")" "[[$(postmaster db),$pages],[null,9]]"
    is "$(holders '[.pid, .pages]' "$NEIGHBOUR")" "[[$other,5],[null,$((pages + 4))]]"
    lacks "$(call io.hugekeep.GetStatus '{}' "$OWNER")" secret
}

short_for_a_holder() {
    make_cluster db '' 'huge_pages = on'
    { printf '[pool]\nmax_memory = 200MB\n' && section db; } | configure
    hugekeep apply
}

@test "check names the holder that keeps a cluster short, and its remedy works" {
    short_for_a_holder
    hold "$NEIGHBOUR" shared 60 0 $'a\e[0m|\n\xff"'
    finds next-start-short
    is "$(finding next-start-short severity)" critical
    contains "$(finding next-start-short message)" "process $HOLDER (a"
    contains "$(finding next-start-short message)" "user $NEIGHBOUR"
    lacks "$(findings)" shared_buffers
    { hugekeep status && { check || true; }; } >text
    iconv -f UTF-8 -t UTF-8 text >/dev/null
    run -1 grep '[[:cntrl:]]' text
    is "$(grep -cF 'a\x1b[0m' text)" 2

    # The pages that were left are of no use to it, and go back.
    run -1 hugekeep apply
    contains "$output" 'but other processes have mapped 60 pages, and max_memory allows'
    contains "$output" 'Stop the programs'
    pool_is 60
    contains "$(finding next-start-short message)" "process $HOLDER (a"

    contains "$(CHECKER=$OWNER finding next-start-short message)" "something else holds 60"
    lacks "$(CHECKER=$OWNER findings)" "process $HOLDER"
    local apply
    apply=$(quoted next-start-short 'hugekeep apply')
    eval "$(quoted next-start-short kill)"
    eventually grep -q 'HugePages_Rsvd: *0' /proc/meminfo
    $apply
    finds
}

@test "check's remedies for a file and for a segment work" {
    short_for_a_holder
    mount_huge
    hold root "$T/huge/a b" 60 1 && end_holder
    eval "$(quoted next-start-short rm)"
    finds
    hold root sysv 60 1 && end_holder
    eval "$(quoted next-start-short ipcrm)"
    finds
}

@test "a holder is not blamed where the cluster would be short without it" {
    short_for_a_holder
    hold "$NEIGHBOUR" shared 2 0
    append_conf db 'shared_buffers = 400MB'
    contains "$(finding next-start-short remedy)" shared_buffers
    lacks "$(findings)" "process $HOLDER"
}

@test "the remedy for a mapped file removes the file too, and none ends a reserve's user" {
    short_for_a_holder
    mount_huge
    hold root "$T/huge/file" 60 1
    local remove
    remove=$(quoted next-start-short rm)
    end_holder
    $remove
    finds

    printf '[reserve vm]\nsize = 40MB\n' >>hugekeep.conf
    hugekeep apply
    hold root shared 20 0
    hold "$NEIGHBOUR" shared 10 0
    contains "$(finding next-start-short message)" 'and other holders 10'
    lacks "$(finding next-start-short remedy)" kill
}
