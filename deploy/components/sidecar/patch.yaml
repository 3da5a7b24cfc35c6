# If this test fails, move the head to the top of replicatedJobs.
- op: test
  path: /spec/replicatedJobs/0/name
  value: pathways-head

# No sizeLimit: going over one evicts the pod. --keep-bytes bounds it instead.
- op: add
  path: /spec/replicatedJobs/0/template/spec/template/spec/volumes/-
  value: {name: pathprof-data, emptyDir: {}}

# Last, so that the proxy and the resource manager don't wait for it. It has no probes, which could
# hold the job back or unready the pod, and no ports, which with hostNetwork limit scheduling.
- op: add
  path: /spec/replicatedJobs/0/template/spec/template/spec/initContainers/-
  value:
    name: pathprof
    image: pathprof
    restartPolicy: Always
    args:
      - serve
      - --never-exit
      - --gcs=metadata
      - --keep-bytes=1000000000
      - --keep-traces=10000
      - --log-format=json
    env:
      - {name: PATHPROF_LISTEN, value: "127.0.0.1:8642"}
      - {name: PATHPROF_LOG_DIR, value: from pathprof-settings}
      - name: PATHPROF_TOKEN
        valueFrom:
          secretKeyRef: {name: pathprof, key: token, optional: true}
      - name: PATHPROF_AGENT_TOKEN
        valueFrom:
          secretKeyRef: {name: pathprof, key: agent-token, optional: true}
    volumeMounts:
      - {name: pathprof-data, mountPath: /var/lib/pathprof}
    resources:
      limits: {cpu: 500m, memory: 512Mi}
    securityContext:
      runAsNonRoot: true
      runAsUser: 65532
      runAsGroup: 65532
      readOnlyRootFilesystem: true
      allowPrivilegeEscalation: false
      capabilities: {drop: [ALL]}
      seccompProfile: {type: RuntimeDefault}
