# A Pathways job with pathprof as a sidecar.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - jobset.yaml
  - settings.yaml

components:
  - ../../components/sidecar

images:
  - {name: pathprof, newName: YOUR_REGISTRY/pathprof, newTag: 1.2.0}
