#!/usr/bin/env bats
# Only the owner's own code: nothing that another user could have put in place is run for a cluster.

load helpers

setup() {
    if [[ $BATS_TEST_DESCRIPTION == pools:* ]]; then pools_setup; else sandbox_setup; fi
    # The marks that a stranger's program and library leave.
    install -d -m 1777 "$T/marks"
    install -d -o "$NEIGHBOUR" "$T/theirs"
    printf '#!/bin/sh\ntouch %s/marks/ran\n' "$T" | install -o "$NEIGHBOUR" /dev/stdin "$T/theirs/postgres"
    cc -shared -fPIC -include fcntl.h -x c -o "$T/mark.so" - \
        <<<"__attribute__((constructor)) void load(void) { creat(\"$T/marks/loaded\", 0600); }"
    PRELOAD="shared_preload_libraries = '$T/mark.so'"
    make_cluster a "" "shared_buffers = 16MB"
}

teardown() { pools_teardown; }

nothing_ran() { prints_nothing ls "$T/marks"; }

# refused WORDS [FLAG...]: the cluster is sized without its server, and the reason has these words.
refused() {
    run --separate-stderr hugekeep plan --json -D "${DATA:-$T/home/a}" "${@:2}"
    nothing_ran
    is "$status" 0
    is "$(jq -r '.clusters[0] | "\(.sizing) \(.sizing_problem_id)"' <<<"$output")" "estimate untrusted"
    contains "$(jq -r '.clusters[0].sizing_problem' <<<"$output")" "$1"
}

is_exact() { is "$(hugekeep plan --json -D "$T/home/a" "$@" | jq -r '.clusters[0].sizing')" exact; }

@test "pools: a remembered directory that another user makes again is a stranger's cluster" {
    chmod 777 "$T/home"
    pg a start
    hugekeep apply
    pg a stop
    mv "$T/home/a" "$T/aside"
    as "$NEIGHBOUR" mkdir -m 755 "$T/home/a"
    echo 14 | as "$NEIGHBOUR" tee "$T/home/a/PG_VERSION"
    echo "$T/theirs/postgres" | as "$NEIGHBOUR" tee "$T/home/a/postmaster.opts"

    for command in plan status; do
        field_is "$command" "$T/home/a" reason_id other-user
    done
    start_daemon
    contains "$(call io.hugekeep.GetStatus '{}' nobody)" '"clusters"'
    hugekeep apply
    nothing_ran
}

@test "a configured directory that another user makes again runs nothing as the configured user" {
    chmod 777 "$T/home"
    section a "user = $OWNER" | configure
    chown -R "$NEIGHBOUR" "$T/home/a"
    chmod -R a+rX "$T/home/a"
    append_conf a "$PRELOAD"
    field_is plan a sizing_problem_id untrusted
    nothing_ran
}

@test "the binary of the last start is run only if no one else could have put it there" {
    echo "$T/theirs/postgres" >"$T/home/a/postmaster.opts"
    refused "$T/theirs belongs to $NEIGHBOUR"

    cp "$T/theirs/postgres" "$T/script"
    echo "$T/script" >"$T/home/a/postmaster.opts"
    chmod 777 "$T/script"
    refused "other users can write to $T/script"

    chmod 755 "$T/script"
    chmod 666 "$T/home/a/postmaster.opts"
    refused "other users can write to $T/home/a/postmaster.opts"

    chmod 600 "$T/home/a/postmaster.opts"
    chown "$OWNER" "$T/home/a/postmaster.opts"
    as "$NEIGHBOUR" ln -s "$T/script" "$T/theirs/link"
    ln -s theirs/link "$T/link"
    echo "$T/link" >"$T/home/a/postmaster.opts"
    refused "$T/theirs belongs to $NEIGHBOUR"
}

