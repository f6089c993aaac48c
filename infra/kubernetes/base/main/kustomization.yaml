apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../workers
nameSuffix: -main
labels:
  - includeSelectors: true
    pairs:
      feedloom/replica: main
