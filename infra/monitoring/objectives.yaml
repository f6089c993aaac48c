# Four objectives, each for 99% of its chances: a request, or for freshness a moment.
# A job is one deployment. docs/operate/runbook.md explains them.
groups:
  - name: feedloom-objectives
    interval: 30s
    rules:
      # An hour counts as at least 100 requests, or one slow request at night would page.
      - record: feedloom:objective_misses:ratio5m
        labels: {objective: publish_acknowledgement}
        expr: |
          1 - sum by (job) (increase(feedloom_request_seconds_bucket{route="publish", le="0.5"}[5m]))
            / (sum by (job) (increase(feedloom_requests_total{route="publish", outcome!="rejected"}[5m])) > 0)
      - record: feedloom:objective_misses:ratio1h
        labels: {objective: publish_acknowledgement}
        expr: |
          (sum by (job) (increase(feedloom_requests_total{route="publish", outcome!="rejected"}[1h]))
            - sum by (job) (increase(feedloom_request_seconds_bucket{route="publish", le="0.5"}[1h])))
            / clamp_min(sum by (job) (increase(feedloom_requests_total{route="publish", outcome!="rejected"}[1h])), 100)

      - record: feedloom:objective_misses:ratio5m
        labels: {objective: read_latency}
        expr: |
          1 - sum by (job) (increase(feedloom_request_seconds_bucket{route!~"publish|upload|admin|interactions", le="0.25"}[5m]))
            / (sum by (job) (increase(feedloom_requests_total{route!~"publish|upload|admin|interactions", outcome!="rejected"}[5m])) > 0)
      - record: feedloom:objective_misses:ratio1h
        labels: {objective: read_latency}
        expr: |
          (sum by (job) (increase(feedloom_requests_total{route!~"publish|upload|admin|interactions", outcome!="rejected"}[1h]))
            - sum by (job) (increase(feedloom_request_seconds_bucket{route!~"publish|upload|admin|interactions", le="0.25"}[1h])))
            / clamp_min(sum by (job) (increase(feedloom_requests_total{route!~"publish|upload|admin|interactions", outcome!="rejected"}[1h])), 100)

      - record: feedloom:objective_missed:bool
        labels: {objective: home_freshness}
        expr: max by (job) (feedloom_lag_seconds{projection=~"posts|graph|author|home"}) > bool 2
      - record: feedloom:objective_missed:bool
        labels: {objective: search_freshness}
        expr: max by (job) (feedloom_lag_seconds{projection=~"posts|graph|search"}) > bool 5
      - record: feedloom:objective_misses:ratio5m
        expr: avg_over_time(feedloom:objective_missed:bool[5m])
      # Of a whole hour's 120 moments, or a new deployment's first minute would stand for all.
      - record: feedloom:objective_misses:ratio1h
        expr: sum_over_time(feedloom:objective_missed:bool[1h:30s]) / 120

      # The long window says that it matters, and the short one that it still goes on.
      - alert: FeedloomObjectiveBurningFast
        expr: feedloom:objective_misses:ratio1h > 0.144 and feedloom:objective_misses:ratio5m > 0.144
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.objective }}: a month's allowance of misses would go in two days"
      - alert: FeedloomObjectiveBurningSlowly
        expr: feedloom:objective_misses:ratio1h > 0.03
        for: 3h
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.objective }}: a month's allowance of misses would go in ten days"
