#!/bin/bash
# Runs cmocka programs, fuzz targets and bats files, JOBS at a time, and counts their TAP lines.
# Usage, from the top of the tree: BUILD=/absolute/build tests/run.sh TEST...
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

run_one() {
    local status
    echo "# ${1#*/tests/}"
    case $1 in
        *.bats) bats --tap --timing --print-output-on-failure "$1" ;;
        *_fuzz) fuzz "$1" ;;
        *) CMOCKA_MESSAGE_OUTPUT=TAP "$1" ;;
    esac </dev/null 2>&1 | tee "$2"
    status=${PIPESTATUS[0]}
    # A crash or a leak fails the program without failing any one test.
    if ((status != 0)) && ! grep '^not ok' "$2" | grep -qvi '# skip'; then
        echo "not ok 0 $1 exited with $status" | tee -a "$2"
    elif ((status == 0)) && ! ran_as_planned "$2"; then
        echo "not ok 0 $1 ran no tests, or not all of them" | tee -a "$2"
    fi
}

logs=$(mktemp -d)
trap 'rm -rf "$logs"' EXIT
touch "$logs/0.tap"
count=0
for test in "$@"; do
    log=$logs/$((++count))
    if ((${JOBS:-1} == 1)); then
        run_one "$test" "$log.tap"
        continue
    fi
    ((count > JOBS)) && wait -n
    (run_one "$test" "$log.tap" >"$log.out" && flock "$logs" cat "$log.out") &
done
wait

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
