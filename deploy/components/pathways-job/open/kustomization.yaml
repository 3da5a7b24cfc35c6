# Makes a PathwaysJob look like the JobSet that its controller will make, so that the other
# components can add to its head pod. List those next, and then ../close.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

patches:
  # A headless PathwaysJob has no template, and fails here: its JAX runs elsewhere.
  - target: {kind: PathwaysJob}
    options: {allowKindChange: true}
    patch: |
      - op: add
        path: /spec/replicatedJobs
        value: [{name: pathways-head, template: {spec: {}}}]
      - op: move
        from: /spec/controller/template
        path: /spec/replicatedJobs/0/template/spec/template
      - op: replace
        path: /kind
        value: JobSet
