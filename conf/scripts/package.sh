#!/bin/sh
# make deb and make rpm: builds from a copy of the sources, in $BUILD/packages, unless nothing has changed.
# Both run the unit tests, unless DEB_BUILD_OPTIONS has nocheck.
set -eu
kind=$1 version=$2
name=hugekeep-$version
sources="LICENSE Makefile conf daemon debian docs systemd tests/data tests/run.sh tests/tests.mk tests/unit
    $(find . -maxdepth 1 -name README.md)"
unset MAKEFLAGS MAKELEVEL MFLAGS
dpkg=$(command -v dpkg || true)

out=$(realpath -m "${BUILD:?}/packages")
unset BUILD
mkdir -p "$out"
exec 9>"$out/$kind.lock"
flock 9
# shellcheck disable=SC2086 # one word a source
tar -c --sort=name --transform="s,^,$name/," -f "$out/$kind.new.tar" $sources

if ! cmp -s "$out/$kind.new.tar" "$out/$kind.tar" || ! ls "$out"/hugekeep[-_]"$version"*."$kind" >/dev/null 2>&1; then
    rm -f "$out"/hugekeep[-_]"$version"*."$kind"
    if [ "$kind" = deb ]; then
        rm -rf "${out:?}/$name"
        tar -x -C "$out" -f "$out/deb.new.tar"
        (cd "$out/$name" && dpkg-buildpackage --no-sign)
    else
        gzip <"$out/rpm.new.tar" >"$out/$name.tar.gz"
        case " ${DEB_BUILD_OPTIONS-} " in
            *' nocheck '*) nocheck=--nocheck ;;
            *) nocheck= ;;
        esac
        # Debian's rpm knows nothing of what is installed.
        rpmbuild -bb ${dpkg:+--nodeps} ${nocheck:+"$nocheck"} --define "_topdir $out/rpm" --define "_sourcedir $out" \
            --define "_rpmdir $out" --define '_build_name_fmt %%{NAME}-%%{VERSION}-%%{RELEASE}.%%{ARCH}.rpm' \
            conf/hugekeep.spec
    fi
fi
mv "$out/$kind.new.tar" "$out/$kind.tar"
ls "$out"/hugekeep[-_]"$version"*."$kind"
