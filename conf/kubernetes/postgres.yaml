# PostgreSQL on huge pages, with libhugekeep.so from an init container. Its data ends with the pod.
# It needs: kubectl create secret generic postgres --from-literal=password=...
apiVersion: v1
kind: Pod
metadata:
  name: postgres
spec:
  automountServiceAccountToken: false
  securityContext:
    # The image's postgres account.
    runAsUser: 999
    runAsGroup: 999
    runAsNonRoot: true
    seccompProfile:
      type: RuntimeDefault
  initContainers:
    - name: hugekeep
      image: localhost/hugekeep:0.2.0
      command: [cp, /usr/local/lib/hugekeep/libhugekeep.so, /hugekeep/]
      securityContext: &unprivileged
        allowPrivilegeEscalation: false
        capabilities:
          drop: [ALL]
      volumeMounts:
        - name: hugekeep
          mountPath: /hugekeep
  containers:
    - name: postgres
      image: postgres:17
      args: [postgres, -c, shared_buffers=256MB]
      env:
        - name: LD_PRELOAD
          value: /hugekeep/libhugekeep.so
        - name: PGDATA
          value: /var/lib/postgresql/data/pgdata
        - name: POSTGRES_PASSWORD
          valueFrom:
            secretKeyRef:
              name: postgres
              key: password
      # hugekeep plan --format kubernetes --estimate --pg-version 17 -c shared_buffers=256MB
      resources:
        requests:
          hugepages-2Mi: 282Mi
          memory: 1306Mi
        limits:
          hugepages-2Mi: 282Mi
          memory: 1306Mi
      ports:
        - containerPort: 5432
      readinessProbe:
        tcpSocket:
          port: 5432
      securityContext: *unprivileged
      volumeMounts:
        - name: hugekeep
          mountPath: /hugekeep
          readOnly: true
        - name: data
          mountPath: /var/lib/postgresql/data
  volumes:
    - name: hugekeep
      emptyDir: {}
    - name: data
      emptyDir: {}
