# One budget for all replicas: a pod gone from each would stop both.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: feedloom-workers
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: feedloom
      app.kubernetes.io/component: worker
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: feedloom-api
spec:
  maxUnavailable: 1
  # Servers are unready while a worker is away, which must not hold up the drain that moves it.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: feedloom
      app.kubernetes.io/component: api
