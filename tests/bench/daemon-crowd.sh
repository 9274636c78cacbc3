#!/bin/bash
# Many clusters: a plan for all of them, and all of them asking at once, as at a boot.
# shellcheck disable=SC2119 # start_daemon needs no flags
# shellcheck source=common.bash
source "$(dirname "$0")/common.bash"
begin "Many clusters"

make_cluster scratch "$DEBIAN_BIN" "shared_buffers = 1MB" "max_connections = 10"
cp "$BUILD/tests/bench/bare_probe" "$T/"

# The clusters never start, so they can share their files.
for i in {1..100}; do
    cp -al "$T/home/scratch" "$T/home/c$i"
    cp "$T/scratch.bin" "$T/c$i.bin"
done

configure_clusters() {
    local i
    for i in $(seq "$1"); do section "c$i"; done | cat - <(printf '[pool]\nmax_memory = 1GB\n') | configure_only
}

PROBE=("$T/bare_probe" "$DEBIAN_BIN/postgres" -D "$T/home/scratch" -c huge_pages=off)
contains "$(as "$OWNER" "${PROBE[@]}" 2>&1 || true)" "(currently "

probes_in_a_row() {
    # shellcheck disable=SC2016 # the inner shell expands it
    as "$OWNER" bash -c 'for _ in {1..100}; do "$@" 2>/dev/null; done; true' - "${PROBE[@]}"
}

configure_clusters 100
is "$(hugekeep plan --json | jq '[.clusters[] | select(.sizing == "exact")] | length')" 100
figure="100 sizes, ms"
for round in $(rounds 5); do
    for variant in $(shuffled probes control plan); do
        if [[ $variant == plan ]]; then
            sample_msec "$figure" plan "$round" hugekeep plan
        else
            sample_msec "$figure" "$variant" "$round" probes_in_a_row
        fi
    done
done
show "$figure" probes
ratio "$figure" control probes
ratio "$figure" plan probes "<= 0.8"

# No two sections are alike, so that none could take another's answer.
for i in {1..100}; do
    printf '%s\n' "[cluster c$i]" "data_directory = $T/home/new$i" "postgres = $DEBIAN_BIN/postgres" "shared_buffers = ${i}MB"
done | configure_only
mv "$T/hugekeep.conf" "$T/to-come.conf"
configure_clusters 100
is "$(hugekeep plan --config "$T/to-come.conf" --json 2>/dev/null | jq '[.clusters[] | select(.sizing == "exact")] | length')" 100
figure="plan for 100 sections, ms"
for round in $(rounds 5); do
    for variant in $(shuffled existing control to-come); do
        conf=$T/hugekeep.conf
        [[ $variant != to-come ]] || conf=$T/to-come.conf
        sample_msec "$figure" "$variant" "$round" "$T/hugekeep" plan --config "$conf" 2>/dev/null
    done
done
show "$figure" existing
ratio "$figure" control existing
ratio "$figure" to-come existing "<= 1.5"

ask_at_once() {
    local i askers=()
    for i in $(seq "$1"); do
        "$T/hugekeep" ask --config "$T/hugekeep.conf" --reserve --cluster "c$i" --timeout 600 &
        askers+=($!)
    done
    for i in "${askers[@]}"; do wait "$i" || die "one of $1 clusters did not get its pages"; done
}

figure="all ask at once, ms"
for round in $(rounds 5); do
    for variant in $(shuffled 10 control 100); do
        configure_clusters "${variant/control/10}"
        hugekeep apply >/dev/null
        start_daemon
        sample_msec "$figure" "${variant/%0/0 clusters}" "$round" ask_at_once "${variant/control/10}"
        stop_daemon
    done
done
show "$figure" "10 clusters"
ratio "$figure" control "10 clusters"
ratio "$figure" "100 clusters" "10 clusters" "<= 12"
