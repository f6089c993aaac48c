# Every server reports the same pipeline, so each alert folds their figures into one.
# A worker that keeps crashing is seen running now and then, which would reset `for`. So the rules
# about workers count moments: `[2m:10s]` has twelve, however often Prometheus scrapes.
# docs/operate/runbook.md says what to do about each.
groups:
  - name: feedloom
    rules:
      - alert: FeedloomProjectionStopped
        expr: max by (job, projection) (sum_over_time(feedloom_verdict{verdict="stopped"}[2m:10s])) >= 6
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.projection }} has no running worker for some shard"
      - alert: FeedloomProjectionStalled
        expr: max by (job, projection) (feedloom_verdict{verdict="stalled"}) == 1
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.projection }} has events to apply, and applies none"
      - alert: FeedloomProjectionBehind
        expr: |
          max by (job, projection) (feedloom_lag_seconds) > 300
            and max by (job, projection) (feedloom_verdict{verdict="catching up"}) == 1
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.projection }} applies events, but stays over five minutes behind"
      - alert: FeedloomProjectionLeftPaused
        expr: max by (job, projection) (feedloom_verdict{verdict="paused"}) == 1
        for: 30m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.projection }} has been paused for half an hour"
      - alert: FeedloomAuthorityLagging
        expr: |
          max by (job, projection) (feedloom_lag_seconds{projection=~"posts|graph"})
            > on (job) group_left min by (job) (feedloom_safety_max_lag_seconds) / 2
        # A start may find old events, and apply them at once.
        for: 10s
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.projection }} is near or past the lag at which content reads are refused"
      - alert: FeedloomOutboxWaiting
        expr: max by (job) (feedloom_outbox_age_seconds) > 10
        for: 10s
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
      - alert: FeedloomStreamsFull
        expr: feedloom_open_streams > 0.9 * feedloom_max_streams
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.instance }} is near streams.max_per_server, at which it refuses more"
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
        # The short window tells a steady fall from one step, such as a rebuild's second copy.
        expr: |
          min by (job, node) (predict_linear(feedloom_storage_free_bytes[1h], 6 * 3600))
            < on (job) group_left max by (job) (feedloom_storage_min_free_bytes)
          and min by (job, node) (predict_linear(feedloom_storage_free_bytes[15m], 6 * 3600))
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
          summary: The log or its archive is damaged, so it cannot be replayed or backed up
      - alert: FeedloomStorageJobFailed
        expr: max by (job, kind) (feedloom_storage_job_failed) == 1
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "The scheduled {{ $labels.kind }} fails"
      - alert: FeedloomExpiryOverdue
        expr: max by (job) (feedloom_expiry_round_seconds) > max by (job) (feedloom_expiry_age_seconds)
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "A round of expiry has not ended when the next is due, so old posts stay"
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
          summary: A server cannot reach the log
      - alert: FeedloomControlPlaneDown
        expr: min by (job) (feedloom_control_up) == 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: A server cannot reach the control plane
      - alert: FeedloomReplicaDown
        expr: |
          max by (job, projection, replica) (count_over_time((feedloom_replica_up == 0)[2m:10s])) >= 6
            and on (job, projection) max by (job, projection) (feedloom_replica_up) == 1
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "Replica {{ $labels.replica }} of {{ $labels.projection }} is stalled or stopped"
      - alert: FeedloomRebuildStuck
        expr: max by (job, projection) (count_over_time((feedloom_rebuild_up == 0)[2m:10s])) >= 6
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "The rebuild of {{ $labels.projection }} is stalled or stopped"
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
          summary: A region has no lease, is past its recovery point, or is stuck in a move
      - alert: FeedloomRegionPeerDown
        expr: max by (job, peer) (feedloom_region_peer_up) == 0
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "The region {{ $labels.peer }} does not answer"
      - alert: FeedloomServerDown
        expr: up == 0 and on (job) feedloom_log_up
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.instance }} gives no metrics, though other servers do"
      - alert: FeedloomUnwatched
        # The first part finds one silent deployment among several, whatever its job is called.
        expr: |
          max by (job) (up) == 0 and on (job) last_over_time(feedloom_log_up[7d])
            or on () absent(feedloom_log_up)
        for: 2m
        labels: {severity: page}
        annotations:
          summary: No server gives metrics, so no other alert can fire
