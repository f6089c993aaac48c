apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../workers
nameSuffix: -standby
labels:
  - includeSelectors: true
    pairs:
      feedloom/replica: standby
patches:
  - path: apart.yaml
