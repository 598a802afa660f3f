# Ray's token guards its ports but encrypts nothing, so only these may connect at all.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: mapstrata
spec:
  podSelector: {}
  policyTypes: [Ingress]
  ingress:
    # Ray's nodes use ports at random.
    - from:
        - podSelector:
            matchLabels: {ray.io/cluster: mapstrata}
    # The job server, for a job's submitter and for the operator, which follows the job.
    - from:
        - podSelector: {}
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: kuberay}
      ports:
        - {protocol: TCP, port: 8265}
