# The shared service, reachable from a browser: the status page, and Grafana's button.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

namespace: pathprof

resources:
  - ../shared
  - ingress.yaml

configMapGenerator:
  - name: pathprof
    behavior: merge
    literals:
      - PATHPROF_CORS_ORIGIN=https://grafana.example
      - PATHPROF_EXTERNAL_URL=https://pathprof.example
