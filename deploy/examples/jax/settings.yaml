# Read by Kustomize, and never sent to the cluster.
apiVersion: v1
kind: ConfigMap
metadata:
  name: pathprof-settings
  annotations:
    config.kubernetes.io/local-config: "true"
data:
  # If the job or its image has a PYTHONPATH, add it: /pathprof/autoattach:/app/src
  pythonPath: /pathprof/autoattach
