# A control plane on loopback: for the system test and for the one with a kubelet.
# shellcheck disable=SC2034 # the variables are for the tests

SOURCE=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
MANIFESTS=$SOURCE/conf/kubernetes
KUBERNETES_BIN=/opt/hugekeep-test/kubernetes/bin
IMAGE=localhost/hugekeep:$(sed -n 's/^VERSION := //p' "$SOURCE/Makefile")

# control_plane_files DIRECTORY PORT: the keys of an API server on loopback, and its one user's kubeconfig.
control_plane_files() {
    local token
    token=$(openssl rand -hex 16)
    mkdir -p "$1"
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -days 2 \
        -addext subjectAltName=IP:127.0.0.1 -keyout "$1/key.pem" -out "$1/certificate.pem" 2>/dev/null
    echo "$token,admin,admin,system:masters" >"$1/tokens.csv"
    cat >"$1/kubeconfig" <<END
apiVersion: v1
kind: Config
clusters: [{name: test, cluster: {server: "https://127.0.0.1:$2", certificate-authority: certificate.pem}}]
users: [{name: test, user: {token: "$token"}}]
contexts: [{name: test, context: {cluster: test, user: test}}]
current-context: test
END
}

# These two run in that directory. etcd listens on Unix sockets there.
ETCD=(etcd --data-dir etcd --listen-client-urls unix://etcd:1 --advertise-client-urls unix://etcd:1
    --listen-peer-urls unix://etcd:2 --initial-advertise-peer-urls unix://etcd:2
    --initial-cluster default=unix://etcd:2 --enable-grpc-gateway=false)
API_SERVER=(kube-apiserver --etcd-servers unix://etcd:1 --bind-address 127.0.0.1 --advertise-address 127.0.0.1
    --endpoint-reconciler-type none --service-cluster-ip-range 198.51.100.0/24
    --tls-cert-file certificate.pem --tls-private-key-file key.pem --token-auth-file tokens.csv
    --anonymous-auth=false --authorization-mode RBAC --service-account-issuer test
    --service-account-key-file certificate.pem --service-account-signing-key-file key.pem)
