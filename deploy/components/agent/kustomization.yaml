# Brings the agent into the first container of a JobSet's first replicated job. Use it through
# ../sidecar or ../shared-client, which give it a service to dial.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

patches:
  - target: {kind: JobSet}
    path: patch.yaml

replacements:
  - source: {kind: ConfigMap, name: pathprof-settings, fieldPath: data.pythonPath}
    targets:
      - select: {kind: JobSet}
        fieldPaths:
          - spec.replicatedJobs.0.template.spec.template.spec.containers.0.env.0.value
