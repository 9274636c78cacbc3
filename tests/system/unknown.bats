#!/usr/bin/env bats
# What hugekeep cannot see, or cannot size, is neither zero nor fine.
# shellcheck disable=SC2030,SC2031,SC2154 # run sets and bats scopes these

load helpers
load check
load mishaps

setup() { pools_setup; }
teardown() { pools_teardown; }

# A stopped cluster that only Debian's layout tells of, under an /etc/postgresql that is root's.
serve_debian_cluster() {
    VERSION=$(basename "${DEBIAN_BIN%/bin}")
    make_cluster db '' 'shared_buffers = 16MB' 'huge_pages = on' "data_directory = '$T/home/db'"
    install -d "$T/etc" "$T/etc/$VERSION"
    install -d -o "$OWNER" "$T/etc/$VERSION/db"
    mv "$T/home/db/postgresql.conf" "$T/etc/$VERSION/db/"
    private_mounts
    inside mount --bind "$T/etc" /etc/postgresql
    hugekeep apply
    NEED=$(field plan "$VERSION/db" pages)
    pool_is "$NEED"
    finds
}

# unseen_goes_with_its_remedy DIRECTORY
unseen_goes_with_its_remedy() {
    local command
    has_finding unseen
    contains "$(finding unseen message)" "$1"
    command=$(quoted unseen 'chmod ')
    inside sh -c "$command"
    finds
}

@test "a directory that discovery cannot read costs its cluster no pages at an apply" {
    serve_debian_cluster
    for directory in /etc/postgresql "/etc/postgresql/$VERSION"; do
        inside chmod 700 "$directory"
        hugekeep apply || (($? == 1))
        pool_is "$NEED"
        unseen_goes_with_its_remedy "$directory"
    done
}

@test "a directory that discovery cannot read costs its cluster no pages at a boot" {
    serve_debian_cluster
    inside chmod 700 /etc/postgresql
    pretend_reboot
    start_daemon
    pool_is "$NEED"
    unseen_goes_with_its_remedy /etc/postgresql
}

@test "a directory that discovery cannot read is a finding, also where no cluster is known" {
    private_mounts
    inside mount -t tmpfs -o mode=700 tmpfs /etc/postgresql
    unseen_goes_with_its_remedy /etc/postgresql
}

# Only a request grows the pool, so that the answer is about what that request did.
serve_few_connections() {
    make_cluster db '' 'shared_buffers = 64MB' 'huge_pages = on' 'max_connections = 20'
    install -D "$DEBIAN_BIN/postgres" "$T/programs/postgres"
    section db '[pool]' 'follow = no' | sed "s,^postgres = .*,postgres = $T/programs/postgres," | configure
    start_daemon
    field_is status db sizing exact
}

halve_the_binary() { truncate --size $(($(stat -c %s "$T/programs/postgres") / 2)) "$T/programs/postgres"; }

# answer_is_in_doubt SIZING: both forms of the answer say so.
answer_is_in_doubt() {
    local warning
    run -0 --separate-stderr hugekeep ask --reserve --cluster db --json
    is "$(jq -c '[.fits, .sizing, (.warning | length > 0)]' <<<"$output")" "[true,\"$1\",true]"
    # Its head, since the rest may name a scratch directory.
    warning=$(jq -r '.warning[:20]' <<<"$output")
    run -0 --separate-stderr hugekeep ask --reserve --cluster db
    contains "$stderr" "$warning"
}

grows_by_the_estimate() {
    append_conf db 'max_connections = 1000'
    hugekeep ask --reserve --cluster db
    pg db start
    pg db stop
    answer_is_in_doubt estimate
}

@test "settings that grew while TMPDIR is full get the estimate's pages, and a warning" {
    private_mounts
    mkdir "$T/scratch"
    inside mount -t tmpfs -o size=256k,mode=1777 tmpfs "$T/scratch"
    TMPDIR=$T/scratch serve_few_connections
    run ! inside cp /dev/zero "$T/scratch/filler"
    grows_by_the_estimate
    contains "$(hugekeep ask --reserve --cluster db 2>&1)" 'No space left on device. Free some space there'
}

@test "settings that grew while the binary is half written get the estimate's pages, and a warning" {
    serve_few_connections
    halve_the_binary
    grows_by_the_estimate
}

@test "settings that shrank while the probe fails keep the last size, and only a doubt gets a warning" {
    serve_few_connections
    before=$(pool)
    run -0 --separate-stderr hugekeep ask --reserve --cluster db --json
    is "$(jq -c '[.sizing, .warning, has("warning")]' <<<"$output")$stderr" '["exact",null,true]'
    halve_the_binary
    append_conf db 'shared_buffers = 16MB'
    answer_is_in_doubt last
    pool_is "$before"
}

# rescue_start OPTIONS: what they leave out, the next ordinary start still needs.
rescue_start() {
    local need
    make_cluster db '' 'shared_buffers = 64MB' 'huge_pages = on'
    section db | configure
    hugekeep apply
    need=$(pool)
    pg db start -o "$1"
    hugekeep apply
    pool_is "$need"
    pg db stop
    pg db start
    on_huge_pages db
}

@test "a rescue start with huge_pages=off keeps the pages of the next ordinary start" {
    rescue_start '-c huge_pages=off'
}

@test "a rescue start with a smaller shared_buffers keeps the pages of the next ordinary start" {
    rescue_start '-c shared_buffers=16MB'
}

@test "settings that grew get the estimate's pages at a start, also where only the probe lacks a library" {
    serve_few_connections
    append_conf db "shared_preload_libraries = 'found_by_its_unit'" 'max_connections = 1000'
    answer_is_in_doubt estimate
    sed -i /found_by_its_unit/d "$T/home/db/postgresql.conf"
    pg db start
}

@test "a copy that runs with a stopped cluster's config is not that cluster" {
    serve_debian_cluster
    cp -a "$T/home/db" "$T/home/copy"
    inside setpriv --reuid "$OWNER" --regid "$OWNER" --clear-groups "$DEBIAN_BIN/postgres" -D "$T/home/copy" \
        -c "config_file=/etc/postgresql/$VERSION/db/postgresql.conf" -c "data_directory=$T/home/copy" 3>&- &
    end_later $!
    eventually grep -q ready "$T/home/copy/postmaster.pid"
    field_is status "$VERSION/db" data_directory "$T/home/db"
    run -1 hugekeep ask --cluster "$VERSION/db"
}

@test "a cluster whose directory was emptied and restored is followed again" {
    make_cluster db '' 'shared_buffers = 16MB' 'huge_pages = on'
    section db | configure
    start_daemon
    mv "$T/home/db" "$T/home/backup"
    call io.hugekeep.Apply
    echo 'shared_buffers = 64MB' >>"$T/home/backup/postgresql.conf"
    mv "$T/home/backup" "$T/home/db"
    PATIENCE=45 eventually pool_is "$(field plan db pages)"
}
