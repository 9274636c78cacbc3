#!/usr/bin/env bats
# PostgreSQL 19 through the system tests. It needs the C library of Debian's newest suite, so they run in that
# tree, on this machine's kernel.

bats_require_minimum_version 1.5.0

setup_file() {
    ROOT=$(dirname "$("$BATS_TEST_DIRNAME/system.sh" newest)")/root
    TOP=$(realpath "$BATS_TEST_DIRNAME/../..")
    export ROOT TOP
}

# passes FILE [FILTER]: with no failure, and no skip.
# shellcheck disable=SC2016 # the inner shell expands these
passes() {
    run -0 unshare --mount bash -ec '
        mount --bind "$ROOT" "$ROOT"
        for folder in /proc /sys /dev /run/lock "$TOP" "$BUILD"; do
            mkdir -p "$ROOT$folder" && mount --rbind "$folder" "$ROOT$folder"
        done
        exec chroot "$ROOT" env -i PATH=/usr/sbin:/usr/bin BUILD="$BUILD" HUGEKEEP="$HUGEKEEP" ROUNDS=10 \
            bats --tap --print-output-on-failure --filter "$2" "$TOP/tests/system/$1.bats"' - "$1" "${2:-.}" 3>&-
    [[ $output == *'ok 1 '* && $output != *'# skip'* ]]
}

@test "19: it is the newest there" {
    [[ $(chroot "$ROOT" sh -c 'ls /usr/lib/postgresql | sort -n | tail -n 1') == 19 ]]
}

@test "19: sizes are exact, and the estimate is close" { passes sizing "^Debian's newest|pending|includes count|splits"; }
@test "19: its settings' names are known" { passes names; }
@test "19: --fit is what the server starts at" { passes what-if '^fit: the server'; }
@test "19: the library gets it its pages, also tuned and through a crash" { passes preload 'every major|initdb'; }
@test "19: it runs mixed and on THP" { passes preload-fallback 'every major|95%|on gets all'; }
