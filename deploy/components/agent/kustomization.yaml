# Brings the agent into every container of a JobSet's first replicated job. Use it through
# ../sidecar or ../shared-client, which give it a service to dial.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

components:
  - copy

patches:
  # If a test fails, that list is null, and copy/ has added nothing to it. Remove it, or write [].
  - target: {kind: JobSet}
    patch: |
      - op: test
        path: /spec/replicatedJobs/0/template/spec/template/spec/volumes/-1/name
        value: pathprof-agent
      - op: test
        path: /spec/replicatedJobs/0/template/spec/template/spec/initContainers/-1/name
        value: pathprof-agent

  # Only the setting pythonPath sets PYTHONPATH, and only in the first container, since the others
  # may have other images. It comes first so that it can never hide one in the job's own manifest.
  - target: {kind: JobSet, annotationSelector: pathprof-python-path!=unset}
    patch: |
      - op: add
        path: /spec/replicatedJobs/0/template/spec/template/spec/containers/0/env/0
        value: {name: PYTHONPATH}
      - op: copy
        from: /metadata/annotations/pathprof-python-path
        path: /spec/replicatedJobs/0/template/spec/template/spec/containers/0/env/0/value

  # What copy/ needed along the way.
  - target: {kind: JobSet}
    patch: |
      - op: remove
        path: /metadata/annotations/pathprof-python-path
  - patch: |
      $patch: delete
      apiVersion: pathprof/v1
      kind: Parts
      metadata: {name: pathprof-parts}
