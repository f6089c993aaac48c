"""Prometheus rules and a Grafana dashboard."""
