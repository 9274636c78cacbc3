#!/bin/bash
# Runs in the guest, and carries out the commands that arrive on the second serial port.
# A request is "id, script" and a reply "id, status, stdout, stderr", each field ended by NUL.
export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin HOME=/root LANG=C.UTF-8
cd /tmp || exit

answer() {
    local log=/run/agent/$1 status
    (
        set -eo pipefail
        eval "$2"
    ) </dev/null >"$log.out" 2>"$log.err" 3>&-
    status=$?
    printf '%s\0' "$1" "$status" "$(<"$log.out")" "$(<"$log.err")" >&3
}

mkdir -p /run/agent
# An ARM machine's console is of another kind.
if [[ $(uname -m) == x86_64 ]]; then exec 3<>/dev/ttyS1; else exec 3<>/dev/ttyS0; fi
stty raw -echo 115200 <&3
printf '%s\0' booted 0 '' '' >&3
# Through a pipe, because read would take a terminal out of raw mode.
cat <&3 | while IFS= read -r -d '' id && IFS= read -r -d '' script; do
    # In the background, so that one that hangs does not take the later tests with it; and with job
    # control, without which it would ignore SIGINT and SIGQUIT.
    set -m
    answer "$id" "$script" &
    set +m
done
