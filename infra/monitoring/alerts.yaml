# Every server reports the same pipeline, so each alert folds their figures into one.
# docs/operate/runbook.md says what to do about each.
groups:
  - name: feedloom
    rules:
      - alert: FeedloomProjectionStopped
        # An average, as a worker that keeps crashing is seen running now and then.
        expr: max by (job, projection) (avg_over_time(feedloom_verdict{verdict="stopped"}[2m])) >= 0.5
        for: 30s
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.projection }} has no running worker for some shard"
      - alert: FeedloomProjectionStalled
        expr: max by (job, projection) (feedloom_verdict{verdict="stalled"}) == 1
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.projection }} has events to apply, and applies none"
      - alert: FeedloomProjectionLeftPaused
        expr: max by (job, projection) (feedloom_verdict{verdict="paused"}) == 1
        for: 30m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.projection }} has been paused for half an hour"
      - alert: FeedloomAuthorityLagging
        expr: max by (job, projection) (feedloom_lag_seconds{projection=~"posts|graph"}) > 15
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.projection }} is nearing the lag at which content reads are refused"
      - alert: FeedloomOutboxWaiting
        expr: max by (job) (feedloom_outbox_age_seconds) > 10
        labels: {severity: page}
        annotations:
          summary: "Acknowledged commands do not reach the log"
      - alert: FeedloomRelayDown
        expr: max by (job, relay) (feedloom_relay_up) == 0
        for: 30s
        labels: {severity: page}
        annotations:
          summary: "Changes in {{ $labels.relay }}, deletes and blocks too, do not reach Feedloom"
      - alert: FeedloomRelayBehind
        expr: max by (job, relay) (feedloom_relay_age_seconds) > 10
        labels: {severity: page}
        annotations:
          summary: "Rows wait in the outbox of {{ $labels.relay }}"
      - alert: FeedloomRelayRowsSetAside
        expr: max by (job, relay) (feedloom_relay_set_aside_rows) > 0
        labels: {severity: page}
        annotations:
          summary: "The outbox of {{ $labels.relay }} has rows that were refused"
      - alert: FeedloomWebhookDown
        expr: max by (job) (feedloom_webhook_up) == 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "No server sends the webhook"
      - alert: FeedloomWebhookBehind
        expr: max by (job) (feedloom_webhook_lag_seconds) > 120
        for: 3m
        labels: {severity: ticket}
        annotations:
          summary: "Notifications wait for the webhook's endpoint"
      - alert: FeedloomWebhookDropping
        expr: max by (job) (increase(feedloom_webhook_dropped_total[15m])) > 0
        labels: {severity: ticket}
        annotations:
          summary: "The webhook has given up on notifications"
      - alert: FeedloomCanonicalStoreDown
        expr: min by (job) (feedloom_canonical_up) == 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "The canonical store does not answer, so commands fail"
      - alert: FeedloomAuthorityDeadLetters
        expr: max by (job, projection) (feedloom_dead_letters{projection=~"posts|graph"}) > 0
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.projection }} set an event aside, which may be a delete or a block"
      - alert: FeedloomDeadLetters
        expr: max by (job, projection) (feedloom_dead_letters{projection!~"posts|graph"}) > 0
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.projection }} has set events aside"
      - alert: FeedloomDiskFull
        expr: |
          min by (job, node) (feedloom_storage_free_bytes)
            < on (job) group_left max by (job) (feedloom_storage_min_free_bytes)
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.node }} has less disk free than storage.min_free_bytes"
      - alert: FeedloomDiskFilling
        expr: |
          min by (job, node) (predict_linear(feedloom_storage_free_bytes[1h], 6 * 3600))
            < on (job) group_left max by (job) (feedloom_storage_min_free_bytes)
        for: 30m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.node }} will reach storage.min_free_bytes within six hours"
      - alert: FeedloomLogDamaged
        expr: max by (job) (feedloom_log_damaged) == 1
        for: 1m
        labels: {severity: page}
        annotations:
          summary: the log or its archive is damaged, so it cannot be replayed or backed up
      - alert: FeedloomStorageJobFailed
        expr: max by (job, kind) (feedloom_storage_job_failed) == 1
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "The scheduled {{ $labels.kind }} fails"
      - alert: FeedloomLogAtRisk
        expr: max by (job) (feedloom_log_problems) > 0
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: Kafka has lost acknowledged records, or one broker's failure could lose some
      - alert: FeedloomLogDown
        expr: min by (job) (feedloom_log_up) == 0
        for: 30s
        labels: {severity: page}
        annotations:
          summary: a server cannot reach the log
      - alert: FeedloomControlPlaneDown
        expr: min by (job) (feedloom_control_up) == 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: a server cannot reach the control plane
      - alert: FeedloomReplicaDown
        expr: |
          min by (job, projection, replica) (feedloom_replica_up) == 0
            and on (job, projection) max by (job, projection) (feedloom_replica_up) == 1
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "replica {{ $labels.replica }} of {{ $labels.projection }} is stalled or stopped"
      - alert: FeedloomRebuildStuck
        expr: min by (job, projection) (feedloom_rebuild_up) == 0
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "the rebuild of {{ $labels.projection }} is stalled or stopped"
      - alert: FeedloomProjectionPartial
        expr: max by (job, projection) (feedloom_generation_partial) == 1
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.projection }} serves from a generation that lacks earlier history"
      - alert: FeedloomRegionRefusesWrites
        expr: max by (job) (feedloom_region_writable) == 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: a region has no lease, is past its recovery point, or is stuck in a move
      - alert: FeedloomUnwatched
        expr: absent(feedloom_log_up)
        for: 2m
        labels: {severity: page}
        annotations:
          summary: no server gives metrics, so no other alert can fire
