# The identity that reads the bucket.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: pathprof
automountServiceAccountToken: false
---
# It must be a block disk: pathprof refuses to put its database on NFS or FUSE.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: pathprof
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 20Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: pathprof
spec:
  # One process owns the data folder, so the old pod must go before the new one comes.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: pathprof}
  template:
    metadata:
      labels: {app.kubernetes.io/name: pathprof}
    spec:
      serviceAccountName: pathprof
      enableServiceLinks: false
      # More than --shutdown-grace-ms, in which running traces are collected.
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: pathprof
          image: pathprof
          args:
            - serve
            - --listen=0.0.0.0:8642
            - --trigger-token-file=/etc/pathprof/trigger-token
            - --agent-token-file=/etc/pathprof/agent-token
          envFrom:
            - configMapRef: {name: pathprof}
          env:
            # A variable, so that `kubectl exec ... pathprof why` has the token too.
            - {name: PATHPROF_TOKEN_FILE, value: /etc/pathprof/token}
            - name: PATHPROF_NOTIFY
              valueFrom:
                secretKeyRef: {name: pathprof, key: notify, optional: true}
          ports:
            - {name: http, containerPort: 8642}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          volumeMounts:
            - {name: data, mountPath: /var/lib/pathprof}
            - {name: tokens, mountPath: /etc/pathprof, readOnly: true}
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: pathprof}
        - name: tokens
          secret: {secretName: pathprof}
