# Read by Kustomize, and never sent to the cluster. The component needs it, but no setting in it.
apiVersion: v1
kind: ConfigMap
metadata:
  name: pathprof-settings
  annotations:
    config.kubernetes.io/local-config: "true"
