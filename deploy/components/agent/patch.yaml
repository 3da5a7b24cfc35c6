# A JSON patch, because a strategic merge would replace the JobSet's lists. Each list must exist,
# if only as [].
- op: add
  path: /spec/replicatedJobs/0/template/spec/template/spec/volumes/-
  value: {name: pathprof-agent, emptyDir: {}}

- op: add
  path: /spec/replicatedJobs/0/template/spec/template/spec/initContainers/-
  value:
    name: pathprof-agent
    image: pathprof
    command:
      - /bin/sh
      - -c
      # An init container that fails takes the pod with it.
      - cp -R /usr/share/pathprof/python/. /pathprof/ || echo "the job will run without pathprof"
    volumeMounts:
      - {name: pathprof-agent, mountPath: /pathprof}
    resources:
      # Limits alone, for both, so that a Guaranteed pod stays Guaranteed.
      limits: {cpu: 100m, memory: 64Mi}
    securityContext:
      runAsNonRoot: true
      runAsUser: 65532
      runAsGroup: 65532
      readOnlyRootFilesystem: true
      allowPrivilegeEscalation: false
      capabilities: {drop: [ALL]}
      seccompProfile: {type: RuntimeDefault}

- op: add
  path: /spec/replicatedJobs/0/template/spec/template/spec/containers/0/volumeMounts/-
  value: {name: pathprof-agent, mountPath: /pathprof, readOnly: true}

# First, so that it can never hide one in the job's own manifest. That one belongs in the settings:
# the API server refuses a JobSet with both.
- op: add
  path: /spec/replicatedJobs/0/template/spec/template/spec/containers/0/env/0
  value: {name: PYTHONPATH, value: from pathprof-settings}

- op: add
  path: /spec/replicatedJobs/0/template/spec/template/spec/containers/0/env/-
  value:
    name: PATHPROF_TARGET
    valueFrom:
      fieldRef:
        fieldPath: metadata.labels['jobset.sigs.k8s.io/jobset-name']

# With hostNetwork, the host's own name is the node's.
- op: add
  path: /spec/replicatedJobs/0/template/spec/template/spec/containers/0/env/-
  value:
    name: PATHPROF_HOST_NAME
    valueFrom:
      fieldRef:
        fieldPath: metadata.name

# The run is the same on all hosts, and new with each JobSet and each restart. The namespace tells
# namesakes apart where an older JobSet controller sets no UID label.
- op: add
  path: /spec/replicatedJobs/0/template/spec/template/spec/containers/0/env/-
  value:
    name: PATHPROF_RUN_NAMESPACE
    valueFrom:
      fieldRef:
        fieldPath: metadata.namespace
- op: add
  path: /spec/replicatedJobs/0/template/spec/template/spec/containers/0/env/-
  value:
    name: PATHPROF_RUN_UID
    valueFrom:
      fieldRef:
        fieldPath: metadata.labels['jobset.sigs.k8s.io/jobset-uid']
- op: add
  path: /spec/replicatedJobs/0/template/spec/template/spec/containers/0/env/-
  value:
    name: PATHPROF_RUN_ATTEMPT
    valueFrom:
      fieldRef:
        fieldPath: metadata.labels['jobset.sigs.k8s.io/restart-attempt']
- op: add
  path: /spec/replicatedJobs/0/template/spec/template/spec/containers/0/env/-
  value:
    name: PATHPROF_RUN
    value: $(PATHPROF_RUN_NAMESPACE)/$(PATHPROF_RUN_UID)/$(PATHPROF_RUN_ATTEMPT)

# Optional, because a pod can't start while a Secret that it requires is missing.
- op: add
  path: /spec/replicatedJobs/0/template/spec/template/spec/containers/0/env/-
  value:
    name: PATHPROF_TOKEN
    valueFrom:
      secretKeyRef: {name: pathprof, key: token, optional: true}
