apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: pathprof
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: pathprof}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - {port: http}
      from:
        # Label the namespaces of jobs, Prometheus, Alertmanager and the Ingress controller.
        - namespaceSelector:
            matchLabels: {pathprof-client: "true"}
        # A pod with hostNetwork comes from its node's address, and no selector matches it.
        # Put your nodes' range here.
        - ipBlock: {cidr: 10.128.0.0/20}
