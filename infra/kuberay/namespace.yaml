apiVersion: v1
kind: Namespace
metadata:
  name: mapstrata
  labels:
    pod-security.kubernetes.io/enforce: baseline
