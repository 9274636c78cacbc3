#!/bin/bash
# What others can cost a request: clusters on mounts that hang, and a user who floods the daemon.
# shellcheck disable=SC2119 # start_daemon needs no flags
# shellcheck source=common.bash
source "$(dirname "$0")/common.bash"
# shellcheck source=../system/mishaps.bash
source "$HERE/../system/mishaps.bash"
begin "Hung neighbours, and a flood"

for name in main far1 far2 far3; do make_cluster "$name" "$DEBIAN_BIN" "shared_buffers = 16MB"; done
cp "$T/hugekeep" "$T/client"

# A question about this directory runs a server binary that takes 3 s, and notes when it ran.
make_cluster costly
install -o "$OWNER" /dev/stdin "$T/home/slow-postgres" <<END
#!/bin/bash
start=\${EPOCHREALTIME/./}
sleep 3
echo "\$start \${EPOCHREALTIME/./}" >>$T/home/probes
exec $DEBIAN_BIN/postgres "\$@"
END
echo "$T/home/slow-postgres" | install -o "$OWNER" -m 600 /dev/stdin "$T/home/costly/postmaster.opts"

private_mounts
for name in far1 far2 far3; do mount_cluster "$name"; done

# Each has a new size to probe. One that times out counts with the time that it took.
reserve_anew() {
    append_conf main "max_connections = $((100 + ++CHANGES))"
    "$T/client" ask --reserve --cluster main 2>>"$T/ask.log" || (($? == 3))
}

CHANGES=0
figure="a healthy cluster's Reserve, ms"
for round in $(rounds 5); do
    for variant in $(shuffled alone control "beside-3-hung"); do
        {
            section main
            [[ $variant != beside* ]] || for name in far1 far2 far3; do section "$name"; done
        } | configure_only
        hugekeep apply >/dev/null
        start_daemon
        hang_mounts
        # The first is the one that meets the hung mounts.
        for try in 1 2 3; do sample_msec "$figure" "$variant" "$round.$try" reserve_anew; done
        mend_mounts
        stop_daemon
    done
done
show "$figure" alone
ratio "$figure" control alone
ratio "$figure" beside-3-hung alone "<= 1.5"

# flood USER SECONDS: four callers ask without a pause, and no question has been asked before.
flood() {
    local end=$((SECONDS + $2)) pid callers=() others=("${STARTED[@]}")
    rm -f "$T/home/probes"
    for _ in 1 2 3 4; do
        while ((SECONDS < end)); do
            append_conf costly "max_connections = $((100 + RANDOM % 1000))"
            as "$1" "$T/client" ask -D "$T/home/costly" --timeout 600 &>/dev/null || true
        done &
        callers+=($!)
        end_later $!
    done
    for pid in "${callers[@]}"; do wait "$pid"; done
    STARTED=("${others[@]}")
}

# The share of the time in which a probe ran, from the start of the second stretch of them to that of the last.
# The first is the burst that any user may have.
busy_share() {
    sort -n "$T/home/probes" | awk '
        $1 > until && ++stretches > 2 { busy += until - from }
        $1 > until { from = $1; if (stretches == 2) first = from }
        $2 > until { until = $2 }
        END { if (NR > 1) printf "%.3f", stretches < 3 ? 1 : busy / (from - first) }'
}

section main | configure
start_daemon
figure="share of the time that a flood takes"
# Root is not held back, and so shows that the whole time can be seen.
flood root 7
sample "$figure" "control, by root" 1 "$(busy_share)"
flood "$OWNER" "$(scaled 60)"
sample "$figure" "by a user" 1 "$(busy_share)"
show "$figure" "control, by root"
show "$figure" "by a user" "<= 0.5"
stop_daemon

# Another user, who may reserve, has a cluster of their own and asks for its pages without a pause.
make_cluster theirs "$DEBIAN_BIN" "shared_buffers = 16MB"
chown -R "$NEIGHBOUR" "$T/home/theirs"
mv "$T/home/theirs" "$T/theirs"
printf '#!/bin/sh\nsleep 3\nexec %s/postgres "$@"\n' "$DEBIAN_BIN" | install -o "$NEIGHBOUR" /dev/stdin "$T/slow-postgres"

# reserve_without_pause FLAG...: 32 callers do, until $T/flooding is removed.
reserve_without_pause() {
    touch "$T/flooding"
    for _ in {1..32}; do
        while [[ -e $T/flooding ]]; do
            echo "max_connections = $((100 + RANDOM % 100))" >>"$T/theirs/postgresql.conf"
            as "$NEIGHBOUR" "$T/client" ask --reserve --timeout 10 "$@" >>"$T/flood.log" 2>&1 || true
        done &
        FLOODERS+=($!)
    done
}

figure="a start's Reserve beside another user's flood, ms"
for round in $(rounds 3); do
    for variant in $(shuffled alone control quick-probes slow-probes sizes); do
        binary=$DEBIAN_BIN/postgres FLOODERS=()
        [[ $variant != slow-probes ]] || binary=$T/slow-postgres
        { section main && printf '[cluster theirs]\ndata_directory = %s\npostgres = %s\n' "$T/theirs" "$binary"; } |
            configure_only
        : >"$T/flood.log"
        start_daemon
        case $variant in
            *-probes) reserve_without_pause --cluster theirs ;;
            sizes) reserve_without_pause --size 24MB ;;
        esac
        for try in {1..7}; do
            sample_msec "$figure" "$variant" "$round.$try" reserve_anew
            sleep 0.7
        done
        rm -f "$T/flooding"
        for pid in "${FLOODERS[@]}"; do wait "$pid"; done
        ((${#FLOODERS[@]} == 0)) || grep -q '^fits' "$T/flood.log" || die "the flood was never served"
        stop_daemon
        hugekeep release >/dev/null
    done
done
show "$figure" alone
ratio "$figure" control alone
for variant in quick-probes slow-probes sizes; do show "$figure" "$variant" "all <= 1000"; done
