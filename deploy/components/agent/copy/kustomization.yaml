# The first half of the component in the folder above. A replacement can reach every container and
# make a list that is missing, which a JSON patch can't. What stands in [] is a regular expression.
# Where no item matches, Kustomize adds one that is named after the expression, and goes on adding
# for ever unless that matches: hence the `|<new>` in those that would not match themselves.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

resources:
  - parts.yaml

replacements:
  - source: {kind: Parts, fieldPath: volume}
    targets:
      - select: {kind: JobSet}
        options: {create: true}
        fieldPaths:
          - spec.replicatedJobs.0.template.spec.template.spec.volumes.[name=^pathprof-agent$|<new>]
  - source: {kind: Parts, fieldPath: initContainer}
    targets:
      - select: {kind: JobSet}
        options: {create: true}
        fieldPaths:
          - spec.replicatedJobs.0.template.spec.template.spec.initContainers.[name=^pathprof-agent$|<new>]
  - source: {kind: Parts, fieldPath: mount}
    targets:
      - select: {kind: JobSet}
        options: {create: true}
        fieldPaths:
          - spec.replicatedJobs.0.template.spec.template.spec.containers.*.volumeMounts.[mountPath=^/pathprof$|<new>]

  # Python imports `sitecustomize` as it starts. These are the standard libraries of Docker's
  # python images, and of Debian and Ubuntu. A mount hides none of the image's files.
  - source: {kind: Parts, fieldPath: mount.name}
    targets:
      - select: {kind: JobSet}
        options: {create: true}
        fieldPaths:
          - spec.replicatedJobs.0.template.spec.template.spec.containers.*.volumeMounts.[mountPath=/usr/local/lib/python3.10/sitecustomize].name
          - spec.replicatedJobs.0.template.spec.template.spec.containers.*.volumeMounts.[mountPath=/usr/local/lib/python3.11/sitecustomize].name
          - spec.replicatedJobs.0.template.spec.template.spec.containers.*.volumeMounts.[mountPath=/usr/local/lib/python3.12/sitecustomize].name
          - spec.replicatedJobs.0.template.spec.template.spec.containers.*.volumeMounts.[mountPath=/usr/local/lib/python3.13/sitecustomize].name
          - spec.replicatedJobs.0.template.spec.template.spec.containers.*.volumeMounts.[mountPath=/usr/local/lib/python3.14/sitecustomize].name
          - spec.replicatedJobs.0.template.spec.template.spec.containers.*.volumeMounts.[mountPath=/usr/lib/python3.10/sitecustomize].name
          - spec.replicatedJobs.0.template.spec.template.spec.containers.*.volumeMounts.[mountPath=/usr/lib/python3.11/sitecustomize].name
          - spec.replicatedJobs.0.template.spec.template.spec.containers.*.volumeMounts.[mountPath=/usr/lib/python3.12/sitecustomize].name
          - spec.replicatedJobs.0.template.spec.template.spec.containers.*.volumeMounts.[mountPath=/usr/lib/python3.13/sitecustomize].name
          - spec.replicatedJobs.0.template.spec.template.spec.containers.*.volumeMounts.[mountPath=/usr/lib/python3.14/sitecustomize].name
  - source: {kind: Parts, fieldPath: mount.readOnly}
    targets:
      - select: {kind: JobSet}
        options: {create: true}
        fieldPaths:
          - spec.replicatedJobs.0.template.spec.template.spec.containers.*.volumeMounts.[name=^pathprof-agent$].readOnly

  - source: {kind: Parts, fieldPath: env.target}
    targets:
      - select: {kind: JobSet}
        options: {create: true}
        fieldPaths:
          - spec.replicatedJobs.0.template.spec.template.spec.containers.*.env.[name=^PATHPROF_TARGET$|<new>]
  - source: {kind: Parts, fieldPath: env.host}
    targets:
      - select: {kind: JobSet}
        options: {create: true}
        fieldPaths:
          - spec.replicatedJobs.0.template.spec.template.spec.containers.*.env.[name=^PATHPROF_HOST_NAME$|<new>]
  - source: {kind: Parts, fieldPath: env.namespace}
    targets:
      - select: {kind: JobSet}
        options: {create: true}
        fieldPaths:
          - spec.replicatedJobs.0.template.spec.template.spec.containers.*.env.[name=^PATHPROF_RUN_NAMESPACE$|<new>]
  - source: {kind: Parts, fieldPath: env.uid}
    targets:
      - select: {kind: JobSet}
        options: {create: true}
        fieldPaths:
          - spec.replicatedJobs.0.template.spec.template.spec.containers.*.env.[name=^PATHPROF_RUN_UID$|<new>]
  - source: {kind: Parts, fieldPath: env.attempt}
    targets:
      - select: {kind: JobSet}
        options: {create: true}
        fieldPaths:
          - spec.replicatedJobs.0.template.spec.template.spec.containers.*.env.[name=^PATHPROF_RUN_ATTEMPT$|<new>]
  - source: {kind: Parts, fieldPath: env.run}
    targets:
      - select: {kind: JobSet}
        options: {create: true}
        fieldPaths:
          - spec.replicatedJobs.0.template.spec.template.spec.containers.*.env.[name=^PATHPROF_RUN$|<new>]
  - source: {kind: Parts, fieldPath: env.job}
    targets:
      - select: {kind: JobSet}
        options: {create: true}
        fieldPaths:
          - spec.replicatedJobs.0.template.spec.template.spec.containers.*.env.[name=^PATHPROF_JOB$|<new>]
  - source: {kind: Parts, fieldPath: env.token}
    targets:
      - select: {kind: JobSet}
        options: {create: true}
        fieldPaths:
          - spec.replicatedJobs.0.template.spec.template.spec.containers.*.env.[name=^PATHPROF_TOKEN$|<new>]
  - source: {kind: Parts, fieldPath: env.url}
    targets:
      - select: {kind: JobSet}
        options: {create: true}
        fieldPaths:
          - spec.replicatedJobs.0.template.spec.template.spec.containers.*.env.[name=^PATHPROF_URL$|<new>]

  # A source must exist, and pythonPath is optional. So the settings become labels, which a selector
  # can test. The first step is for settings that have no data at all.
  - source: {kind: Parts, fieldPath: metadata.name}
    targets:
      - select: {kind: ConfigMap, name: pathprof-settings}
        options: {create: true}
        fieldPaths: [data.readBy]
  - source: {kind: ConfigMap, name: pathprof-settings, fieldPath: data}
    targets:
      - select: {kind: Parts}
        fieldPaths: [metadata.labels]
  - source: {kind: Parts, fieldPath: noPythonPath}
    targets:
      - select: {kind: Parts, labelSelector: "!pythonPath"}
        options: {create: true}
        fieldPaths: [metadata.labels.pythonPath]
  - source: {kind: Parts, fieldPath: metadata.labels.pythonPath}
    targets:
      - select: {kind: JobSet}
        options: {create: true}
        fieldPaths: [metadata.annotations.pathprof-python-path]
