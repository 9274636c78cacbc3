#!/usr/bin/env bats
# docs/kubernetes.md and its manifests, under a real kubelet and containerd, in a guest. The control plane runs on this machine, and
# the guest's network reaches nothing else. There is no registry, so postgres:17 is made from conda-forge's build.

load ../boot/inits
load ../boot/pages
load ../system/kubernetes
load image

export GUEST_MEMORY=4G GUEST_CPUS=2 GUEST_CMDLINE='lsm=capability,apparmor'
PLANE=$BATS_FILE_TMPDIR/plane
PORT=16443

kubectl() { "$KUBERNETES_BIN/kubectl" --kubeconfig "$PLANE/kubeconfig" --cache-dir "$PLANE/cache" "$@"; }

# patiently COMMAND...
patiently() {
    local deadline=$((SECONDS + 600))
    until "$@" &>/dev/null; do
        ((SECONDS < deadline)) || { kubectl get events,pods,nodes -A -o wide; "$@"; return; }
        sleep 2
    done
}

in_background() {
    PATH=$KUBERNETES_BIN:$PATH env -C "$PLANE" "$@" &>"$PLANE/$1.log" 3>&- &
    echo $! >>"$PLANE/pids"
}

start_control_plane() {
    control_plane_files "$PLANE" $PORT
    in_background "${ETCD[@]}"
    in_background "${API_SERVER[@]}" --secure-port $PORT
    patiently kubectl get --raw /readyz
    in_background kube-controller-manager --kubeconfig kubeconfig --secure-port 0 --leader-elect=false \
        --service-account-private-key-file key.pem --node-monitor-grace-period 30m
    in_background kube-scheduler --kubeconfig kubeconfig --secure-port 0 --leader-elect=false
}

# As the official image does it: initdb where there is no data yet, and then the command.
build_other_images() {
    local container prefix=/opt/hugekeep-test/postgresql-17
    container=$(buildah from localhost/base)
    buildah config --entrypoint '["sleep", "infinity"]' "$container"
    buildah commit --quiet "$container" localhost/pause:1
    buildah run "$container" useradd --uid 999 postgres
    buildah copy --quiet "$container" $prefix $prefix
    # shellcheck disable=SC2016 # the container's shell expands these
    buildah config --env "PATH=$prefix/bin:/usr/bin" --entrypoint \
        '["sh", "-c", "[ -d $PGDATA ] || initdb --no-sync --locale=C && exec \"$@\" -c listen_addresses=*", "-"]' "$container"
    buildah commit --quiet --rm "$container" docker.io/library/postgres:17
}

# Unpacking the images takes minutes under emulation, so this machine's containerd does it.
make_node_disk() {
    local disk=$BATS_FILE_TMPDIR/node socket=$BATS_FILE_TMPDIR/containerd.sock name pid
    printf '%s\n' 'version = 2' 'disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]' \
        >"$disk.toml"
    containerd --config "$disk.toml" --root "$disk" --state "$disk.state" --address "$socket" &>"$disk.log" 3>&- &
    pid=$!
    echo $pid >>"$PLANE/pids"
    for name in localhost/pause:1 "$IMAGE" docker.io/library/postgres:17; do
        buildah push --quiet "$name" "docker-archive:$disk.tar:$name"
        ctr --address "$socket" --namespace k8s.io images import "$disk.tar"
        rm "$disk.tar"
    done
    kill $pid && wait $pid
    cp "$KUBERNETES_BIN/kubelet" "$disk/"
    mke2fs -q -t ext4 -O ^has_journal -d "$disk" "$disk.img" 3G
}

put() { install -D -m 644 <(printf '%s\n' "${@:2}") "$GUEST/files$1"; }

