#!/bin/bash
# Runs cmocka programs, fuzz targets and bats files, and counts their TAP lines.
# Usage, from the top of the tree: BUILD=/absolute/build tests/run.sh TEST...
#
# The system tests that change the pools have to take turns. Everything else runs beside them, JOBS at a time.
# TAGS=slow keeps the bats tests with that tag, and TAGS='!slow' the others.
# MAKE_MEANWHILE names test programs that are not built yet, so that the pools need not wait for the compiler.
# With ALLOWED_SKIPS=FILE, a skip that the file does not list is a failure.
set -uo pipefail
export BUILD HUGEKEEP=$BUILD/hugekeep

fuzz() {
    local name=${1##*/}
    name=${name%_fuzz}
    local corpus=$BUILD/corpus/$name seeds=()
    [[ -d tests/fuzz/seeds/$name ]] && seeds=("tests/fuzz/seeds/$name")
    mkdir -p "$corpus"
    if "$1" -max_total_time="$FUZZ_SECONDS" -timeout=20 -artifact_prefix="$corpus-" \
        "$corpus" "${seeds[@]}" &>"$corpus.log"; then
        echo "ok 1 $name: $(grep '^Done' "$corpus.log")"
    else
        tail -n 60 "$corpus.log"
        return 1
    fi
}

# Code under test that calls exit(0) would otherwise pass, and take the remaining tests with it.
ran_as_planned() {
    awk '/^1\.\.[0-9]+$/ { planned += substr($0, 4) }
         /^(not )?ok [0-9]/ { ran++ }
         END { exit ran == 0 || ran < planned }' "$1"
}

is_system_test() { [[ $1 == *tests/system/*.bats ]]; }

# Without root, or in a container that forbids them, the system tests go without namespaces, one file at a time.
can_isolate() { unshare --pid --mount --ipc --fork --mount-proc true 2>/dev/null; }

run_bats() {
    local isolate=()
    if is_system_test "$1" && can_isolate; then isolate=("${1%/*}/isolate.sh"); fi
    # A shell has its background jobs ignore these signals, but Ctrl-C has to reach the tests.
    env --default-signal=INT,QUIT "${isolate[@]}" \
        bats --tap --timing --print-output-on-failure ${TAGS:+--filter-tags "$TAGS"} "$1"
}

run_one() {
    local status
    echo "# ${1#*/tests/}"
    case $1 in
        *.bats) run_bats "$1" ;;
        *_fuzz) fuzz "$1" ;;
        *) env --default-signal=INT,QUIT CMOCKA_MESSAGE_OUTPUT=TAP "$1" ;;
    esac </dev/null 2>&1 | tee "$2"
    status=${PIPESTATUS[0]}
    # A crash or a leak fails the program without failing any one test.
    if ((status != 0)) && ! grep '^not ok' "$2" | grep -qvi '# skip'; then
        echo "not ok 0 $1 exited with $status" | tee -a "$2"
    elif ((status == 0)) && ! ran_as_planned "$2"; then
        echo "not ok 0 $1 ran no tests, or not all of them" | tee -a "$2"
    fi
}

# run_all JOBS TEST...: where several run at once, each prints its lines when it has ended.
run_all() {
    local test log running=0
    for test in "${@:2}"; do
        if ((running++ >= $1)); then wait -n; fi
        [[ ! -e $logs/interrupted ]] || break
        log=$(mktemp "$logs/XXXXXX.tap")
        if $is_side_by_side; then
            (run_one "$test" "$log" >"$log.out" && flock "$logs" cat "$log.out") &
        else
            run_one "$test" "$log" &
        fi
    done
    wait
}

make_meanwhile() {
    [[ -n ${MAKE_MEANWHILE:-} ]] || return 0
    # shellcheck disable=SC2086 # one word a target
    env --default-signal=INT,QUIT nice make -s -j"$(nproc)" $MAKE_MEANWHILE && return
    echo "not ok 0 the test programs did not build" | tee "$logs/make.tap"
    return 1
}

logs=$(mktemp -d)
trap 'rm -rf "$logs"' EXIT
touch "$logs/0.tap"
# Where the system tests keep what initdb has made.
export TEMPLATES=$logs

with_pools=() others=()
for test in "$@"; do
    if is_system_test "$test" && grep -q pools_setup "$test" && can_isolate; then
        with_pools+=("$test")
    else
        others+=("$test")
    fi
done
is_side_by_side=false
if (($# > 1 && (${#with_pools[@]} > 0 || ${JOBS:-1} > 1))); then is_side_by_side=true; fi

trap 'touch "$logs/interrupted"' INT
# Three files, so that a test is ready and waiting when one gives up the lock, also while another needs no pool.
run_all 3 "${with_pools[@]}" &
{ make_meanwhile && run_all "${JOBS:-1}" "${others[@]}"; } &
# After Ctrl-C the tests still have to put the pools back.
until wait; do :; done
[[ ! -e $logs/interrupted ]] || exit 130

# A skip is "ok 1 NAME # skip REASON" from bats, and "ok 1 # SKIP NAME" or "not ok ..." from cmocka.
awk -v list="${ALLOWED_SKIPS:-}" '
    BEGIN {
        while (list != "" && (getline line <list) > 0) {
            sub(/ *#.*/, "", line)
            if (line != "") allowed[line]
        }
    }
    /^(not )?ok [0-9]/ {
        title = $0
        sub(/^(not )?ok [0-9]+/, "", title)
        is_skip = match(tolower(title), /# skip ?/)
        if (!is_skip && /^ok/) passed++
        else if (!is_skip) { failed++; print "FAILED:" title }
        else if (list == "" || substr(title, RSTART + RLENGTH) in allowed) skipped++
        else { failed++; print "FAILED:" title " (a skip that " list " does not allow)" }
    }
    END {
        printf "%d passed, %d failed%s\n", passed, failed, skipped ? ", " skipped " skipped" : ""
        exit failed > 0 || passed + skipped == 0
    }' "$logs"/*.tap
