# Opens the sidecar to the cluster as the Service JOBSET-pathprof. List it after ../sidecar.
# Until the Secret `pathprof` has its tokens, the sidecar serves nothing and its log says why.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

resources:
  - service.yaml

patches:
  - target: {kind: JobSet}
    path: patch.yaml

replacements:
  - source: {kind: JobSet, fieldPath: metadata.name}
    targets:
      - select: {kind: Service, name: pathprof}
        fieldPaths:
          - spec.selector.[jobset.sigs.k8s.io/jobset-name]
      - select: {kind: Service, name: pathprof}
        fieldPaths: [metadata.name]
        options: {delimiter: "-", index: -1}
