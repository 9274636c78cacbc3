#!/bin/bash
# Process 1 in a guest: arranges for the agent to start once the boot is over, and hands over to init.
export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin

case $(</harness/init) in
    none)
        mount -t proc proc /proc
        mount -t sysfs sys /sys
        mount -t cgroup2 cgroup /sys/fs/cgroup
        mount -t devtmpfs dev /dev
        mount -t tmpfs -o mode=755 run /run
        mkdir -m 1777 /dev/shm /run/lock
        ln -s /proc/self/fd /dev/fd
        ln -s fd/0 /dev/stdin && ln -s fd/1 /dev/stdout && ln -s fd/2 /dev/stderr
        install -d -o postgres -g postgres -m 2775 /run/postgresql
        hostname guest
        ip link set lo up
        # This shell stays, to reap orphans.
        /harness/agent.sh
        exit
        ;;
    sysvinit | openrc)
        # An initramfs would have done this.
        mount -t devtmpfs dev /dev
        # A "once" entry starts after the runlevel's scripts have ended.
        sed -i '/getty/d; /^ag:/d' /etc/inittab
        echo 'ag:2:once:/harness/agent.sh' >>/etc/inittab
        ;;
    *)
        printf '%s\n' '[Unit]' After=multi-user.target '[Service]' ExecStart=/harness/agent.sh \
            OOMPolicy=continue >/etc/systemd/system/agent.service
        ;;
esac
exec /sbin/init
