# One pathprof for the agents of many jobs. It needs the Secret `pathprof`, with the keys `token`,
# `trigger-token` and `agent-token`, and for webhooks `notify`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

namespace: pathprof

resources:
  - namespace.yaml
  - deployment.yaml
  - service.yaml
  - network-policy.yaml

# Any flag of `pathprof serve` can go here as its variable.
configMapGenerator:
  - name: pathprof
    literals:
      - PATHPROF_LOG_DIR=gs://YOUR_BUCKET/profiles
      - PATHPROF_GCS=metadata
      - PATHPROF_KEEP_BYTES=15000000000
      - PATHPROF_LOG_FORMAT=json

images:
  - {name: pathprof, newName: YOUR_REGISTRY/pathprof, newTag: 1.2.0}
