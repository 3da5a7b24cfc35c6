# What goes into the pod. Kustomize copies from this object, which is never sent to the cluster.
apiVersion: pathprof/v1
kind: Parts
metadata:
  name: pathprof-parts
  labels: {settings: from pathprof-settings}

noPythonPath: unset

volume: {name: pathprof-agent, emptyDir: {}}

mount: {name: pathprof-agent, mountPath: /pathprof, readOnly: true}

initContainer:
  name: pathprof-agent
  image: pathprof
  command:
    - /bin/sh
    - -c
    # An init container that fails takes the pod with it. Python must not find half an agent.
    - >-
      cp -R /usr/share/pathprof/python/. /pathprof/ ||
      { rm -rf /pathprof/*; echo "the job will run without pathprof"; }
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

env:
  target:
    name: PATHPROF_TARGET
    valueFrom:
      fieldRef:
        fieldPath: metadata.labels['jobset.sigs.k8s.io/jobset-name']

  # With hostNetwork, the host's own name is the node's. The service tells apart the containers of
  # a pod, which share this one.
  host:
    name: PATHPROF_HOST_NAME
    valueFrom:
      fieldRef:
        fieldPath: metadata.name

  # The run is the same on all hosts, and new with each JobSet and each restart. The namespace tells
  # namesakes apart where an older JobSet controller sets no UID label.
  namespace:
    name: PATHPROF_RUN_NAMESPACE
    valueFrom:
      fieldRef:
        fieldPath: metadata.namespace
  uid:
    name: PATHPROF_RUN_UID
    valueFrom:
      fieldRef:
        fieldPath: metadata.labels['jobset.sigs.k8s.io/jobset-uid']
  attempt:
    name: PATHPROF_RUN_ATTEMPT
    valueFrom:
      fieldRef:
        fieldPath: metadata.labels['jobset.sigs.k8s.io/restart-attempt']
  run:
    name: PATHPROF_RUN
    value: $(PATHPROF_RUN_NAMESPACE)/$(PATHPROF_RUN_UID)/$(PATHPROF_RUN_ATTEMPT)

  # What joins the attempts of one JobSet. Where it is empty, a restored checkpoint joins them.
  job:
    name: PATHPROF_JOB
    valueFrom:
      fieldRef:
        fieldPath: metadata.annotations['jobset.sigs.k8s.io/jobset-uid']

  # Never the full token. Optional, because a pod can't start while a Secret that it requires is missing.
  token:
    name: PATHPROF_TOKEN
    valueFrom:
      secretKeyRef: {name: pathprof, key: agent-token, optional: true}

  # The sidecar's. ../../shared-client changes it.
  url: {name: PATHPROF_URL, value: "http://127.0.0.1:8642"}
