#!/bin/bash
# How many of 4096 pages of 2MB each way gets while the page cache fills all free memory.
# shellcheck source=common.bash
source "$(dirname "$0")/common.bash"
begin "Growth with the page cache full"

PAGES=4096
meminfo_mb() { awk "/^$1:/ { print int(\$2 / 1024) }" /proc/meminfo; }

(($(meminfo_mb MemAvailable) > PAGES * 3)) || die "needs 12GB of available memory"
[[ $(stat -f -c %T "$T") != tmpfs ]] || die "needs /tmp on a disk, whose cache the kernel can reclaim"
printf '[pool]\ndrop_caches = always\n[reserve test]\nsize = %dMB\n' $((PAGES * 2)) | configure_only

# Holes are cached like data, and cost no disk. Each fill reads new ones, a little more than is free.
truncate -s 1T "$T/holes"
offset_mb=0
fill_cache() {
    local half
    for _ in 1 2 3; do
        half=$(($(meminfo_mb MemFree) / 2 + 64))
        "$BUILD/tests/bench/read_cold" "$T/holes" "$offset_mb" "$half" &
        "$BUILD/tests/bench/read_cold" "$T/holes" $((offset_mb + half)) "$half"
        wait "$!"
        offset_mb=$((offset_mb + 2 * half))
        (($(meminfo_mb MemFree) * 20 > $(meminfo_mb MemTotal))) || break
    done
}

grow() {
    case $1 in
    write) set_pool "$PAGES" ;;
    hugeadm) hugeadm --pool-pages-min "2MB:$PAGES" 2>>"$T/hugeadm.log" ;;
    apply) hugekeep apply 2>>"$SAMPLES.log" || (($? == 1)) ;;
    esac
}

: >"$SAMPLES.log"
for round in $(rounds 10); do
    for variant in $(shuffled write hugeadm apply); do
        fill_cache
        sample "free before, MB" all "$round $variant" "$(meminfo_mb MemFree)"
        sample_msec "time, ms" "$variant" "$round" grow "$variant"
        sample pages "$variant" "$round" "$(pool)"
        hugekeep release >/dev/null
        set_pool 0
    done
done
show "free before, MB" all
for variant in write hugeadm apply; do show "time, ms" "$variant"; done
show pages write
show pages hugeadm
show pages apply "all >= $PAGES"
awk -F '\t' -v all="$PAGES" '$1 == "pages" { tries[$2]++; whole[$2] += $4 >= all }
    END { for (way in tries) print way " got all pages in " whole[way] " of " tries[way] " tries" }' "$SAMPLES"