@test "no config that another user could write is given to the server" {
    cp "$T/home/a/postgresql.conf" "$T/plain.conf"
    includes() { cat "$T/plain.conf" - <<<"$1" >"$T/home/a/postgresql.conf"; }

    echo "$PRELOAD" >"$T/theirs/more.conf"
    includes "include '$T/theirs/more.conf'"
    refused "$T/theirs belongs to $NEIGHBOUR"
    # They could create these between the look and the probe.
    includes "include_if_exists '$T/marks/later.conf'"
    refused "other users can write to $T/marks"
    includes "include_dir '$T/marks'"
    refused "other users can write to $T/marks"

    includes ""
    echo "$PRELOAD" >>"$T/home/a/postgresql.auto.conf"
    chgrp "$NEIGHBOUR" "$T/home/a/postgresql.auto.conf"
    chmod 660 "$T/home/a/postgresql.auto.conf"
    refused "other users can write to $T/home/a/postgresql.auto.conf"
}

@test "no library is loaded from where another user could have put it" {
    cp "$T/mark.so" "$T/theirs/"
    append_conf a "shared_preload_libraries = '$T/theirs/mark'"
    refused "$T/theirs belongs to $NEIGHBOUR"
    append_conf a "shared_preload_libraries = mark" "dynamic_library_path = '\$libdir:$T/theirs'"
    refused "$T/theirs belongs to $NEIGHBOUR"
}

# A copy of the server in $T/own, which takes $T/own/lib for its $libdir.
install_own_server() {
    install -D -t "$T/own/bin" "$DEBIAN_BIN"/{postgres,pg_resetwal}
    install -D -t "$T/own/lib" "$DEBIAN_BIN/../lib/pg_stat_statements.so"
    echo "$T/own/bin/postgres" >"$T/home/a/postmaster.opts"
}

@test "no library of another user's is loaded from a directory that is not theirs, however it is named" {
    local name
    install_own_server
    install -D -o "$NEIGHBOUR" -t "$T/own/lib" "$T/mark.so"
    install -D -o "$NEIGHBOUR" -t "$T/own/lib/plugins" "$T/mark.so"
    for name in mark mark.so "\$libdir/mark" "\$libdir/plugins/mark" "pg_stat_statements, \"mark\""; do
        append_conf a "shared_preload_libraries = '$name'"
        refused "mark.so belongs to $NEIGHBOUR"
    done
    append_conf a 'shared_preload_libraries = pg_stat_statements'
    is_exact
}

@test "no library of another user's is loaded through dynamic_library_path, or in place of a directory" {
    install -D -o "$NEIGHBOUR" -t "$T/more" "$T/mark.so"
    append_conf a 'shared_preload_libraries = mark' "dynamic_library_path = '\$libdir:$T/more'"
    refused "$T/more/mark.so belongs to $NEIGHBOUR"

    install_own_server
    append_conf a "dynamic_library_path = '\$libdir/../../more'"
    refused "more/mark.so belongs to $NEIGHBOUR"

    mkdir "$T/more/mark"
    append_conf a "shared_preload_libraries = '$T/more/mark'"
    refused "$T/more/mark.so belongs to $NEIGHBOUR"
}

# The probe's scratch directories go to $T/shared, which stands for /tmp.
share_scratch() {
    install -d -m 1777 "$T/shared"
    export TMPDIR=$T/shared
}

@test "a library with a relative name is the one that the server would load, and none beside the scratch directory" {
    share_scratch
    install -D -o "$NEIGHBOUR" "$T/mark.so" "$T/shared/e,\"xt/x.so"
    install -D "$DEBIAN_BIN/../lib/pg_stat_statements.so" "$T/home/e,\"xt/x.so"
    append_conf a "shared_preload_libraries = 'auto_explain, \"../e,\"\"xt/x\"'"
    run --separate-stderr hugekeep plan --json -D "$T/home/a"
    nothing_ran
    jq -e '.clusters[0] | .sizing == "exact" and .extension_bytes > 1e6' <<<"$output"
    pg a start

    chown "$NEIGHBOUR" "$T/home/e,\"xt/x.so"
    refused "x.so belongs to $NEIGHBOUR"
}

@test "what a library needs is not looked for beside the scratch directory" {
    share_scratch
    install -D -o "$NEIGHBOUR" "$T/mark.so" "$T/shared/lib/libneeded.so"
    cc -shared -x c -o "$T/needs.so" /dev/null -x none -Wl,--no-as-needed -L"$T/shared/lib" -lneeded
    append_conf a "shared_preload_libraries = '$T/needs.so'"
    LD_LIBRARY_PATH=/usr/lib:../lib run hugekeep plan -D "$T/home/a"
    nothing_ran
    contains "$output" 'libneeded.so: cannot open'
}

