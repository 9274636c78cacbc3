#!/bin/sh
# The part of make up and make down that starts and stops things, under whichever init runs.
set -eu
PATH=$PATH:/usr/sbin:/sbin

fail() {
    echo "$*" >&2
    exit 1
}

running_init() {
    if [ -d /run/systemd/system ]; then
        echo systemd
    elif [ -d /run/openrc ]; then
        echo openrc
    elif [ -p /run/initctl ] && command -v update-rc.d >/dev/null; then
        echo sysvinit
    else
        echo none
    fi
}

check() {
    [ "$(id -u)" = 0 ] || fail "This changes the machine, so it needs root: run it with sudo."
    [ -z "${DESTDIR-}" ] || fail "DESTDIR is for make install; this acts on the running machine."
    if dpkg-query -S /usr/bin/hugekeep >/dev/null 2>&1 || rpm -q hugekeep >/dev/null 2>&1; then
        fail "hugekeep is installed from a package here; use that, or remove it first."
    fi
}

up() {
    getent passwd hugekeep >/dev/null ||
        useradd --system --user-group --home-dir /nonexistent --shell /usr/sbin/nologin hugekeep ||
        echo "Could not add the user hugekeep; the socket will be served as nobody." >&2

    # A daemon that starts on a live host holds back, so the whole plan is carried out first.
    # Status 1 is a pool that fell short: apply has said why, and the daemon is still of use.
    "$hugekeep" apply || [ $? = 1 ]

    case $(running_init) in
        systemd)
            systemctl daemon-reload
            systemctl --quiet enable hugekeep.service
            systemctl restart hugekeep.service
            ;;
        openrc)
            rc-update --quiet add hugekeep default
            rc-service hugekeep restart
            ;;
        sysvinit)
            update-rc.d hugekeep defaults
            /etc/init.d/hugekeep restart
            ;;
        none)
            /etc/init.d/hugekeep restart
            echo "No init runs here, so nothing will start hugekeep after a reboot."
            ;;
    esac
    echo
    "$hugekeep" status || [ $? = 1 ]
}

down() {
    [ -x "$hugekeep" ] || return 0
    case $(running_init) in
        systemd)
            systemctl --quiet disable --now hugekeep.service hugekeep.socket hugekeep-metrics.timer
            ;;
        openrc)
            rc-service --ifstarted hugekeep stop
            rc-update --quiet --all delete hugekeep || true
            ;;
        sysvinit | none) /etc/init.d/hugekeep stop ;;
    esac
    if command -v update-rc.d >/dev/null; then update-rc.d -f hugekeep remove; fi

    # Pages in use stay where they are, so a running cluster is safe.
    "$hugekeep" release || [ $? = 1 ] || fail "The pages could not be given back, so hugekeep stays installed."

    conf/scripts/files.sh uninstall
    rm -rf /run/hugekeep /var/lib/hugekeep /var/lib/hugekeep-metrics
    if getent passwd hugekeep >/dev/null; then userdel hugekeep; fi
    if [ "$(running_init)" = systemd ]; then systemctl daemon-reload; fi
}

hugekeep=${PREFIX-}/bin/hugekeep
case ${1-} in
    check) check ;;
    up) up ;;
    down) down ;;
    *) fail "Use make up or make down." ;;
esac
