# Gives each pod its name in DNS, from before it is ready: workers must find each other to start.
apiVersion: v1
kind: Service
metadata:
  name: feedloom
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  ports:
    - {name: health, port: 9400}
---
# Bytewax's ports take pickles from anyone, so only the same replica's workers may reach them.
# Kustomize adds the replica's label to both selectors.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: feedloom
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/component: worker
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/component: worker
      ports:
        - {port: 9400, endPort: 9499}
