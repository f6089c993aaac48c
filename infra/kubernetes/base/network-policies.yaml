apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: feedloom-api
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: feedloom
      app.kubernetes.io/component: api
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {}
        - namespaceSelector:
            matchLabels:
              feedloom/client: "true"
      ports:
        - port: 8080
---
# Shard queries, from API servers and from any replica's workers. The ports are listed one by one
# because the even ones between them are Bytewax's.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: feedloom-shard-queries
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: feedloom
      app.kubernetes.io/component: worker
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: feedloom
      ports: [
        {port: 9401}, {port: 9403}, {port: 9405}, {port: 9407}, {port: 9409},
        {port: 9411}, {port: 9413}, {port: 9415}, {port: 9417}, {port: 9419},
        {port: 9421}, {port: 9423}, {port: 9425}, {port: 9427}, {port: 9429},
        {port: 9431}, {port: 9433}, {port: 9435}, {port: 9437}, {port: 9439},
        {port: 9441}, {port: 9443}, {port: 9445}, {port: 9447}, {port: 9449},
        {port: 9451}, {port: 9453}, {port: 9455}, {port: 9457}, {port: 9459},
        {port: 9461}, {port: 9463}, {port: 9465}, {port: 9467}, {port: 9469},
        {port: 9471}, {port: 9473}, {port: 9475}, {port: 9477}, {port: 9479},
        {port: 9481}, {port: 9483}, {port: 9485}, {port: 9487}, {port: 9489},
        {port: 9491}, {port: 9493}, {port: 9495}, {port: 9497}, {port: 9499},
        ]
