# A head that stays, and GPU workers that exist only while a run asks for them.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: mapstrata
spec:
  rayVersion: 2.61.0
  # The operator makes a random token, keeps it in the Secret `mapstrata`, and gives it to every Ray container.
  authOptions:
    mode: token
  enableInTreeAutoscaling: true
  autoscalerOptions:
    version: v2
    idleTimeoutSeconds: 120
    securityContext: &unprivileged
      runAsNonRoot: true
      allowPrivilegeEscalation: false
      capabilities: {drop: [ALL]}
      seccompProfile: {type: RuntimeDefault}

  headGroupSpec:
    serviceType: ClusterIP
    rayStartParams:
      num-cpus: "0" # It holds the driver, and takes no work.
      object-store-memory: "1073741824"
    template:
      spec:
        containers:
          - name: ray-head
            image: mapstrata
            securityContext: *unprivileged
            envFrom: &object-store
              - secretRef: {name: mapstrata-s3}
            resources:
              requests: {cpu: "2", memory: 8Gi}
              limits: {memory: 8Gi}

  workerGroupSpecs:
    - groupName: gpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 8
      rayStartParams:
        object-store-memory: "1073741824"
      template:
        spec:
          automountServiceAccountToken: false
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
          containers:
            - name: ray-worker
              image: mapstrata
              securityContext: *unprivileged
              envFrom: *object-store
              # A core for the model's actor, and the rest for its two readers and for Ray.
              resources:
                limits: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}
