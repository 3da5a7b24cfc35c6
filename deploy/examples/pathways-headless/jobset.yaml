# The client: one pod that runs JAX and dials the proxy in the head pod. It knows nothing of pathprof.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: train
spec:
  failurePolicy: {maxRestarts: 3}
  replicatedJobs:
    - name: client
      replicas: 1
      template:
        spec:
          completionMode: Indexed
          completions: 1
          parallelism: 1
          backoffLimit: 0
          template:
            spec:
              restartPolicy: Never
              containers:
                - name: jax
                  image: YOUR_JOB_IMAGE
                  command: [python, train.py]
                  env:
                    - {name: JAX_PLATFORMS, value: proxy}
                    - {name: JAX_BACKEND_TARGET, value: "grpc://pathways-pathways-head-0-0.pathways:29000"}
                    - {name: XCLOUD_ENVIRONMENT, value: GCP}
                  resources:
                    limits: {cpu: "24", memory: 100G}
