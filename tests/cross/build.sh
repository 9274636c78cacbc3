#!/bin/bash
# build.sh gcc-8|musl|arm64: builds for another system, with no warning allowed, and prints the build's folder.
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=../boot/harness/disk.bash
source tests/boot/harness/disk.bash
out=$(realpath -m --relative-to=. "${BUILD:-build}/$1")
unset MAKEFLAGS MAKELEVEL MFLAGS

build() { flock "$out" make -s -j2 BUILD="$out" CFLAGS='-O2 -D_FORTIFY_SOURCE=2 -Werror' "$@" >&2; }

# RHEL 8's compiler and C library. The four other libraries are this machine's.
build_gcc-8() {
    local header libraries=$out/libraries
    mkdir -p "$out/include" "$libraries"
    for header in /usr/include/{systemd,ini.h,jansson{,_config}.h,seccomp{,-syscalls}.h}; do
        ln -sf "$header" "$out/include/"
    done
    ln -sf /usr/lib/*/lib{systemd,inih,jansson,seccomp}.so "$libraries/"
    build CC="$(echo /opt/hugekeep-test/gcc-8/bin/*-conda-linux-gnu-gcc)" CPPFLAGS="-isystem $out/include" \
        LDFLAGS="-L$libraries -Wl,--allow-shlib-undefined"
}

# The library, and a program that stands in for a server.
build_musl() {
    build CC=musl-gcc "$out/libhugekeep.so"
    musl-gcc -O2 -D_GNU_SOURCE -Idaemon -o "$out/postgres" tests/tools/map_pages.c
}

build_arm64() {
    local packages=libsystemd-dev,libinih-dev,libjansson-dev,libseccomp-dev tree
    tree=$CACHE/arm64-libraries-$(digest "$RELEASE $packages")
    mkdir -p "$tree"
    touch "$tree"
    lock_folder "$tree"
    if [[ ! -d $tree/root ]]; then
        debian_sources | quietly mmdebstrap --quiet --variant=extract --arch=arm64 --skip=check/qemu \
            --include="$packages" "$RELEASE" "$tree/new" -
        mv "$tree/new" "$tree/root"
    fi
    mkdir -p "$out/libraries"
    ln -sf "$tree"/root/usr/lib/*/lib{systemd,inih,jansson,seccomp}.so "$out/libraries/"
    build CC=aarch64-linux-gnu-gcc AR=aarch64-linux-gnu-ar LDFLAGS="-L$out/libraries -Wl,--allow-shlib-undefined"
}

mkdir -p "$out"
"build_$1"
realpath "$out"
