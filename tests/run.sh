#!/bin/bash
# Runs cmocka programs, fuzz targets and bats files, JOBS at a time, and counts their TAP lines.
# Usage, from the top of the tree: BUILD=/absolute/build tests/run.sh TEST...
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

awk '/^(not )?ok [0-9]/ {
         if (tolower($0) ~ /# skip/) skipped++
         else if (/^ok/) passed++
         else { failed++; print "FAILED:" substr($0, length($3) + 8) }
     }
     END {
         printf "%d passed, %d failed%s\n", passed, failed, skipped ? ", " skipped " skipped" : ""
         exit failed > 0 || passed + skipped == 0
     }' "$logs"/*.tap
