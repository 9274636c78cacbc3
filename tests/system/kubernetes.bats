#!/usr/bin/env bats
# plan --format kubernetes and conf/kubernetes/, before a real API server on loopback.
# shellcheck disable=SC2154 # run sets stderr

load helpers
load kubernetes

PLANE=$BATS_FILE_TMPDIR/plane

setup() { sandbox_setup; }
teardown() { sandbox_teardown; }

teardown_file() {
    local pid
    [[ ! -f $PLANE/pids ]] || while read -r pid; do kill -KILL "$pid" || true; done <"$PLANE/pids"
}

kubectl() {
    "$KUBERNETES_BIN/kubectl" --kubeconfig "$PLANE/kubeconfig" --cache-dir "$PLANE/cache" "$@"
}

start_in_plane() {
    (cd "$PLANE" && exec "$KUBERNETES_BIN/$1" "${@:2}") &>"$PLANE/$1.log" 3>&- &
    echo $! >>"$PLANE/pids"
    disown
}

# Below the range that the kernel hands out.
free_port() {
    local port=$((20000 + RANDOM % 10000))
    while grep -qs "$(printf ':%04X ' "$port")" /proc/net/tcp{,6}; do ((++port)); done
    echo "$port"
}

needs_api_server() {
    [[ -x $KUBERNETES_BIN/kube-apiserver ]] || skip "needs Kubernetes; see tests/packages/conda.txt"
    command -v openssl >/dev/null || skip "needs openssl"
    [[ ! -f $PLANE/pids ]] || return 0
    local port
    port=$(free_port)
    control_plane_files "$PLANE" "$port"
    start_in_plane "${ETCD[@]}"
    start_in_plane "${API_SERVER[@]}" --secure-port "$port"
    PATIENCE=180 eventually grep -q 'Serving securely' "$PLANE/kube-apiserver.log" || { tail "$PLANE"/*.log && false; }
    PATIENCE=180 eventually kubectl get --raw /readyz
    # No controller runs to make this.
    eventually kubectl create serviceaccount default
    kubectl label namespace default pod-security.kubernetes.io/enforce=baseline
}

resources() { hugekeep plan --format kubernetes "$@"; }
figures() { resources "$@" | grep -v '^#'; }
limit() { sed -n "/limits:/,\$s/^    $1: //p" <<<"$output"; }

# The pod that the API server makes of a container with the lines on stdin.
admit() {
    {
        printf '%s\n' 'apiVersion: v1' 'kind: Pod' 'metadata: {name: sized}' spec: '  containers:' \
            '  - name: postgres' '    image: postgres'
        sed 's/^/    /'
    } | kubectl create --dry-run=server --validate=strict --warnings-as-errors -o json -f -
}

admitted_limits() { admit | jq -cS '.spec.containers[0].resources.limits'; }

# A host with 1GB of memory and the given lines in its meminfo.
small_host() {
    mkdir -p "$T/host/proc"
    printf '%s\n' 'MemTotal: 1048576 kB' 'MemAvailable: 524288 kB' "$@" >"$T/host/proc/meminfo"
}

@test "kubernetes: the huge pages hold the segment that PostgreSQL reports, with under a page to spare" {
    make_cluster main "$DEBIAN_BIN" 'shared_buffers = 8GB'
    local segment_mb pages_mb
    segment_mb=$(as "$OWNER" "$DEBIAN_BIN/postgres" -D "$T/home/main" -C shared_memory_size)
    pages_mb=$(((segment_mb + 1) / 2 * 2))
    run -0 --separate-stderr resources -D "$T/home/main" --postgres "$DEBIAN_BIN/postgres"
    is_empty stderr
    is "$(limit hugepages-2Mi)" "${pages_mb}Mi"
    is "$(limit memory)" "$((pages_mb + (segment_mb + 3) / 4))Mi"
    contains "$output" "# and ${pages_mb}Mi for the segment, since newer nodes count huge pages as memory"
}

@test "kubernetes: memory holds the segment, on whatever pages it is" {
    local setting pages
    for setting in huge_pages={on,try} huge_page_size=1GB; do
        run -0 resources -c shared_buffers=1GB -c "$setting"
        pages=$(grep -om1 'hugepages-.*' <<<"$output")
        is "$(numfmt --from=iec-i "$(limit memory)")" $(($(numfmt --from=iec-i "${pages#* }") + (1 << 30)))
    done
    for setting in huge_pages=off shared_memory_type=sysv; do
        run -0 resources -c shared_buffers=1GB -c "$setting"
        contains "$output" "Huge pages: none, since it has ${setting/=/ = }"
        [[ $output != *hugepages-* ]]
        (($(numfmt --from=iec-i "$(limit memory)") > 2 << 30))
    done
}

@test "kubernetes: this machine's memory and page sizes have no say" {
    local size expected lines
    for size in 0 2MB 1GB 16GB; do
        set -- --estimate --pg-version 17 -c shared_buffers=2TB -c huge_page_size=$size
        expected=$(resources "$@")
        for lines in '' 'Hugepagesize: 2048 kB' 'Hugepagesize: 524288 kB'; do
            small_host "$lines"
            run -0 --separate-stderr resources --root "$T/host" "$@"
            is "$output" "$expected"
            is_empty stderr
        done
    done
    contains "$expected" 'hugepages-16Gi: '
    run -1 hugekeep plan --root "$T/host" "$@"
}

@test "kubernetes: each cluster is a document, with its extension_overhead" {
    configure <<'END'
[discovery]
enabled = no
[cluster plain]
shared_buffers = 1GB
[cluster roomy]
shared_buffers = 1GB
extension_overhead = 300MB
[cluster small]
options = -c huge_pages=off
[cluster retired]
enabled = no
END
    run -0 --separate-stderr resources
    is "$(grep -oE '^(---|# Cluster "[a-z]*)' <<<"$output" | tr -d '"' | paste -sd' ')" \
        '# Cluster plain --- # Cluster roomy --- # Cluster small'
    local sizes
    mapfile -t sizes < <(sed -n 's/.*hugepages-2Mi: \(.*\)Mi/\1/p' <<<"$output" | uniq)
    is "${#sizes[@]}" 2
    is "$((sizes[1] - sizes[0]))" 300
    # shellcheck disable=SC2016 # the backquotes are text
    contains "$stderr" 'retired: gets no pages, since its section has `enabled = no`'
}

@test "kubernetes: what cannot be sized prints no resources, and says why" {
    run -2 --separate-stderr resources -c shared_buffers=lots
    is_empty output
    contains "$stderr" shared_buffers
    run -2 --separate-stderr resources -c huge_page_size=3MB
    is_empty output
    contains "$stderr" 'which no node offers'
    printf '[discovery]\nenabled = no\n' | configure
    run -2 --separate-stderr resources
    contains "$stderr" 'describe one with -c shared_buffers'
    printf '[discovery]\nenabled = no\n[cluster bad]\noptions = -B lots\n[cluster good]\nshared_buffers = 1GB\n' | configure
    run -1 --separate-stderr resources
    contains "$output" '"good"'
    contains "$stderr" 'bad: cannot be sized'
}

@test "kubernetes: an extension that the estimate does not know is warned of" {
    run -0 --separate-stderr resources --estimate -c shared_preload_libraries=unheard_of
    contains "$stderr" unheard_of
}

@test "kubernetes: the example pod has the resources that its comment's command prints" {
    local flags
    read -ra flags < <(sed -n 's/.*# hugekeep plan --format kubernetes //p' "$MANIFESTS/postgres.yaml")
    is "$(sed -n '/resources:/,+6s/^      //p' "$MANIFESTS/postgres.yaml")" "$(figures "${flags[@]}")"
    grep -q "args: .*${flags[-1]}" "$MANIFESTS/postgres.yaml"
    is "$(grep -ho '[^ ]*/hugekeep:.*' "$MANIFESTS"/*.yaml | sort -u)" "$IMAGE"
}

# bats test_tags=slow
@test "kubernetes: the API server accepts the printed resources, and refuses them when spoilt" {
    needs_api_server
    set -- -c shared_buffers=3GB -c huge_pages=on
    is "$(resources "$@" -c huge_page_size=1GB | admitted_limits)" '{"hugepages-1Gi":"4Gi","memory":"5Gi"}'
    run -0 resources "$@"
    is "$(admitted_limits <<<"$output")" "{\"hugepages-2Mi\":\"$(limit hugepages-2Mi)\",\"memory\":\"$(limit memory)\"}"
    is "$(resources -c huge_pages=off | admitted_limits | jq -c keys)" '["memory"]'

    run -1 admit < <(figures "$@" | grep -v memory)
    contains "$output" 'HugePages require cpu or memory'
    run -1 admit < <(figures "$@" | sed '3s/: .*/: 2Mi/')
    contains "$output" 'must be equal to hugepages-2Mi limit'
    run -1 admit < <(figures "$@" | sed 's/2Mi: .*/2Mi: 3Mi/')
    contains "$output" 'not positive integer multiple'
}

# bats test_tags=slow
@test "kubernetes: a cluster's name stays in its comment" {
    needs_api_server
    local name=$'a"\n    tty: true\xc2\x85    tty: true\xe2\x80\xa8    tty: true\r    tty: true #\x7f\xff'
    make_cluster main
    mv "$T/home/main" "$T/home/$name"
    run -0 resources -D "$T/home/$name"
    contains "${lines[0]}" 'tty: true'
    is "$(admit <<<"$output" | jq -c '.spec.containers[0] | [.tty, (.resources | length)]')" '[null,2]'
    is "$(printf '# \xe2\x80\xa8    tty: true\n' | admit | jq '.spec.containers[0].tty')" true
}

# bats test_tags=slow
@test "kubernetes: the API server accepts the DaemonSet and its pod, and refuses a misspelt field" {
    needs_api_server
    kubectl apply --validate=strict --warnings-as-errors -f "$MANIFESTS/daemonset.yaml"
    kubectl -n hugekeep create serviceaccount default
    kubectl -n hugekeep get daemonset hugekeep -o json |
        jq '{apiVersion: "v1", kind: "Pod", metadata: {name: "keeper"}, spec: .spec.template.spec}' >pod.json
    kubectl -n hugekeep create --warnings-as-errors -f pod.json

    run -1 kubectl -n default create -f pod.json
    contains "$output" 'hostPath volumes'
    run -1 kubectl apply --validate=strict -f - < <(sed s/readOnlyRoot/readonlyRoot/ "$MANIFESTS/daemonset.yaml")
    contains "$output" 'unknown field'
}

# bats test_tags=slow
@test "kubernetes: the example pod meets the restricted security standard" {
    needs_api_server
    kubectl create namespace strict
    kubectl label namespace strict pod-security.kubernetes.io/enforce=restricted
    kubectl -n strict create serviceaccount default
    run -1 kubectl -n strict create -f - < <(grep -v runAsNonRoot "$MANIFESTS/postgres.yaml")
    contains "$output" 'violates PodSecurity'
    kubectl -n strict create --validate=strict --warnings-as-errors -f "$MANIFESTS/postgres.yaml"
}
