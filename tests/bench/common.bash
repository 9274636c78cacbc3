# Shared by the benchmarks: the system tests' sandbox and lock, samples, and their summaries.
# A missed target is a result. Only a measurement that could not be made fails a script.
set -euo pipefail
shopt -s inherit_errexit
export LC_ALL=C

HERE=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
BUILD=${BUILD:-$HERE/../../build}
HUGEKEEP=${HUGEKEEP:-$BUILD/hugekeep}
PART=$(basename "$0" .sh)
SAMPLES=$BUILD/bench/$PART.tsv

die() {
    echo "$PART: $*" >&2
    exit 1
}

# What the helpers expect of bats.
bats_require_minimum_version() { :; }
skip() { die "$@"; }
# shellcheck source=../system/helpers.bash
source "$HERE/../system/helpers.bash"

finish() {
    # shellcheck disable=SC2034 # without it, the teardown shows the logs
    (($?)) || BATS_TEST_COMPLETED=1
    set +e
    trap '' INT TERM
    declare -F stop_servers >/dev/null && stop_servers
    pools_teardown
    [[ -z ${IN_MEMORY:-} ]] || rm -rf "$IN_MEMORY"
    echo "($SECONDS s)"
}

# begin TITLE: takes the lock; everything is put back however the script ends.
begin() {
    [[ ${EFFORT:=100} =~ ^[1-9][0-9]*$ ]] || die "EFFORT is a percentage of the usual rounds, such as 300"
    trap finish EXIT
    trap 'exit 130' INT TERM
    pools_setup
    SECONDS=0
    # shellcheck disable=SC2034 # for make_cluster
    BATS_RUN_TMPDIR=$T
    mkdir -p "$BUILD/bench"
    : >"$SAMPLES"
    printf '\n# %s\n' "$1"
}

scaled() { echo $((($1 * EFFORT + 99) / 100)); }
rounds() { seq "$(scaled "$1")"; }
shuffled() { shuf -e "$@"; }
now_usec() { echo "${EPOCHREALTIME/./}"; }
calculate() { awk "BEGIN { printf \"%.6f\", $1 }"; }

# sample FIGURE VARIANT ROUND VALUE
sample() {
    [[ $4 =~ ^-?[0-9.]+$ ]] || die "$1, $2: '$4' is no measurement"
    printf '%s\t%s\t%s\t%s\n' "$@" >>"$SAMPLES"
}

# sample_msec FIGURE VARIANT ROUND COMMAND...: the time of one run of something slow.
sample_msec() {
    local start=${EPOCHREALTIME/./}
    "${@:4}" >/dev/null
    sample "$1" "$2" "$3" "$(calculate "(${EPOCHREALTIME/./} - $start) / 1000")"
}

# process_msec RUNS COMMAND [HYPERFINE_FLAG...]: the median time of a process, with no shell in between.
process_msec() {
    hyperfine -N --style none --runs "$1" --export-json "$T/times.json" "${@:3}" "$2" 2>>"$T/hyperfine.log"
    jq '.results[0].median * 1000' "$T/times.json"
}

# show FIGURE VARIANT [TARGET]; ratio FIGURE VARIANT BASE [TARGET]: the median and the range over the rounds.
# A ratio is taken within each round. A target is like "<= 1.15" for the median, or "all >= 100".
show() { ratio "$1" "$2" "" "${3:-}"; }

ratio() {
    awk -F '\t' -v figure="$1" -v variant="$2" -v base="$3" -v target="${4:-}" -v chart="${CHART:-}" \
        -v label="${LABEL:-}" -f "$HERE/summary.awk" "$SAMPLES"
}

# configure_only: like configure, for the clusters of its sections and no others.
configure_only() {
    { cat && printf '\n[discovery]\nenabled = no\n'; } >"$T/hugekeep.conf"
}
