# Plain JAX on one v6e slice of four hosts. It knows nothing of pathprof.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: train
  annotations:
    alpha.jobset.sigs.k8s.io/exclusive-topology: cloud.google.com/gke-nodepool
spec:
  failurePolicy: {maxRestarts: 3}
  replicatedJobs:
    - name: slice
      replicas: 1
      template:
        spec:
          completionMode: Indexed
          completions: 4
          parallelism: 4
          backoffLimit: 0
          template:
            spec:
              restartPolicy: Never
              hostNetwork: true
              # Without this, a pod with hostNetwork can't look up a Service.
              dnsPolicy: ClusterFirstWithHostNet
              nodeSelector:
                cloud.google.com/gke-tpu-accelerator: tpu-v6e-slice
                cloud.google.com/gke-tpu-topology: 4x4
              containers:
                - name: jax-tpu
                  image: YOUR_JOB_IMAGE
                  command: [python, train.py]
                  env:
                    - {name: JAX_PLATFORMS, value: "tpu,cpu"}
                  ports: [{containerPort: 8471}, {containerPort: 8080}]
                  resources:
                    limits: {google.com/tpu: "4"}
                  securityContext: {privileged: true}
