# The same job, with its sidecar behind a Service and a token.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - ../pathways

components:
  - ../../components/sidecar-service
