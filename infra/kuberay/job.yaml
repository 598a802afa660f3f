# One run on the cluster. Put in your addresses, then: kubectl create --filename infra/kuberay/job.yaml
# Each `create` makes a new job, which resumes where the last one ended.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  generateName: mapstrata-run-
  namespace: mapstrata
spec:
  clusterSelector:
    ray.io/cluster: mapstrata
  entrypoint: mapstrata run s3://your-bucket/catalogue.csv --out s3://your-bucket/run --ray-address auto --gpus 8
