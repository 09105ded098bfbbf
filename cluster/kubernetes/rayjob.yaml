# One sweep on a Ray cluster that ends with it. Needs KubeRay 1.6 or later, volume.yaml and
# mlflow.yaml. Edit the entrypoint, the image and the workers.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: aac-sweep
spec:
  entrypoint: python sweeps/grid_m_lambda.py --data /shared/data/clotho
  # A job that loses its head continues on a new cluster. So does one whose trials failed, for
  # KubeRay cannot tell the two apart.
  backoffLimit: 2
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    # KubeRay makes a Secret with a random token, and gives it to these pods and the submitter.
    authOptions:
      mode: token
    headGroupSpec:
      rayStartParams:
        # No trials here: its CPUs are for the driver, which scores.
        num-cpus: "0"
        node-ip-address: $POD_IP
        object-store-memory: "268435456"
      template:
        metadata: &metadata
          labels:
            app.kubernetes.io/part-of: aac-sweep
        spec:
          automountServiceAccountToken: false
          securityContext: &pod-security
            runAsNonRoot: true
            runAsUser: 1000
            fsGroup: 1000
            fsGroupChangePolicy: OnRootMismatch
            seccompProfile: {type: RuntimeDefault}
          volumes: &volumes
            - name: shared
              persistentVolumeClaim: {claimName: aac-shared}
          containers:
            - name: ray-head
              image: &image aac-sweep:local
              env: &env
                - name: POD_IP
                  valueFrom:
                    fieldRef: {fieldPath: status.podIP}
                - {name: AAC_ROOT, value: /shared/root}
                - {name: AAC_CACHE, value: /shared/cache/aac-sweep}
                - {name: HF_HOME, value: /shared/cache/huggingface}
                - {name: MLFLOW_TRACKING_URI, value: "http://aac-mlflow:5000"}
              ports:
                - {name: gcs-server, containerPort: 6379}
                - {name: dashboard, containerPort: 8265}
              resources:
                limits: {cpu: "4", memory: 16Gi}
              securityContext: &container-security
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
              volumeMounts: &mounts
                - {name: shared, mountPath: /shared}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 2
        minReplicas: 2
        maxReplicas: 2
        # KubeRay tells Ray of the CPUs, GPUs and memory in the limits.
        rayStartParams:
          node-ip-address: $POD_IP
          object-store-memory: "268435456"
        template:
          metadata: *metadata
          spec:
            automountServiceAccountToken: false
            securityContext: *pod-security
            volumes: *volumes
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: ray-worker
                image: *image
                env: *env
                resources:
                  limits: {cpu: "4", memory: 32Gi, nvidia.com/gpu: "1"}
                securityContext: *container-security
                volumeMounts: *mounts
