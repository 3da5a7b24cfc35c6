# Attaches a JobSet, Pathways or plain JAX, to the shared service of ../../shared.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

components:
  - ../agent

patches:
  - target: {kind: JobSet}
    patch: |
      - op: add
        path: /spec/replicatedJobs/0/template/spec/template/spec/containers/0/env/-
        value: {name: PATHPROF_URL, value: "http://pathprof.pathprof.svc:8642"}
