# Shared by the tests of libhugekeep.so.

preloaded() { as "$OWNER" "$T/hugekeep" exec "$@"; }
pg_preloaded() { preloaded "${@:3}" -- "$(<"$T/$1.bin")/pg_ctl" -sw -D "$T/home/$1" -l "$T/home/$1.log" -o "$2" start 3>&-; }

# A daemon that runs this shell command for each connection.
mock_daemon() {
    mkdir -p "$T/run"
    printf '#!/bin/bash\n%s\n' "$1" | install /dev/stdin "$T/mock"
    [[ ! -S $T/run/hugekeep.sock ]] || return 0
    socat "UNIX-LISTEN:$T/run/hugekeep.sock,fork,mode=666" "EXEC:$T/mock" 2>/dev/null 3>&- &
    STARTED+=($!)
    eventually test -S "$T/run/hugekeep.sock"
}