add_node_files() {
    guest_add "$PLANE/certificate.pem" /etc/kubernetes/certificate.pem
    put /etc/kubernetes/kubeconfig "$(sed 's,"https://[^"]*","https://10.0.2.100:6443"\, tls-server-name: 127.0.0.1,' "$PLANE/kubeconfig")"
    put /etc/kubernetes/kubelet.yaml 'apiVersion: kubelet.config.k8s.io/v1beta1' 'kind: KubeletConfiguration' \
        'cgroupDriver: cgroupfs' 'runtimeRequestTimeout: 10m' 'enableServer: false' 'makeIPTablesUtilChains: false' \
        'nodeStatusUpdateFrequency: 10s' 'evictionHard: {memory.available: 10Mi}' 'localStorageCapacityIsolation: false'
    put /etc/containerd/config.toml 'version = 2' '[timeouts]' '"io.containerd.timeout.shim.load" = "2m"' \
        '"io.containerd.timeout.shim.cleanup" = "2m"' '"io.containerd.timeout.task.state" = "2m"' \
        '[plugins."io.containerd.grpc.v1.cri"]' 'sandbox_image = "localhost/pause:1"' 'cni.bin_dir = "/usr/lib/cni"' \
        '[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]' 'runtime_type = "io.containerd.runc.v2"' \
        'options.BinaryName = "crun"'
    put /etc/cni/net.d/pods.conflist '{"cniVersion": "0.4.0", "name": "pods",' \
        '"plugins": [{"type": "ptp", "ipam": {"type": "host-local", "subnet": "10.88.0.0/24"}}]}'
    put /etc/systemd/system/containerd.service.d/node.conf '[Service]' TimeoutStartSec=600 \
        'ExecStartPre=sh -c "mountpoint /var/lib/containerd || { mkdir -p /var/lib/containerd && mount /dev/nvme0n2 /var/lib/containerd; }"'
    put /etc/systemd/system/kubelet.service '[Unit]' After=containerd.service '[Service]' Restart=always \
        'ExecStartPre=sh -c "modprobe -a virtio_pci virtio_net; ip link set eth0 up; ip address replace 10.0.2.15/24 dev eth0"' \
        'ExecStart=/var/lib/containerd/kubelet --config /etc/kubernetes/kubelet.yaml --kubeconfig /etc/kubernetes/kubeconfig --node-ip 10.0.2.15 --hostname-override db1' \
        '[Install]' WantedBy=multi-user.target
    put /etc/postgresql/15/main/start.conf manual
}

setup_file() {
    [[ -x $KUBERNETES_BIN/kubelet && -d /opt/hugekeep-test/postgresql-17 ]] || skip "needs the programs that .ci/run installs"
    build_image >/dev/null
    buildah tag localhost/base docker.io/library/debian:12-slim
    build_other_images >/dev/null
    start_control_plane
    make_node_disk >/dev/null
    add_node_files
    guest_start kubernetes -drive "if=none,id=node,file=$BATS_FILE_TMPDIR/node.img,format=raw,cache=unsafe" \
        -device nvme-ns,drive=node,nsid=2 -device virtio-net-pci,netdev=plane \
        -netdev "user,id=plane,restrict=on,guestfwd=tcp:10.0.2.100:6443-cmd:socat - TCP:127.0.0.1:$PORT"
    guest systemctl enable --now kubelet
}

teardown_file() {
    guest_stop
    [[ ! -f $PLANE/pids ]] || xargs kill -KILL <"$PLANE/pids" 2>/dev/null || true
    forget_images
}

teardown() {
    [[ ${BATS_TEST_COMPLETED-} ]] || guest sh -c 'journalctl -qn 30 -u kubelet; tail -n 20 /var/log/pods/*/*/*' || true
}

node_offers() { [ "$(kubectl get node db1 -o 'jsonpath={.status.allocatable.hugepages-2Mi}')" = "$1" ]; }
node_has_booted() { [ "$(kubectl get node db1 -o 'jsonpath={.status.nodeInfo.bootID}')" = "$1" ]; }

# The rest runs in the guest.

