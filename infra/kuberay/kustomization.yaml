apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: mapstrata
resources:
  - namespace.yaml
  - network-policy.yaml
  - cluster.yaml
images:
  - name: mapstrata
    newName: registry.example.com/mapstrata # Where you pushed the image of infra/Dockerfile.
    newTag: your-tag # Never reuse a tag: every node must run the same version.
