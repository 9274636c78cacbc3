#!/bin/bash
# Prints the path of the root image of one of the systems below, building it if it is not in the cache. Its
# kernel, vmlinuz, is beside it, and so is the tree that it was made from, root. All of them boot systemd.
set -euo pipefail
name=$1
# shellcheck source=../boot/harness/disk.bash
source "$(dirname "$0")/../boot/harness/disk.bash"

# bootstrap "SUITE..." PACKAGES [OPTION...]
bootstrap() {
    local suites
    read -ra suites <<<"$1"
    # shellcheck disable=SC2016 # the hook's shell expands it
    debian_sources "${suites[@]}" | mmdebstrap --variant=apt --include="$GUEST_PACKAGES,systemd-sysv,dbus,$2" \
        "${DPKG_OPTIONS[@]}" --essential-hook='echo guest >"$1/etc/hostname"' \
        --customize-hook="$(fetch_kernel_hook linux-image-cloud-amd64)" "${@:3}" "${suites[0]:-$RELEASE}" "$root" -
    unpack_kernel "$root" "$folder/vmlinuz"
}

build_patroni() { bootstrap '' patroni,python3-etcd,etcd-server; }
build_fleet() { bootstrap '' ansible-core,python3-apt,rpm; }
build_manual() { bootstrap '' sudo,man-db,patroni,python3-etcd,etcd-server,prometheus-node-exporter; }
build_kubernetes() { bootstrap '' containerd,crun,containernetworking-plugins,iptables,apparmor; }

# Debian's newest suite with its SELinux policy, and the newest PostgreSQL beside that suite's own. Its index
# expires after a week, and a mirror may be a snapshot; the signatures are still checked.
# shellcheck disable=SC2016 # the hooks' shell expands these
build_newest() {
    local apt='APT_CONFIG=$MMDEBSTRAP_APT_CONFIG apt-get -qq'
    bootstrap 'sid experimental' policycoreutils,selinux-utils,bats,strace,mawk,binutils,adduser \
        --aptopt='Acquire::Check-Valid-Until "false"' \
        --customize-hook="cd \$1 && $apt download selinux-policy-default" \
        --customize-hook="$apt -t experimental -o DPkg::Chroot-Directory=\$1 install postgresql-19"
    # Its script fails where it switches off a module that it no longer has, so all stay on.
    chroot "$root" sh -c 'dpkg --unpack /selinux-policy-default_*.deb &&
        sed -i "s/^notdefault=.*/notdefault=/" /var/lib/dpkg/info/selinux-policy-default.postinst && dpkg --configure -a'
    chroot "$root" setfiles /etc/selinux/default/contexts/files/file_contexts /
}

# Only unpacked, since no program of it can run here. The guest makes its own cluster.
build_arm64() {
    debian_sources | mmdebstrap --variant=extract --arch=arm64 --skip=check/qemu \
        --hook-dir=/usr/share/mmdebstrap/hooks/merged-usr \
        --include='?essential' --include="$GUEST_PACKAGES,systemd-sysv,mawk" \
        --extract-hook="$(fetch_kernel_hook linux-image-cloud-arm64)" "$RELEASE" "$root" -
    unpack_kernel "$root" "$folder/vmlinuz"
    cp "$root/usr/share/base-passwd/passwd.master" "$root/etc/passwd"
    cp "$root/usr/share/base-passwd/group.master" "$root/etc/group"
    echo 'postgres:*:101:104::/var/lib/postgresql:/bin/sh' >>"$root/etc/passwd"
    echo 'postgres:*:104:' >>"$root/etc/group"
    ln -s mawk "$root/usr/bin/awk"
    tr -d - </proc/sys/kernel/random/uuid >"$root/etc/machine-id"
}

[[ $(type -t "build_$name") ]] || { echo "there is no system named $name" >&2; exit 2; }
folder=$CACHE/$name-$(digest "$RELEASE $GUEST_PACKAGES $(declare -f "build_$name" bootstrap)")
image=$folder/$(digest "$(declare -f make_disk)").img
root=$folder/root
mkdir -p "$folder"
touch "$folder"
lock_folder "$folder"
if [[ ! -f $folder/built ]]; then
    rm -rf --one-file-system "$root"
    quietly "build_$name"
    adapt_to_guest "$root"
    touch "$folder/built"
fi
[[ -f $image ]] || quietly make_disk "$root" "$image"
echo "$image"
