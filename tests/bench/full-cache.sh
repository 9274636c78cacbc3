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

# Holes are cached like data, and cost no disk. Each fill reads new ones, a little more than is free: an
# eighth in single pages, which is slow, scattered among the rest.
truncate -s 8T "$T/holes"
offset_mb=0
fill_cache() {
    local eighth
    for _ in 1 2 3; do
        eighth=$(($(meminfo_mb MemFree) / 8 + 16))
        "$BUILD/tests/bench/read_cold" "$T/holes" "$offset_mb" "$eighth" &
        dd if="$T/holes" of=/dev/null bs=1M skip=$((offset_mb + eighth)) count=$((7 * eighth)) status=none
        wait "$!"
        offset_mb=$((offset_mb + 8 * eighth))
        free_mb=$(meminfo_mb MemFree)
        ((free_mb * 20 > $(meminfo_mb MemTotal))) || return 0
    done
    return 1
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
        full=1
        fill_cache || full=0
        sample full "$variant" "$round" "$full"
        sample "free before, MB" "$variant" "$round" "$free_mb"
        sample_msec "time, ms" "$variant" "$round" grow "$variant"
        sample pages "$variant" "$round" "$(pool)"
        hugekeep release >/dev/null
        set_pool 0
    done
done
for figure in "free before, MB" "time, ms"; do
    for variant in write hugeadm apply; do show "$figure" "$variant"; done
done
show pages write
show pages hugeadm
show pages apply "all >= $PAGES"
# Some hosts trim their cache in the background, and a try that began with much memory free proves little.
awk -F '\t' -v all="$PAGES" '$1 == "full" { full[$2] += $4 } $1 == "pages" { tries[$2]++; whole[$2] += $4 >= all }
    END { for (way in tries) printf "%s: all pages in %d of %d tries, %d of which began with under 5%% free\n",
        way, whole[way], tries[way], full[way] }' "$SAMPLES"
