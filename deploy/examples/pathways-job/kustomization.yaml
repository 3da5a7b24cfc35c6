# A PathwaysJob with pathprof as a sidecar.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - pathwaysjob.yaml
  - settings.yaml

components:
  - ../../components/pathways-job/open
  - ../../components/sidecar
  - ../../components/pathways-job/close

images:
  - {name: pathprof, newName: YOUR_REGISTRY/pathprof, newTag: 1.2.0}
