# Plain JAX on two TPU7x slices of two machines. As with xpk, each pod has two JAX containers, which
# take half of the machine's chips each. It knows nothing of pathprof.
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
      replicas: 2
      template:
        spec:
          completionMode: Indexed
          completions: 2
          parallelism: 2
          backoffLimit: 0
          template:
            spec:
              restartPolicy: Never
              hostNetwork: true
              dnsPolicy: ClusterFirstWithHostNet
              nodeSelector:
                cloud.google.com/gke-tpu-accelerator: tpu7x
                cloud.google.com/gke-tpu-topology: 2x2x2
              containers:
                - name: jax-tpu-1
                  image: YOUR_JOB_IMAGE
                  command: [python, train.py]
                  resources:
                    limits: {google.com/tpu: "2"}
                  securityContext: {privileged: true}
                - name: jax-tpu-2
                  image: YOUR_JOB_IMAGE
                  command: [python, train.py]
                  resources:
                    limits: {google.com/tpu: "2"}
                  securityContext: {privileged: true}
