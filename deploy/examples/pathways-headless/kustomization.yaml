# JAX outside the head pod. The agent goes where JAX runs, and dials the shared service.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - pathwaysjob.yaml
  - jobset.yaml
  - settings.yaml

components:
  - ../../components/shared-client

images:
  - {name: pathprof, newName: YOUR_REGISTRY/pathprof, newTag: 1.2.0}
