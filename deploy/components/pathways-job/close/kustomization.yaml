# Undoes ../open.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

patches:
  - target: {group: pathways-job.pathways.domain, kind: JobSet}
    options: {allowKindChange: true}
    patch: |
      - op: move
        from: /spec/replicatedJobs/0/template/spec/template
        path: /spec/controller/template
      - op: remove
        path: /spec/replicatedJobs
      - op: replace
        path: /kind
        value: PathwaysJob
