# What every guest's disk is made with.
# shellcheck disable=SC2034 # the variables are for the scripts that build the disks
export LC_ALL=C.UTF-8 DEBIAN_FRONTEND=noninteractive

HARNESS=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
CACHE=${GUEST_CACHE:-/var/cache/hugekeep-test}
RELEASE=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
GUEST_PACKAGES=$(sed 's/#.*//' "$HARNESS/../../packages/guest.txt" | xargs -n 1 | sort -u | paste -sd,)
DPKG_OPTIONS=(--dpkgopt=force-unsafe-io --dpkgopt='path-exclude=/usr/share/locale/*')

# debian_sources [SUITE...]: this machine's own, or those suites from the same mirror.
debian_sources() {
    local sources suite
    # shellcheck disable=SC2016 # the format is apt's own
    sources=$(apt-get indextargets --format 'deb $(REPO_URI) $(RELEASE) main' 'Origin: Debian' | sort -u)
    [[ $sources ]] || { apt-get -qq update >&2 && [[ ! ${UPDATED-} ]] && UPDATED=1 debian_sources "$@"; return; }
    (($#)) || echo "$sources"
    for suite; do sed -n "s/ $RELEASE main$/ $suite main/p" <<<"$sources"; done
}

# A hook for mmdebstrap. It fetches the kernel that a meta package stands for, or its two halves.
# shellcheck disable=SC2016 # the hook's shell expands these
fetch_kernel_hook() {
    echo 'cd "$1" && export APT_CONFIG=$MMDEBSTRAP_APT_CONFIG &&
        image=$(apt-cache depends '"$1"' | sed -n "s/ *Depends: linux-image-/linux-image-/p") &&
        apt-get -qq download $image $(apt-cache depends $image | grep -Eo "linux-(binary|modules)-.*")'
}

# unpack_kernel ROOT TARGET. It is not installed: it has NVMe and ext4 built in, and needs no initramfs.
unpack_kernel() {
    local package
    for package in "$1"/linux-*.deb; do
        dpkg-deb --fsys-tarfile "$package" | tar -x --keep-directory-symlink -C "$1"
        rm "$package"
    done
    cp "$(find "$1/boot" "$1/lib/modules/" -name 'vmlinuz*' -type f | head -n 1)" "$2"
    chroot "$1" depmod "$(ls "$1/lib/modules")" 2>/dev/null || depmod -b "$1" "$(ls "$1/lib/modules")"
}

adapt_to_guest() {
    echo guest >"$1/etc/hostname"
    echo '127.0.0.1 localhost guest' >"$1/etc/hosts"
    : >"$1/etc/resolv.conf"
    # Its certificate and its handshakes cost seconds under emulation.
    find "$1/etc" -name postgresql.conf -exec sed -i 's/^ssl = on/ssl = off/' {} +
}

# make_disk ROOT IMAGE. The first process unpacks the archive that follows the file system, which brings the rest
# of the harness. It is not on a disk of its own, since newer kernels number their disks in any order.
make_disk() {
    rm -rf "$1"/var/cache/apt/{*.bin,archives/*.deb} "$1"/var/lib/apt/lists/* "$1/usr/sbin/policy-rc.d"
    install -m 755 /dev/stdin "$1/first-process" <<'END'
#!/bin/sh
if [ ! -d /harness ]; then
    mount -t devtmpfs dev /dev || exit
    dd if=/dev/nvme0n1 bs=1M skip=6144 status=none | tar -x --keep-directory-symlink --no-overwrite-dir -C /
    umount /dev
fi
exec /harness/boot.sh
END
    mke2fs -q -t ext4 -O ^has_journal -E lazy_itable_init=0 -d "$1" "$2.new" 6G
    mv "$2.new" "$2"
}

# mmdebstrap hands a descriptor to dash, which knows none above 9, so it needs the low ones free.
quietly() { "$@" >&2 3>&- 4>&- 5>&- 6>&- 7>&- 8>&- 9>&-; }

digest() { sha256sum <<<"$*" | cut -c 1-12; }

# Takes the lock on one folder of the cache, and drops those that have not been used for four hours.
lock_folder() {
    exec 9>"$1/lock"
    flock 9
    find "$CACHE" -mindepth 1 -maxdepth 1 -type d -mmin +240 -exec rm -rf --one-file-system {} +
    rm -rf --one-file-system "$1"/new*
}
