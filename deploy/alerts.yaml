# Prometheus alert rules, for daemons that are scraped as the job "drover".
# Gauges that come from the database are the same on every daemon, so those rules take the maximum.
groups:
  - name: drover
    rules:
      - alert: DroverAbsent
        expr: absent(up{job="drover"} == 1)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No drover daemon answers. Requests wait, and no new task starts.

      - alert: DroverDaemonDown
        expr: up{job="drover"} == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The daemon {{ $labels.instance }} does not answer.

      - alert: DroverConnectionDown
        expr: drover_connection_up == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: The daemon {{ $labels.instance }} cannot use its {{ $labels.service }}. See its /readyz.

      - alert: DroverDatabaseUnwritable
        expr: drover_database_writable == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: The database refuses the writes of {{ $labels.instance }}, so no task starts. See its /readyz.

      - alert: DroverDeploymentSetAside
        expr: max(drover_set_aside_deployments) > 0
        labels: { severity: critical }
        annotations:
          summary: A deployment cannot be run, and keeps its nodes. `drover list` shows which.

      - alert: DroverReportsDelayed
        expr: max(drover_outbox_oldest_age_seconds) > 120
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: A report has waited {{ $value | humanizeDuration }} for the broker.

      - alert: DroverNodesHeld
        expr: max(drover_held_nodes) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: A killed command may be alive on {{ $value }} node(s). Check, then run `drover release`.

      - alert: DroverGuardBlockedByBrokenHosts
        expr: max by (guard) (drover_guard_hosts_broken) > 0 and max by (guard) (drover_guard_waiting) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Deployments wait for the guard {{ $labels.guard }}, which has broken hosts. See `drover guards`.

      - alert: DroverNotificationsDelayed
        expr: max by (webhook) (drover_notifications_waiting) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: The webhook {{ $labels.webhook }} does not take its notifications. See `drover webhooks`.

      - alert: DroverNotificationGivenUp
        # A series that is new has risen from nothing.
        expr: >
          max by (webhook) (drover_notifications_given_up)
          > (max by (webhook) (drover_notifications_given_up offset 6h) or max by (webhook) (drover_notifications_given_up) * 0)
        labels: { severity: warning }
        annotations:
          summary: The webhook {{ $labels.webhook }} will never get a notification. See `drover webhooks`.

      - alert: DroverProjectBroken
        expr: min by (project) (drover_project_up) == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The jobs of {{ $labels.project }} cannot be launched. See `drover jobs`.

      - alert: DroverScheduleSkipped
        expr: sum(increase(drover_schedule_skips_total[1h])) > 0
        labels: { severity: warning }
        annotations:
          summary: A job that was due has started nothing. See `drover jobs`.

      - alert: DroverInventoryOld
        expr: min(drover_inventory_age_seconds) > 900
        labels: { severity: warning }
        annotations:
          summary: The inventory's script or plugin fails, so guards do not know new hosts. See `drover doctor`.

      - alert: DroverZoneWithoutWorker
        expr: min by (zone) (drover_zone_workers) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: Zone {{ $labels.zone }} has no worker, so its hosts wait. See `drover workers`.

      - alert: DroverWorkerRefused
        expr: max by (zone) (drover_zone_refused_workers) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: A worker of zone {{ $labels.zone }} has another key, release or mode. See `drover workers`.

      - alert: DroverMessageParked
        expr: max(drover_parked_bodies) > max(drover_parked_bodies offset 30m)
        labels: { severity: warning }
        annotations:
          summary: A message came that could not be answered. It is kept with its cause.

      - alert: DroverDeploymentFailed
        expr: sum(increase(drover_deployments_ended_total{state="error"}[15m])) > 0
        labels: { severity: info }
        annotations:
          summary: A deployment ended in error.

      - alert: DroverCommitsSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(drover_commit_duration_seconds_bucket[5m]))) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Commits take over a second, and every task waits for one before it starts.
