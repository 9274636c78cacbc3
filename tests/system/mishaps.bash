# What can befall a host: other mounts, one that hangs, a probe that hangs, and a boot. Load it after helpers.

# From here on $T/hugekeep, for root alone, sees mounts of its own; `inside` runs anything else among them.
private_mounts() {
    unshare --mount --propagation private sh -c 'echo >unshared && exec sleep infinity' 3>&- &
    NAMESPACE=$!
    end_later "$NAMESPACE"
    eventually test -s "$T/unshared"
    mkdir "$T/real"
    mv "$T/hugekeep" "$T/real/"
    printf '#!/bin/sh\nexec nsenter --target %s --mount --wd %s "$@"\n' "$NAMESPACE" "$T/real/hugekeep" |
        install /dev/stdin "$T/hugekeep"
}

inside() { nsenter --target "$NAMESPACE" --mount --wd "$@"; }

# mount_cluster NAME: among the private mounts, its data directory is one that `hang_mounts` stops.
# Teardown kills the mount's server, which aborts it and frees whatever is stuck there.
mount_cluster() {
    [[ -c /dev/fuse ]] || skip "needs FUSE, for a mount that hangs"
    nsenter --target "$NAMESPACE" --mount "$TOOLS/stall_mount" "$T/home/$1" "$T/mounts-hang" >"$T/$1.mounted" 3>&- &
    end_later $!
    eventually test -s "$T/$1.mounted"
}

hang_mounts() { touch "$T/mounts-hang"; }
mend_mounts() { rm -f "$T/mounts-hang"; }

# gated_section NAME [LINE...]: as `section`, with a server binary that `hang_probes` stops.
gated_section() {
    install /dev/stdin "$T/gated-postgres" <<END
#!/bin/sh
[ ! -e $T/probes-hang ] || echo \$\$ >$T/home/hung-probe
while [ -e $T/probes-hang ]; do sleep 0.1; done
exec $(<"$T/$1.bin")/postgres "\$@"
END
    section "$@" | sed "s,^postgres = .*,postgres = $T/gated-postgres,"
}

hang_probes() { rm -f "$T/home/hung-probe" && touch "$T/probes-hang"; }
mend_probes() { rm -f "$T/probes-hang"; }

# Prints the pid of a probe, once one hangs.
hung_probe() { eventually test -s "$T/home/hung-probe" && cat "$T/home/hung-probe"; }

# job_of_probe PID: the daemon's child that the probe descends from.
job_of_probe() {
    local pid=$1 parent
    while parent=$(($(ps -o ppid= "$pid"))) && ((parent > 1 && parent != DAEMON)); do pid=$parent; done
    ((parent == DAEMON)) && echo "$pid"
}

# Once the daemon and the servers have stopped. The kernel has a new boot id, and the runtime directory is
# emptied of all but the files that belong in the state directory, which in most tests is the same one.
pretend_reboot() {
    local id
    [[ -n ${NAMESPACE:-} ]] || private_mounts
    id=$(mktemp "$T/boot-id.XXXXXX")
    install -m 444 <(cat /proc/sys/kernel/random/uuid) "$id"
    inside mount --bind "$id" /proc/sys/kernel/random/boot_id
    find "$HUGEKEEP_RUNTIME_DIR" -mindepth 1 ! -name state.json ! -name 'last-good*.json' -delete
    touch -c -d 2001-01-01 "$T"/home/*/postmaster.opts
    set_pool 0
}