@test "a binary that root names vouches for no pg_resetwal beside it" {
    install_own_server
    install -o "$NEIGHBOUR" "$T/theirs/postgres" "$T/own/bin/pg_resetwal"
    DATA=$T/home/new refused "pg_resetwal belongs to $NEIGHBOUR" --postgres "$T/own/bin/postgres"
    # A cluster that is all root's is probed as one that is not made yet.
    mv "$T/home/a" "$T/roots"
    chown -R root: "$T/roots"
    DATA=$T/roots refused "pg_resetwal belongs to $NEIGHBOUR" --postgres "$T/own/bin/postgres"
}

# The neighbour's program leaves a mark that tells as whom it ran, and their data directory is a link to a.
neighbour_links_to_a() {
    # shellcheck disable=SC2016 # the script expands it
    printf '#!/bin/sh\ntouch %s/marks/$(id -un)\n' "$T" >"$T/theirs/postgres"
    as "$NEIGHBOUR" ln -s "$T/home/a" "$T/theirs/data"
}

@test "root's link to a user's link does not run that user's program as another" {
    local target
    neighbour_links_to_a
    for target in "$T/theirs/data" theirs/data; do
        ln -sfn "$target" "$T/link"
        printf '[cluster x]\ndata_directory = %s\npostgres = %s\n' "$T/link" "$T/theirs/postgres" | configure
        run hugekeep plan
        [[ ! -e $T/marks/$OWNER ]]
        contains "$(field plan x sizing_problem)" "as user $NEIGHBOUR"
    done

    # A way that is root's alone still leads to the owner.
    ln -s home "$T/first"
    ln -sfn "$T/first/a" "$T/link"
    printf '[cluster x]\ndata_directory = %s\n' "$T/link" | configure
    field_is plan x sizing exact
}

@test "nor does root's link in a user's directory, since that user can move it there" {
    neighbour_links_to_a
    chown -h root "$T/theirs/data"
    printf '[cluster x]\ndata_directory = %s\npostgres = %s\n' "$T/theirs/data" "$T/theirs/postgres" | configure
    run hugekeep plan
    [[ ! -e $T/marks/$OWNER ]]
    field_is plan x sizing_problem_id untrusted
}

@test "nor does a config of root's whose data_directory is a user's link" {
    neighbour_links_to_a
    echo "data_directory = '$T/theirs/data'" >"$T/roots.conf"
    printf '[cluster x]\npostgresql_conf = %s\npostgres = %s\n' "$T/roots.conf" "$T/theirs/postgres" | configure
    run hugekeep plan
    [[ ! -e $T/marks/$OWNER ]]
    field_is plan x sizing_problem_id untrusted
}

@test "another user's process is not the server that a stale postmaster.pid names" {
    cp "$(type -P bash)" "$T/postgres"
    mkfifo -m 666 "$T/never"
    # shellcheck disable=SC2016 # the inner shell's own
    setpriv --reuid "$NEIGHBOUR" bash -c 'exec -a "$1" "$2" -c "read <$3; x=1"' - \
        "$T/theirs/postgres" "$T/postgres" "$T/never" 3>&- &
    end_later $!
    eventually grep -qx postgres "/proc/$!/comm"
    echo $! >"$T/home/a/postmaster.pid"
    is_exact
    nothing_ran
}

@test "what root names is run, and so is what only the owner's own group can write" {
    printf '#!/bin/sh\nexec %s/postgres "$@"\n' "$DEBIAN_BIN" >"$T/theirs/postgres"
    is_exact --postgres "$T/theirs/postgres"
    chmod g+w "$T/home" "$T/home/a/postgresql.conf"
    is_exact
}

@test "the remedy for a shared directory gives it to root, not to one cluster's owner" {
    chown "$NEIGHBOUR" "$T/home"
    section a "user = $OWNER" | configure
    contains "$(field plan a sizing_remedy)" "chown -h 0 $T/home"
}
