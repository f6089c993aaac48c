# All of ../base, and a second replica that serves while the first restarts or refills.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: feedloom
resources:
  - ../base
  - workers
