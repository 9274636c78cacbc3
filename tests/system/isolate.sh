#!/bin/bash
# isolate.sh COMMAND...: runs a file of system tests in namespaces of its own. It sees neither the host's
# clusters nor another file's servers, and its processes all end with it. The pools are still the host's.
set -uo pipefail

# Where hugekeep looks for clusters, for what starts them, and for its own files.
HIDDEN=(
    /etc/postgresql /var/lib/{postgresql,pgsql,postgres,pgpro,edb} /etc/{sysconfig,conf.d}
    /{etc,run}/systemd/system{,.control,.attached} /run/systemd/{units,transient,generator{,.early,.late}}
    /{usr/local/lib,usr/lib,lib}/systemd/system
    /{etc,run,var/lib}/hugekeep
)

if [[ $1 == --inside ]]; then
    for directory in "${HIDDEN[@]}"; do
        [[ ! -d $directory ]] || mount -t tmpfs -o mode=755 tmpfs "$directory" || exit
    done
    # A killed server leaves files in /dev/shm. The sandboxes are in memory because most tests copy a cluster.
    mount -t tmpfs tmpfs /dev/shm || exit
    mount -t tmpfs -o mode=755 tmpfs "$SANDBOXES" || exit
    # This shell stays as process 1, to reap the servers that pg_ctl leaves without a parent.
    "${@:2}"
    exit
fi

scratch=$(mktemp -d /tmp/hugekeep.XXXXXX) || exit
chmod 755 "$scratch"
export IS_ISOLATED=1 SANDBOXES=$scratch/in POOLS_UNDO=$scratch/undo
mkdir "$SANDBOXES"

# A signal to the process group ends the tests, and this script has to outlast them.
trap : HUP INT TERM
unshare --pid --mount --ipc --fork --mount-proc --kill-child "$0" --inside "$@"
status=$?

# A test that was killed has had no teardown.
[[ ! -f $POOLS_UNDO ]] || flock /run/lock/hugekeep-tests.lock bash "$POOLS_UNDO"
rm -rf "$scratch"
exit "$status"
