# Pathways on one v6e slice of four hosts, with JAX in the head pod. It knows nothing of pathprof.
apiVersion: pathways-job.pathways.domain/v1
kind: PathwaysJob
metadata:
  name: train
spec:
  maxRestarts: 3
  pathwaysDir: gs://YOUR_BUCKET/scratch
  workers:
    - {type: ct6e-standard-4t, topology: 4x4, numSlices: 1}
  controller:
    deploymentMode: default
    mainContainerName: main
    template:
      spec:
        # Under the default, OnFailure, a restart of any sidecar would fail the head's Job.
        restartPolicy: Never
        nodeSelector:
          cloud.google.com/gke-nodepool: cpu-np
        containers:
          - name: main
            image: YOUR_JOB_IMAGE
            command: [python, train.py]
            resources:
              limits: {cpu: "24", memory: 100G}
