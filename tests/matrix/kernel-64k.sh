#!/bin/bash
# Prints the path of an arm64 kernel with pages of 64K. Debian has none, so it is built from Debian's source.
set -euo pipefail
# shellcheck source=../boot/harness/disk.bash
source "$(dirname "$0")/../boot/harness/disk.bash"

OPTIONS=(ARM64_64K_PAGES HUGETLBFS TRANSPARENT_HUGEPAGE COMPACTION
    PRINTK TTY SERIAL_AMBA_PL011 SERIAL_AMBA_PL011_CONSOLE SERIAL_8250 SERIAL_8250_PCI PCI PCI_HOST_GENERIC
    BLOCK BLK_DEV_NVME EXT4_FS DEVTMPFS PROC_FS PROC_SYSCTL PROC_CHILDREN PROC_PAGE_MONITOR SYSFS SHMEM TMPFS
    BINFMT_ELF BINFMT_SCRIPT MULTIUSER SYSVIPC FUTEX EPOLL SIGNALFD TIMERFD EVENTFD INOTIFY_USER FHANDLE FILE_LOCKING
    POSIX_TIMERS ADVISE_SYSCALLS SECCOMP CGROUPS NAMESPACES NET UNIX INET VIRTIO_MENU VIRTIO_PCI HW_RANDOM
    HW_RANDOM_VIRTIO)

build_kernel() {
    local make=(make -s -C "$folder/new" ARCH=arm64 CROSS_COMPILE=aarch64-linux-gnu-)
    unset MAKEFLAGS MAKELEVEL MFLAGS BUILD
    mkdir "$folder/new"
    tar -x --strip-components=1 -C "$folder/new" -f "$source"
    "${make[@]}" tinyconfig
    printf 'CONFIG_%s=y\n' "${OPTIONS[@]}" >>"$folder/new/.config"
    "${make[@]}" olddefconfig
    "${make[@]}" -j2 Image
    mv "$folder/new/arch/arm64/boot/Image" "$folder/vmlinuz"
    rm -rf "$folder/new"
}

source=$(printf '%s\n' /usr/src/linux-source-*.tar.xz | sort -V | tail -n 1)
folder=$CACHE/kernel-64k-$(digest "$source ${OPTIONS[*]}")
mkdir -p "$folder"
touch "$folder"
lock_folder "$folder"
[[ -f $folder/vmlinuz ]] || quietly build_kernel
echo "$folder/vmlinuz"
