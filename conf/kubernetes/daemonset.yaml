# Keeps a pool of huge pages on each node that has the label hugekeep=enabled. See docs/kubernetes.md.
apiVersion: v1
kind: Namespace
metadata:
  name: hugekeep
  labels:
    # The stricter levels forbid hostPath volumes.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: hugekeep
  namespace: hugekeep
data:
  # After a change: kubectl -n hugekeep rollout restart daemonset/hugekeep
  hugekeep.conf: |
    # The sum of the hugepages-2Mi of the pods that one node is to hold.
    [reserve pods]
    size = 1GB
    page_size = 2MB

    [pool]
    # The pool is there before this pod after a reboot, and could otherwise never shrink.
    # Free pages of any size that no [reserve] names are given back.
    adopt = yes
    # This and [kernel] need files that the pod cannot write.
    drop_caches = never

    [kernel]
    thp = keep
    shm_group = keep

    [discovery]
    enabled = no
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: hugekeep
  namespace: hugekeep
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: hugekeep
  template:
    metadata:
      labels:
        app.kubernetes.io/name: hugekeep
    spec:
      nodeSelector:
        hugekeep: enabled
      tolerations:
        - operator: Exists
      priorityClassName: system-node-critical
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        # The pools' files are root's.
        runAsUser: 0
        seccompProfile:
          type: RuntimeDefault
        # SELinux keeps ordinary containers from the node's files.
        seLinuxOptions:
          type: spc_t
      initContainers:
        # The kubelet counts huge pages only when it starts, which is before any pod does.
        # This leaves a sysctl on the node, so that the next boot makes the pool ahead of it.
        - name: next-boot
          image: localhost/hugekeep:0.2.0
          command:
            - sh
            - -ec
            # With --memory, what is in use now does not count. A failed plan leaves the file alone.
            - |
              read -r _ total_kb _ </proc/meminfo
              settings=$(hugekeep plan --format sysctl --memory "${total_kb}K")
              echo "$settings" >/node/sysctl.conf
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          resources: &resources
            requests:
              cpu: 5m
              memory: 16Mi
            limits:
              memory: 64Mi
          volumeMounts:
            - name: config
              mountPath: /etc/hugekeep
            - name: sysctl
              mountPath: /node/sysctl.conf
      containers:
        - name: hugekeep
          image: localhost/hugekeep:0.2.0
          args: [serve, --runtime-dir, /run/hugekeep]
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              # To run the socket's server as nobody.
              add: [SETUID, SETGID]
            # The runtimes' default profile forbids writes under /sys/kernel.
            appArmorProfile:
              type: Unconfined
          resources: *resources
          volumeMounts:
            - name: config
              mountPath: /etc/hugekeep
            - name: run
              mountPath: /run/hugekeep
            - name: pools
              mountPath: /sys/kernel/mm/hugepages
      volumes:
        - name: config
          configMap:
            name: hugekeep
        - name: run
          emptyDir: {}
        - name: pools
          hostPath:
            path: /sys/kernel/mm/hugepages
            type: Directory
        - name: sysctl
          hostPath:
            path: /etc/sysctl.d/90-hugekeep.conf
            type: FileOrCreate
