# Read by Kustomize, and never sent to the cluster.
apiVersion: v1
kind: ConfigMap
metadata:
  name: pathprof-address
  annotations:
    config.kubernetes.io/local-config: "true"
data:
  url: http://pathprof.pathprof.svc:8642
