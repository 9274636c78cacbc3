#!/bin/bash
# What `plan`, `apply` and the daemon's start cost, beside the least that their jobs take.
# shellcheck source=common.bash
source "$(dirname "$0")/common.bash"
begin "plan and apply"

make_cluster main "$DEBIAN_BIN" "shared_buffers = 4GB"
make_cluster scratch
cp "$BUILD/tests/bench/bare_probe" "$T/"

# The clusters never start, so they can share their files.
for i in {1..100}; do
    cp -al "$T/home/scratch" "$T/home/c$i"
    cp "$T/scratch.bin" "$T/c$i.bin"
done
for count in 1 10 100; do
    for i in $(seq "$count"); do section "c$i"; done | configure_only
    is "$(hugekeep plan --json | jq '[.clusters[] | select(.sizing == "exact")] | length')" "$count"
    mv "$T/hugekeep.conf" "$T/$count.conf"
done

probe="$T/bare_probe $DEBIAN_BIN/postgres -D $T/home/scratch -c huge_pages=off"
# shellcheck disable=SC2086 # a command line
contains "$(as "$OWNER" $probe 2>&1 || true)" "(currently "

probe_msec() {
    as "$OWNER" hyperfine -N -i --style none --runs 5 --export-json "$T/home/times.json" "$probe" 2>/dev/null
    jq '.results[0].median * 1000' "$T/home/times.json"
}

for round in $(rounds 5); do
    for variant in $(shuffled probe control 1 10 100); do
        case $variant in
        probe | control) sample "plan, ms" "$variant" "$round" "$(probe_msec)" ;;
        *) sample "plan, ms" "$variant clusters" "$round" \
            "$(process_msec $((variant == 100 ? 1 : 5)) "$T/hugekeep plan --config $T/$variant.conf")" ;;
        esac
    done
done
show "plan, ms" probe
show "plan, ms" "1 clusters" "<= 50"
ratio "plan, ms" control probe
ratio "plan, ms" "1 clusters" probe "<= 2"
ratio "plan, ms" "100 clusters" "10 clusters" "<= 12"

by_hand() {
    set_pool "$(as "$OWNER" "$DEBIAN_BIN/postgres" -D "$T/home/main" -C shared_memory_size_in_huge_pages)"
}

section main | configure_only
pages=$(field plan main pages)
# The first growth can take many times as long, in a virtual machine that never touched that memory.
by_hand
for round in $(rounds 10); do
    for variant in $(shuffled "by-hand" control apply); do
        hugekeep release >/dev/null
        set_pool 0
        if [[ $variant == apply ]]; then
            sample_msec "4GB cluster, ms" apply "$round" hugekeep apply
        else
            sample_msec "4GB cluster, ms" "$variant" "$round" by_hand
        fi
        (($(pool) >= pages)) || die "$variant got $(pool) of $pages pages"
    done
done
show "4GB cluster, ms" by-hand
ratio "4GB cluster, ms" control by-hand
ratio "4GB cluster, ms" apply by-hand "<= 1.15"

until_ready() { hugekeep serve --daemonize 2>>"$T/daemon.log"; }

append_conf main "$(hugekeep plan --cluster main --fit 4GB | grep -o '^shared_buffers = [0-9]*MB')"
is "$(field plan main pages)" 2048
figure="2048 pages, ms"
for round in $(rounds 10); do
    for variant in $(shuffled write control daemon); do
        hugekeep release >/dev/null
        set_pool 0
        rm -r "$HUGEKEEP_RUNTIME_DIR"
        if [[ $variant == daemon ]]; then
            sample_msec "$figure" daemon "$round" until_ready
            daemon=$(<"$HUGEKEEP_RUNTIME_DIR/hugekeep.pid")
            kill "$daemon"
            eventually is_gone "$daemon"
        else
            sample_msec "$figure" "$variant" "$round" set_pool 2048
        fi
        pool_is 2048
    done
done
show "$figure" write
ratio "$figure" control write
ratio "$figure" daemon write "<= 1.1"
