apiVersion: v1
kind: Service
metadata:
  name: pathprof
spec:
  selector:
    jobset.sigs.k8s.io/jobset-name: from the JobSet
    jobset.sigs.k8s.io/replicatedjob-name: pathways-head
  # A job that is unready is worth a trace too.
  publishNotReadyAddresses: true
  ports:
    - {name: http, port: 8642}
