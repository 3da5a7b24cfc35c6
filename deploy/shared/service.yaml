apiVersion: v1
kind: Service
metadata:
  name: pathprof
spec:
  selector: {app.kubernetes.io/name: pathprof}
  # There is no other pod to turn to. Agents must still reach this one to deliver while it shuts
  # down, and callers to learn why it is unready.
  publishNotReadyAddresses: true
  ports:
    - {name: http, port: 8642, targetPort: http}
