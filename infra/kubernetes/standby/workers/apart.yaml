# No node holds workers of both replicas, or its loss would stop both. The scheduler keeps to this
# in both directions. It is an expression because Kustomize would overwrite a plain label.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: feedloom
spec:
  template:
    spec:
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchExpressions:
                  - {key: feedloom/replica, operator: In, values: [main]}
