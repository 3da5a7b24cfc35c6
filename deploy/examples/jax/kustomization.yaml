# A multi-host JAX job. Its hosts must all dial one service, so it uses the shared one.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - jobset.yaml
  - settings.yaml

components:
  - ../../components/shared-client

images:
  - {name: pathprof, newName: YOUR_REGISTRY/pathprof, newTag: 1.2.0}
