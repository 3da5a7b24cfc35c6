# Pathways with no JAX of its own. It waits for a client, and pathprof adds nothing to it.
apiVersion: pathways-job.pathways.domain/v1
kind: PathwaysJob
metadata:
  name: pathways
spec:
  maxRestarts: 3
  pathwaysDir: gs://YOUR_BUCKET/scratch
  workers:
    - {type: ct6e-standard-4t, topology: 4x4, numSlices: 1}
  controller:
    deploymentMode: default
