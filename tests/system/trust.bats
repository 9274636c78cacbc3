#!/usr/bin/env bats
# Only the owner's own code: nothing that another user could have put in place is run for a cluster.

load helpers

setup() {
    pools_setup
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

nothing_ran() { is "$(ls "$T/marks")" ""; }

# refused WORDS: the cluster is sized without its server, and the reason has these words.
refused() {
    run -0 --separate-stderr hugekeep plan --json -D "$T/home/a"
    is "$(jq -r '.clusters[0] | "\(.sizing) \(.sizing_problem_id)"' <<<"$output")" "estimate untrusted"
    contains "$(jq -r '.clusters[0].sizing_problem' <<<"$output")" "$1"
    nothing_ran
}

is_exact() { is "$(hugekeep plan --json -D "$T/home/a" "$@" | jq -r '.clusters[0].sizing')" exact; }

@test "a remembered directory that another user makes again is a stranger's cluster" {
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
