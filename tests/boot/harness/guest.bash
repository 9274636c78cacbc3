# Throw-away Debian guests for bats: QEMU without KVM or a network. example.bats shows the use.
#
#   guest_add SOURCE [TARGET]     before guest_start: copy a file or a folder into the guest
#   guest_add_hugekeep            before guest_start: make install, and tests/tools in /usr/local/bin
#   guest_start INIT [QEMU_ARG…]  boot systemd, sysvinit, openrc, none (the quickest), or another of image.sh
#   guest COMMAND [ARG…]          run it there as root, with its stdout, stderr and status here
#   guest_reboot                  shut down, and boot from the same disk
#   guest_stop                    pull the plug
#
# COMMAND may be a function of the test file: it is sent over, with the functions that GUEST_FUNCTIONS
# names, and runs under errexit and pipefail. Settings, read at each use:
#   GUEST_MEMORY (1G), GUEST_CPUS (1), GUEST_CMDLINE (kernel arguments), GUEST_TIMEOUT (900 s)
# The timeout only ends a hang. On a slow and busy machine, a sound initdb takes five minutes.

GUEST_HARNESS=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
TOP=$(realpath "$GUEST_HARNESS/../../..")
BUILD=${BUILD:-$TOP/build}
GUEST=$BATS_FILE_TMPDIR/guest
GUEST_TIMEOUT=${GUEST_TIMEOUT:-900}

guest_add() {
    local target=$GUEST/files/${2:-$1}
    mkdir -p "$(dirname "$target")"
    cp -RT --preserve=mode,timestamps,links "$1" "$target"
}

guest_add_hugekeep() {
    local tool
    flock "$BUILD" make -s -C "$TOP" BUILD="$(realpath --relative-to="$TOP" "$BUILD")" \
        DESTDIR="$GUEST/files" tools install
    for tool in "$TOP"/tests/tools/*.c; do
        tool=$(basename "$tool" .c)
        [[ $tool == '*' ]] || guest_add "$BUILD/tests/tools/$tool" "/usr/local/bin/$tool"
    done
}

guest_start() {
    local image
    image=$("$GUEST_HARNESS/image.sh" "$1")
    guest_add "$GUEST_HARNESS" /harness
    echo "$1" >"$GUEST/files/harness/init"
    tar -c --owner=0 --group=0 -C "$GUEST/files" -f "$GUEST/files.tar" .
    qemu-img create -q -f qcow2 -F raw -b "$image" "$GUEST/disk" 7G
    qemu-io -c "write -q -s $GUEST/files.tar 6G $(stat -c %s "$GUEST/files.tar")" "$GUEST/disk"
    ln -sf "${image%/*}/vmlinuz" "$GUEST/kernel"
    printf '%s\n' "${@:2}" | sed '/^$/d' >"$GUEST/arguments"
    _guest_boot
}

guest() {
    local id=$BASHPID-$EPOCHREALTIME script
    # shellcheck disable=SC2086 # one word a function
    script=$(declare -f -- "$1" ${GUEST_FUNCTIONS-} || true)$'\n'${*@Q}
    # Two in one pipeline would read each other's replies, so they take turns.
    {
        flock 8
        printf '%s\0' "$id" "$script" 1<>"$GUEST/agent.in"
        _guest_reply "$id" "$1"
    } 8>"$GUEST/turn"
}

guest_reboot() {
    local command=reboot
    [[ $(<"$GUEST/files/harness/init") == none ]] && command='echo u >/proc/sysrq-trigger; sync; echo b >/proc/sysrq-trigger'
    printf '%s\0' reboot "$command" 1<>"$GUEST/agent.in"
    _guest_wait_for_exit || { _guest_fail "did not shut down"; return; }
    _guest_boot
}

guest_stop() {
    if _guest_runs; then kill "$(<"$GUEST/pid")"; fi
    _guest_wait_for_exit
}

_guest_boot() {
    local arguments unit
    local cmdline="root=/dev/nvme0n1 rw rootwait init=/first-process quiet panic=-1" console=ttyS0
    local machine=(qemu-system-x86_64 -cpu 'Nehalem,+pdpe1gb' -serial "file:$GUEST/console" -serial "pipe:$GUEST/agent")
    if [[ $(<"$GUEST/files/harness/init") == arm64 ]]; then
        console=ttyAMA0
        machine=(qemu-system-aarch64 -machine virt -cpu cortex-a72 -serial "file:$GUEST/console"
            -chardev "pipe,id=agent,path=$GUEST/agent" -device 'pci-serial,chardev=agent')
    fi
    cmdline+=" console=$console"
    # None of these bears on huge pages, and each costs seconds under emulation.
    cmdline+=" nokaslr mitigations=off cryptomgr.notests tsc=reliable no_timer_check fastboot"
    cmdline+=" init_on_alloc=0 audit=0 lsm=capability"
    # A program at the same address needs no new translation. kernel.randomize_va_space=2 undoes this.
    cmdline+=" norandmaps"
    cmdline+=" systemd.wants=agent.service"
    for unit in getty.target systemd-logind.service e2scrub_reap.service timers.target; do
        cmdline+=" systemd.mask=$unit"
    done
    mapfile -t arguments <"$GUEST/arguments"
    rm -f "$GUEST"/agent.{in,out}
    mkfifo "$GUEST"/agent.{in,out}
    # The time limit is for a guest whose test was killed before it could stop it.
    timeout 3600 "${machine[@]}" -accel tcg \
        -smp "${GUEST_CPUS:-1}" -m "${GUEST_MEMORY:-1G}" -nodefaults -nic none -display none -no-reboot \
        -kernel "$GUEST/kernel" -append "$cmdline ${GUEST_CMDLINE-}" -device nvme,serial=guest \
        -drive "if=none,id=root,file=$GUEST/disk,cache=unsafe" -device nvme-ns,drive=root,nsid=1 \
        -device virtio-rng-pci "${arguments[@]}" </dev/null &>"$GUEST/qemu.log" 3>&- &
    echo $! >"$GUEST/pid"
    disown
    _guest_reply booted "the boot"
}

_guest_runs() {
    [[ -f $GUEST/pid ]] && grep -qs '(timeout) [^Z]' "/proc/$(<"$GUEST/pid")/stat"
}

_guest_wait_for_exit() {
    local deadline=$((SECONDS + GUEST_TIMEOUT))
    while _guest_runs; do
        ((SECONDS < deadline)) || return 1
        sleep 0.2
    done
}

# Replies to other ids are those of commands that had timed out.
_guest_reply() {
    local deadline=$((SECONDS + GUEST_TIMEOUT)) fields=() field part
    while ((SECONDS < deadline)); do
        if ! IFS= read -r -d '' -t 2 part; then
            field+=$part
            _guest_runs || { _guest_fail "died during $2"; return; }
            continue
        fi
        fields+=("$field$part")
        field=
        ((${#fields[@]} == 4)) || continue
        if [[ ${fields[0]} == "$1" ]]; then
            [[ -z ${fields[2]} ]] || printf '%s\n' "${fields[2]}"
            [[ -z ${fields[3]} ]] || printf '%s\n' "${fields[3]}" >&2
            return "${fields[1]}"
        fi
        fields=()
    done <>"$GUEST/agent.out"
    _guest_fail "did not finish $2 in $GUEST_TIMEOUT s"
}

_guest_fail() {
    tail -n 30 "$GUEST/qemu.log" "$GUEST/console" >&2
    echo "The guest $1." >&2
    return 125
}
