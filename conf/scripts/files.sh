#!/bin/sh
# make install and make uninstall: one list of files serves both.
# INITSCRIPT picks the initscript: lsb, openrc or none. The default suits this machine.
set -eu
action=$1
: "${BUILD:?}" "${PREFIX:?}" "${UNITDIR:?}" "${DESTDIR=}"
umask 022

if [ -z "${INITSCRIPT-}" ]; then
    INITSCRIPT=lsb
    if [ -z "$DESTDIR" ] && [ -d /run/openrc ]; then INITSCRIPT=openrc; fi
fi

# Removes a folder and its parents while they are empty and can be ours.
prune() {
    case $1 in
        */hugekeep | */hugekeep.conf.d | *.service.d) if rmdir "$1" 2>/dev/null; then prune "${1%/*}"; fi ;;
    esac
}

remove() {
    rm -f "$1"
    prune "${1%/*}"
}

# copy MODE SOURCE TARGET
copy() {
    if [ "$action" = uninstall ]; then
        remove "$DESTDIR$3"
    else
        install -D -m "$1" "$2" "$DESTDIR$3"
    fi
}

# As copy, for a text that names /usr/bin/hugekeep or /usr/lib/hugekeep.
relocate() {
    copy "$@"
    [ "$action" = uninstall ] || sed -i -E "s,/usr/(bin|lib)/hugekeep,$PREFIX/\1/hugekeep,g" "$DESTDIR$3"
}

# A config belongs to the administrator: it is never replaced, and removed only if it is as we left it.
config() {
    if [ "$action" = uninstall ]; then
        if cmp -s "$1" "$DESTDIR$2"; then remove "$DESTDIR$2"; fi
    elif [ ! -e "$DESTDIR$2" ] && [ ! -L "$DESTDIR$2" ]; then
        copy 644 "$1" "$2"
    fi
}

folder() {
    if [ "$action" = uninstall ]; then prune "$DESTDIR$1"; else mkdir -p "$DESTDIR$1"; fi
}

copy 755 "$BUILD/hugekeep" "$PREFIX/bin/hugekeep"
copy 644 "$BUILD/libhugekeep.so" "$PREFIX/lib/hugekeep/libhugekeep.so"
config conf/hugekeep.conf /etc/hugekeep/hugekeep.conf
folder /etc/hugekeep/hugekeep.conf.d
folder /var/lib/hugekeep

for unit in systemd/hugekeep*; do
    relocate 644 "$unit" "$UNITDIR/${unit#systemd/}"
done
# systemd applies postgresql-.service.d to every postgresql-NN.service.
for unit in postgresql postgresql@ postgresql-; do
    relocate 644 systemd/postgresql.drop-in.conf "$UNITDIR/$unit.service.d/hugekeep.conf"
done
for unit in patroni patroni@; do
    copy 644 systemd/patroni.drop-in.conf "$UNITDIR/$unit.service.d/hugekeep.conf"
done
relocate 755 systemd/ask-for-unit "$PREFIX/lib/hugekeep/ask-for-unit"
copy 644 conf/prometheus/alerts.yml "$PREFIX/share/hugekeep/alerts.yml"
copy 644 conf/grafana/dashboard.json "$PREFIX/share/hugekeep/dashboard.json"
copy 644 conf/sql/hugekeep.sql "$PREFIX/share/hugekeep/hugekeep.sql"
copy 644 conf/ansible/hugekeep.yml "$PREFIX/share/hugekeep/hugekeep.yml"
copy 644 conf/selinux/hugekeep.cil "$PREFIX/share/hugekeep/hugekeep.cil"
copy 644 systemd/sysusers.conf "$PREFIX/lib/sysusers.d/hugekeep.conf"
[ "$INITSCRIPT" = none ] || relocate 755 "conf/init/hugekeep.$INITSCRIPT" /etc/init.d/hugekeep

for page in docs/*.scd; do
    page=$(basename "$page" .scd)
    copy 644 "$BUILD/$page" "$PREFIX/share/man/man${page##*.}/$page"
done
copy 644 conf/completions/hugekeep.bash "$PREFIX/share/bash-completion/completions/hugekeep"
copy 644 conf/completions/hugekeep.zsh "$PREFIX/share/zsh/site-functions/_hugekeep"
