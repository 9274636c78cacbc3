#!/bin/bash
# Prints the path of the root image for an init (systemd, sysvinit, openrc or none; tuned and patroni
# are systemd with those), building it if it is not in the cache. The kernel, vmlinuz, is beside it.
# The guests run this machine's release.
set -euo pipefail
init=$1
here=$(dirname "$(realpath "$0")")
cache=${GUEST_CACHE:-/var/cache/hugekeep-test}
export LC_ALL=C.UTF-8 DEBIAN_FRONTEND=noninteractive

declare -A init_packages=(
    [none]=""
    [systemd]="systemd-sysv dbus"
    [tuned]="systemd-sysv dbus tuned"
    [patroni]="systemd-sysv dbus patroni python3-etcd etcd-server"
    [sysvinit]="sysvinit-core initscripts sysv-rc"
    [openrc]="sysvinit-core initscripts openrc"
)
packages=$(sed 's/#.*//' "$here/../../packages/guest.txt" | xargs -n 1 | sort -u | paste -sd,)
release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)

debian_sources() {
    # shellcheck disable=SC2016 # the format is apt's own
    apt-get indextargets --format 'deb $(REPO_URI) $(RELEASE) main' 'Origin: Debian' | sort -u
}

# One tree serves all inits. It holds their packages, so that installing them needs no network.
build_base() {
    local root=$folder/new hooks=() name
    [[ $(debian_sources) ]] || apt-get -qq update
    for name in "${!init_packages[@]}"; do
        hooks+=(--customize-hook="apt-get -qq --download-only install ${init_packages[$name]}")
    done
    # shellcheck disable=SC2016 # the hooks' shell expands these
    debian_sources | mmdebstrap --variant=apt --include="$packages" --skip=cleanup/apt \
        --dpkgopt=force-unsafe-io --dpkgopt='path-exclude=/usr/share/locale/*' \
        --essential-hook='echo guest >"$1/etc/hostname"' \
        --customize-hook='rm -f "$1"/var/cache/apt/archives/*.deb' \
        "${hooks[@]/apt-get/APT_CONFIG=\$MMDEBSTRAP_APT_CONFIG apt-get}" \
        --customize-hook='cd "$1/boot" && export APT_CONFIG=$MMDEBSTRAP_APT_CONFIG &&
            apt-get -qq download $(apt-cache depends linux-image-cloud-amd64 | sed -n "s/ *Depends: //p")' \
        "$release" "$root" -

    # Unpacked, not installed: it has NVMe and ext4 built in, and needs no initramfs.
    dpkg-deb --fsys-tarfile "$root"/boot/linux-image-*.deb | tar -x --keep-directory-symlink -C "$root"
    rm "$root"/boot/linux-image-*.deb
    mv "$root"/boot/vmlinuz-* "$folder/vmlinuz"
    chroot "$root" depmod "$(ls "$root/lib/modules")"

    echo '127.0.0.1 localhost guest' >"$root/etc/hosts"
    : >"$root/etc/resolv.conf"
    # Its certificate and its handshakes cost seconds under emulation.
    sed -i 's/^ssl = on/ssl = off/' "$root"/etc/postgresql/*/main/postgresql.conf
    mv "$root" "$folder/base"
}

build_image() {
    local root=$folder/new
    cp -a "$folder/base" "$root"
    install -m 755 /dev/stdin "$root/usr/sbin/policy-rc.d" <<<$'#!/bin/sh\nexit 101'
    # shellcheck disable=SC2086 # one word a package
    chroot "$root" apt-get -qq --no-download --no-install-recommends install ${init_packages[$init]}
    if [[ $init == sysvinit || $init == openrc ]]; then
        # PostgreSQL was installed before there was an init to register it with.
        # shellcheck disable=SC2016 # the inner shell expands it
        chroot "$root" sh -c 'for name in procps postgresql; do update-rc.d $name defaults; done'
    fi
    rm -rf "$root"/var/cache/apt/{*.bin,archives/*.deb} "$root"/var/lib/apt/lists/* "$root/usr/sbin/policy-rc.d"

    # The first process unpacks the second disk over /, which brings the rest of the harness.
    install -m 755 /dev/stdin "$root/first-process" <<'END'
#!/bin/sh
if [ ! -d /harness ]; then
    mount -t devtmpfs dev /dev || exit
    until [ -b /dev/nvme0n2 ]; do sleep 0.1; done
    tar -x --keep-directory-symlink --no-overwrite-dir -C / -f /dev/nvme0n2
    umount /dev
fi
exec /harness/boot.sh
END
    mke2fs -q -t ext4 -O ^has_journal -E lazy_itable_init=0 -d "$root" "$folder/new.img" 4G
    mv "$folder/new.img" "$image"
    rm -rf --one-file-system "$root"
}

[[ -v init_packages[$init] ]] || { echo "$init is not one of: ${!init_packages[*]}" >&2; exit 2; }
# Each is cached under a digest of what it is made from.
folder=$cache/$(sha256sum <<<"$release $packages ${init_packages[*]} $(declare -f build_base)" | cut -c 1-12)
image=$folder/$init-$(declare -f build_image | sha256sum | cut -c 1-12).img
mkdir -p "$folder"
touch "$folder"
if [[ ! -f $image ]]; then
    exec 9>"$cache/lock"
    flock 9
    find "$cache" -mindepth 1 -maxdepth 1 -type d -mmin +240 -exec rm -rf --one-file-system {} +
    rm -rf --one-file-system "$folder"/new*
    # mmdebstrap hands a descriptor to dash, which knows none above 9, so it needs the low ones free.
    [[ -d $folder/base ]] || build_base >&2 3>&- 4>&- 5>&- 6>&- 7>&- 8>&- 9>&-
    [[ -f $image ]] || build_image >&2
fi
echo "$image"
