# Tokens travel in headers, so have your controller refuse or redirect plain HTTP.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: pathprof
spec:
  tls:
    - hosts: [pathprof.example]
      secretName: pathprof-tls
  rules:
    - host: pathprof.example
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: pathprof
                port: {name: http}
