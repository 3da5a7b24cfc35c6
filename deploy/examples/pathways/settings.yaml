# Read by Kustomize, and never sent to the cluster.
apiVersion: v1
kind: ConfigMap
metadata:
  name: pathprof-settings
  annotations:
    config.kubernetes.io/local-config: "true"
data:
  logDir: gs://YOUR_BUCKET/profiles
