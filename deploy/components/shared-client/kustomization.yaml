# Attaches a JobSet, Pathways or plain JAX, to the shared service of ../../shared.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

resources:
  - address.yaml

components:
  - ../agent

replacements:
  - source: {kind: ConfigMap, name: pathprof-address, fieldPath: data.url}
    targets:
      - select: {kind: JobSet}
        fieldPaths:
          - spec.replicatedJobs.0.template.spec.template.spec.containers.*.env.[name=^PATHPROF_URL$].value
