"""The control plane of a cluster, on Redis."""
