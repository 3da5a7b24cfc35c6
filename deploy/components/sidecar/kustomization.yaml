# Runs pathprof on loopback in a Pathways JobSet's head pod, and attaches the job to it.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

components:
  - ../agent

patches:
  - target: {kind: JobSet}
    path: patch.yaml

replacements:
  - source: {kind: ConfigMap, name: pathprof-settings, fieldPath: data.logDir}
    targets:
      - select: {kind: JobSet}
        fieldPaths:
          - spec.replicatedJobs.0.template.spec.template.spec.initContainers.[name=^pathprof$].env.[name=PATHPROF_LOG_DIR].value
