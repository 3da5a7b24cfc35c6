apiVersion: v1
kind: Namespace
metadata:
  name: pathprof
  labels:
    pod-security.kubernetes.io/enforce: restricted
