#!/bin/bash
# Prints the path of the root image for an init (systemd, sysvinit, openrc or none; tuned is systemd with that),
# building it if it is not in the cache. The kernel, vmlinuz, is beside it. These run this machine's release.
# Any other name is one of the systems of tests/matrix.
set -euo pipefail
init=$1
# shellcheck source=disk.bash
source "$(dirname "$0")/disk.bash"

declare -A init_packages=(
    [none]=""
    [systemd]="systemd-sysv dbus"
    [tuned]="systemd-sysv dbus tuned"
    [sysvinit]="sysvinit-core initscripts sysv-rc"
    [openrc]="sysvinit-core initscripts openrc"
)

# One tree serves all inits. It holds their packages, so that installing them needs no network.
build_base() {
    local root=$folder/new hooks=() name
    for name in "${!init_packages[@]}"; do
        hooks+=(--customize-hook="apt-get -qq --download-only install ${init_packages[$name]}")
    done
    # shellcheck disable=SC2016 # the hooks' shell expands these
    debian_sources | mmdebstrap --variant=apt --include="$GUEST_PACKAGES" --skip=cleanup/apt "${DPKG_OPTIONS[@]}" \
        --essential-hook='echo guest >"$1/etc/hostname"' \
        --customize-hook='rm -f "$1"/var/cache/apt/archives/*.deb' \
        "${hooks[@]/apt-get/APT_CONFIG=\$MMDEBSTRAP_APT_CONFIG apt-get}" \
        --customize-hook="$(fetch_kernel_hook linux-image-cloud-amd64)" "$RELEASE" "$root" -
    unpack_kernel "$root" "$folder/vmlinuz"
    adapt_to_guest "$root"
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
    make_disk "$root" "$image"
    rm -rf --one-file-system "$root"
}

[[ -v init_packages[$init] ]] || exec "$HARNESS/../../matrix/system.sh" "$init"
# Each is cached under a digest of what it is made from.
folder=$CACHE/$(digest "$RELEASE $GUEST_PACKAGES ${init_packages[*]} $(declare -f build_base)")
image=$folder/$init-$(digest "$(declare -f build_image make_disk)").img
mkdir -p "$folder"
touch "$folder"
if [[ ! -f $image ]]; then
    lock_folder "$folder"
    [[ -d $folder/base ]] || quietly build_base
    [[ -f $image ]] || quietly build_image
fi
echo "$image"
