# Multislice JAX with two containers in each pod. Each container is a host of the one target.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - jobset.yaml
  - settings.yaml

components:
  - ../../components/shared-client

images:
  - {name: pathprof, newName: YOUR_REGISTRY/pathprof, newTag: 1.2.0}
