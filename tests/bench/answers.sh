#!/bin/bash
# What the administrator's questions cost: plan --fit beside one plan, and advise and status with 1,000 backends.
# shellcheck source=common.bash
source "$(dirname "$0")/common.bash"
begin "Answers"

BACKENDS=1000
make_cluster main "$DEBIAN_BIN" "max_connections = $((BACKENDS + 10))" 'huge_pages = on'
section main | configure_only
program="$T/hugekeep --config $T/hugekeep.conf"

for round in $(rounds 5); do
    for variant in $(shuffled plan control fit); do
        flags='-c shared_buffers=4GB'
        [[ $variant != fit ]] || flags="--fit $((round * round))GB"
        sample "plan, ms" "$variant" "$round" "$(process_msec 3 "$program plan --cluster main $flags" -i)"
    done
done
show "plan, ms" plan
ratio "plan, ms" control plan
ratio "plan, ms" fit plan "all <= 10"

all_are_connected() { (($(pgrep -cP "$(postmaster main)") > BACKENDS)); }

hugekeep apply >/dev/null
ulimit -n $((4 * BACKENDS))
pg main start
echo '\sleep 600 s' >"$T/idle.sql"
"$DEBIAN_BIN/pgbench" -n -h "$T/home/main" -U postgres -c $BACKENDS -t 1 -f "$T/idle.sql" postgres &>/dev/null &
end_later $!
eventually all_are_connected
is "$(hugekeep status --json | jq -c '.pools[0].holders | map(.cluster)')" '["main"]'
for round in $(rounds 5); do
    for command in $(shuffled advise status); do
        sample "$BACKENDS backends, ms" "$command" "$round" "$(process_msec 1 "$program ${command/advise/advise --for 1s}")"
    done
done
show "$BACKENDS backends, ms" advise "all <= 1700"
show "$BACKENDS backends, ms" status "all <= 1000"
