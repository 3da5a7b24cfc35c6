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
      # The emptyDir ends with the pod, so the records are mirrored. The UID stays the same over a
      # JobSet's restarts; an older JobSet controller sets none, and the name has to do.
      - name: JOBSET_NAMESPACE
        valueFrom:
          fieldRef: {fieldPath: metadata.namespace}
      - name: JOBSET_NAME
        valueFrom:
          fieldRef:
            fieldPath: metadata.labels['jobset.sigs.k8s.io/jobset-name']
      - name: JOBSET_UID
        valueFrom:
          fieldRef:
            fieldPath: metadata.annotations['jobset.sigs.k8s.io/jobset-uid']
      - name: PATHPROF_MIRROR
        value: $(PATHPROF_LOG_DIR)/pathprof-mirror/$(JOBSET_NAMESPACE)/$(JOBSET_NAME)/$(JOBSET_UID)
      - name: PATHPROF_NOTIFY
        valueFrom:
          secretKeyRef: {name: pathprof, key: notify, optional: true}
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
