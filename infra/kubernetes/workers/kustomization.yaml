# One replica's workers. Not for use alone: whoever includes it adds the label feedloom/replica
# and the same word as a name suffix, as ../base/main does.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - stateful-set.yaml
  - network.yaml
labels:
  - includeSelectors: true
    pairs:
      app.kubernetes.io/name: feedloom
      app.kubernetes.io/component: worker