daemon_keeps_the_pool() {
    same "$(pool)" 512
    grep -x 'vm.nr_hugepages = 512' /etc/sysctl.d/90-hugekeep.conf
    local daemon
    daemon=$(pgrep -ox hugekeep)
    nsenter --target "$daemon" --mount --pid /usr/local/bin/hugekeep status --json | jq -en 'input | .daemon and .reserves[0].granted'
}

# pod_is_on huge|small
pod_is_on() {
    local server
    server=$(pgrep -of 'postgres -c shared_buffers')
    pgrep -P "$server" -f walwriter
    grep libhugekeep "/proc/$server/maps"
    same "$(grep -c anon_hugepage "/proc/$server/maps")" "$([[ $1 == huge ]] && echo 1 || echo 0)"
}

ssh() { guest "${@:3}"; }
hugekeep() { "$BUILD/hugekeep" "$@"; }

as_the_administrator() { (cd "$SOURCE" && eval "$1"); }

@test "image: its hugekeep runs, its library loads, and it has no compiler" {
    local container
    container=$(buildah from --pull-never "$IMAGE")
    run -0 hugekeep --version
    same "$(buildah run "$container" hugekeep --version)" "${output:?}"
    set -- plan --format kubernetes --estimate --pg-version 17 -c shared_buffers=8GB
    run -0 hugekeep "$@"
    same "$(buildah run --user 999 "$container" hugekeep "$@")" "${output:?}"
    buildah run "$container" hugekeep exec -- grep -q /usr/local/lib/hugekeep/libhugekeep.so /proc/self/maps
    run ! buildah run "$container" sh -c 'command -v gcc'
}

@test "image: the DaemonSet's init container turns the ConfigMap into a sysctl, unless it cannot fit" {
    local container command
    container=$(buildah from --pull-never "$IMAGE")
    cd "$BATS_TEST_TMPDIR"
    kubectl create --dry-run=client -o json -f "$MANIFESTS/daemonset.yaml" >objects.json
    mkdir config node
    jq -r '.data["hugekeep.conf"] // empty' objects.json >config/hugekeep.conf
    mapfile -d '' command < <(jq -j '.spec.template.spec.initContainers[0].command[]? | ., "\u0000"' objects.json)
    set -- buildah run --cap-drop ALL -v "$PWD/config:/etc/hugekeep:ro" -v "$PWD/node:/node" "$container" "${command[@]}"

    # It sees this machine's pools, where pages that another test has in use would count.
    exec {LOCK}>/run/lock/hugekeep-tests.lock
    flock "$LOCK"
    "$@"
    same "$(<node/sysctl.conf)" 'vm.nr_hugepages = 512'
    sed -i 's/^size = .*/size = 900TB/' config/hugekeep.conf
    run -1 "$@"
    [[ $output == *'max_memory allows'* ]]
    same "$(<node/sysctl.conf)" 'vm.nr_hugepages = 512'
}

@test "kubelet: as the manual has it, the DaemonSet makes the pool and the example pod runs on it" {
    patiently node_offers 0
    follow_page as_the_administrator "$TOP/docs/kubernetes.md"
    node_offers 1Gi
    guest daemon_keeps_the_pool
    patiently guest pod_is_on huge
}

@test "kubelet: after the node's reboot the pool is offered at once, and the pod is on huge pages again" {
    guest_reboot
    patiently node_has_booted "$(guest cat /proc/sys/kernel/random/boot_id)"
    node_offers 1Gi
    patiently guest pod_is_on huge
    patiently guest daemon_keeps_the_pool
}

@test "kubelet: a pod with no limit for huge pages falls back, where it would die of SIGBUS" {
    kubectl delete --now pod postgres
    sed '/hugepages-2Mi/d' "$MANIFESTS/postgres.yaml" | kubectl apply -f -
    patiently kubectl wait --for condition=Ready --timeout 5s pod/postgres
    patiently guest pod_is_on small
}
