# Watches `feedloom up` on this machine: prometheus --config.file infra/monitoring/prometheus.yaml
global:
  scrape_interval: 10s
  evaluation_interval: 10s
rule_files: [alerts.yaml, objectives.yaml]
scrape_configs:
  - job_name: feedloom
    # With an API key, add: authorization: {credentials_file: PATH}
    static_configs:
      - targets: ["127.0.0.1:8080"]
