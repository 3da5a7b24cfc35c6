# Pathways on one v6e slice of four hosts, laid out as xpk does it. It knows nothing of pathprof.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: train
spec:
  coordinator: {replicatedJob: pathways-head}
  network: {enableDNSHostnames: true, publishNotReadyAddresses: true}
  startupPolicy: {startupPolicyOrder: InOrder}
  successPolicy: {operator: All, targetReplicatedJobs: [pathways-head]}
  failurePolicy: {maxRestarts: 3}
  replicatedJobs:
    - name: pathways-head
      replicas: 1
      template:
        metadata:
          annotations:
            alpha.jobset.sigs.k8s.io/exclusive-topology: kubernetes.io/hostname
        spec:
          completionMode: Indexed
          completions: 1
          parallelism: 1
          backoffLimit: 0
          template:
            spec:
              restartPolicy: Never
              hostNetwork: true
              dnsPolicy: ClusterFirstWithHostNet
              nodeSelector:
                cloud.google.com/gke-nodepool: cpu-np
              initContainers:
                - name: pathways-rm
                  image: PATHWAYS_SERVER_IMAGE
                  restartPolicy: Always
                  args:
                    - --node_type=resource_manager
                    - --server_port=29001
                    - --instance_type=tpuv6e:4x4
                    - --instance_count=1
                    - --gcs_scratch_location=gs://YOUR_BUCKET/scratch
                  env:
                    - name: HOST_ADDRESS
                      valueFrom:
                        fieldRef:
                          fieldPath: metadata.labels['jobset.sigs.k8s.io/coordinator']
                    - name: JOBSET_NAME
                      valueFrom:
                        fieldRef:
                          fieldPath: metadata.labels['jobset.sigs.k8s.io/jobset-name']
                    - name: REPLICATED_JOB_NAME
                      valueFrom:
                        fieldRef:
                          fieldPath: metadata.labels['jobset.sigs.k8s.io/replicatedjob-name']
                    - {name: TPU_SKIP_MDS_QUERY, value: "true"}
                  ports: [{containerPort: 29001}, {containerPort: 29002}]
                  resources:
                    limits: {cpu: "8", memory: 32G}
                - name: pathways-proxy
                  image: PATHWAYS_PROXY_IMAGE
                  restartPolicy: Always
                  args:
                    - --server_port=29000
                    - --resource_manager_address=$(PATHWAYS_HEAD):29001
                    - --gcs_scratch_location=gs://YOUR_BUCKET/scratch
                  env:
                    - name: PATHWAYS_HEAD
                      valueFrom:
                        fieldRef:
                          fieldPath: metadata.labels['jobset.sigs.k8s.io/coordinator']
                  ports: [{containerPort: 29000}]
                  resources:
                    limits: {cpu: "16", memory: 100G}
              containers:
                - name: jax-tpu
                  image: YOUR_JOB_IMAGE
                  command: [python, train.py]
                  env:
                    - name: PATHWAYS_HEAD
                      valueFrom:
                        fieldRef:
                          fieldPath: metadata.labels['jobset.sigs.k8s.io/coordinator']
                    - {name: JAX_PLATFORMS, value: proxy}
                    - {name: JAX_BACKEND_TARGET, value: "grpc://$(PATHWAYS_HEAD):29000"}
                    - {name: XCLOUD_ENVIRONMENT, value: GCP}
                  volumeMounts:
                    - {name: shared-tmp, mountPath: /tmp}
                  resources:
                    limits: {cpu: "24", memory: 100G}
                  securityContext: {privileged: true}
              volumes:
                - name: shared-tmp
                  hostPath: {path: /tmp, type: DirectoryOrCreate}
    - name: worker
      replicas: 1
      template:
        metadata:
          annotations:
            alpha.jobset.sigs.k8s.io/exclusive-topology: cloud.google.com/gke-nodepool
        spec:
          completionMode: Indexed
          completions: 4
          parallelism: 4
          backoffLimit: 16
          template:
            spec:
              restartPolicy: OnFailure
              hostNetwork: true
              dnsPolicy: ClusterFirstWithHostNet
              nodeSelector:
                cloud.google.com/gke-tpu-accelerator: tpu-v6e-slice
                cloud.google.com/gke-tpu-topology: 4x4
              containers:
                - name: pathways-worker
                  image: PATHWAYS_SERVER_IMAGE
                  args:
                    - --server_port=29005
                    - --resource_manager_address=$(PATHWAYS_HEAD):29001
                    - --gcs_scratch_location=gs://YOUR_BUCKET/scratch
                  env:
                    - name: PATHWAYS_HEAD
                      valueFrom:
                        fieldRef:
                          fieldPath: metadata.labels['jobset.sigs.k8s.io/coordinator']
                    - name: JOBSET_NAME
                      valueFrom:
                        fieldRef:
                          fieldPath: metadata.labels['jobset.sigs.k8s.io/jobset-name']
                    - name: REPLICATED_JOB_NAME
                      valueFrom:
                        fieldRef:
                          fieldPath: metadata.labels['jobset.sigs.k8s.io/replicatedjob-name']
                    - name: MEGASCALE_COORDINATOR_ADDRESS
                      valueFrom:
                        fieldRef:
                          fieldPath: metadata.labels['jobset.sigs.k8s.io/coordinator']
                    - name: MEGASCALE_NUM_SLICES
                      valueFrom:
                        fieldRef:
                          fieldPath: metadata.labels['jobset.sigs.k8s.io/replicatedjob-replicas']
                    - name: MEGASCALE_SLICE_ID
                      valueFrom:
                        fieldRef:
                          fieldPath: metadata.labels['jobset.sigs.k8s.io/job-index']
                    - {name: XCLOUD_ENVIRONMENT, value: GCP}
                  ports:
                    - {containerPort: 29005}
                    - {containerPort: 29006}
                    - {containerPort: 8471}
                    - {containerPort: 8080}
                  volumeMounts:
                    - {name: shared-tmp, mountPath: /tmp}
                  resources:
                    limits: {google.com/tpu: "4"}
              volumes:
                - name: shared-tmp
                  hostPath: {path: /tmp, type: DirectoryOrCreate}
