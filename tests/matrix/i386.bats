#!/usr/bin/env bats
# i386, whose programs this kernel runs. Like ppc64le and s390x it has socketcall(), a second way to each
# socket call, whose arguments a seccomp filter cannot see.

bats_require_minimum_version 1.5.0
load ../boot/harness/disk

TOP=$BATS_TEST_DIRNAME/../..
PACKAGES=gcc,libc6-dev,make,pkg-config,libsystemd-dev,libinih-dev,libjansson-dev,libseccomp-dev,libcmocka-dev

setup_file() {
    export TREE
    TREE=$CACHE/i386-$(digest "$RELEASE $PACKAGES")
    mkdir -p "$TREE"
    touch "$TREE"
    lock_folder "$TREE"
    if [[ ! -d $TREE/root ]]; then
        debian_sources | quietly mmdebstrap --quiet --variant=apt --arch=i386 --skip=check/qemu \
            --include="$PACKAGES" "${DPKG_OPTIONS[@]}" "$RELEASE" "$TREE/new" -
        mv "$TREE/new" "$TREE/root"
    fi
    rm -rf "$TREE/root/source"
    mkdir "$TREE/root/source"
    cp -a "$TOP"/{Makefile,daemon,tests} "$TREE/root/source"
}

# passes NAME: that file of tests/unit, built for i386.
passes() {
    # shellcheck disable=SC2016 # the inner shell expands these
    unshare --mount sh -ec 'mount --rbind /proc "$1/proc"; mount --rbind /sys "$1/sys"
        chroot "$1" make -s -j2 -C /source BUILD=build CFLAGS=-O0 "$2"
        chroot "$1" "/source/$2"' - "$TREE/root" "build/tests/unit/$1_test"
}

@test "i386: a confined process gets no further with socketcall" {
    passes privilege
}

@test "i386: the socket's server works under its filter" {
    passes server
}
