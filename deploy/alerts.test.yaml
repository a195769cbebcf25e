# promtool test rules deploy/alerts.test.yaml
rule_files: [alerts.yaml]

tests:
  - name: a healthy site raises nothing
    interval: 1m
    input_series:
      - { series: 'up{job="drover", instance="a"}', values: 1x60 }
      - { series: 'drover_connection_up{instance="a", service="broker"}', values: 1x60 }
      - { series: drover_outbox_oldest_age_seconds, values: 1x60 }
      - { series: drover_held_nodes, values: 0x60 }
      - { series: drover_database_writable, values: 1x60 }
      - { series: drover_set_aside_deployments, values: 0x60 }
      - { series: 'drover_guard_hosts_broken{guard="shop"}', values: 0x60 }
      - { series: 'drover_guard_waiting{guard="shop"}', values: 1x60 }
      - { series: 'drover_notifications_waiting{webhook="chat"}', values: 0x60 }
      - { series: 'drover_notifications_given_up{webhook="chat"}', values: 0x60 }
      - { series: 'drover_project_up{project="shop"}', values: 1x60 }
      - { series: drover_schedule_skips_total, values: 2x60 }
      - { series: drover_inventory_age_seconds, values: 40x60 }
      - { series: drover_parked_bodies, values: 3x60 }
      - { series: 'drover_deployments_ended_total{state="error"}', values: 2x60 }
      - { series: 'drover_commit_duration_seconds_bucket{le="0.5"}', values: 0+10x60 }
      - { series: 'drover_commit_duration_seconds_bucket{le="+Inf"}', values: 0+10x60 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 45m, exp_samples: [] }

  - name: each fault raises its alert
    interval: 1m
    input_series:
      - { series: 'up{job="drover", instance="a"}', values: 0x60 }
      - { series: 'drover_connection_up{instance="a", service="broker"}', values: 0x60 }
      - { series: drover_outbox_oldest_age_seconds, values: 0+60x60 }
      - { series: drover_held_nodes, values: 1x60 }
      - { series: drover_database_writable, values: 0x60 }
      - { series: drover_set_aside_deployments, values: 1x60 }
      - { series: 'drover_guard_hosts_broken{guard="shop"}', values: 1x60 }
      - { series: 'drover_guard_waiting{guard="shop"}', values: 1x60 }
      - { series: 'drover_notifications_waiting{webhook="chat"}', values: 2x60 }
      - { series: 'drover_notifications_given_up{webhook="chat"}', values: 0x30 1x30 }
      - { series: 'drover_project_up{project="shop"}', values: 0x60 }
      - { series: drover_schedule_skips_total, values: 2x30 3x30 }
      - { series: drover_inventory_age_seconds, values: 0+60x60 }
      - { series: 'drover_zone_workers{zone="eu"}', values: 0x60 }
      - { series: 'drover_zone_refused_workers{zone="eu"}', values: 1x60 }
      - { series: drover_parked_bodies, values: 3x30 4x30 }
      - { series: 'drover_deployments_ended_total{state="error"}', values: 2x40 3x20 }
      - { series: 'drover_commit_duration_seconds_bucket{le="0.5"}', values: 0x60 }
      - { series: 'drover_commit_duration_seconds_bucket{le="4"}', values: 0+10x60 }
      - { series: 'drover_commit_duration_seconds_bucket{le="+Inf"}', values: 0+10x60 }
    promql_expr_test:
      - expr: count(count by (alertname) (ALERTS{alertstate="firing"}))
        eval_time: 45m
        exp_samples: [{ labels: "{}", value: 18 }]

  - name: a notification that is given up is told of for six hours, also after earlier ones
    interval: 1m
    input_series:
      - { series: 'drover_notifications_given_up{webhook="chat"}', values: 2x420 3x420 }
    promql_expr_test:
      - { expr: 'count(ALERTS{alertname="DroverNotificationGivenUp"})', eval_time: 400m, exp_samples: [] }
      - expr: count(ALERTS{alertname="DroverNotificationGivenUp"})
        eval_time: 770m
        exp_samples: [{ labels: "{}", value: 1 }]
      - { expr: 'count(ALERTS{alertname="DroverNotificationGivenUp"})', eval_time: 800m, exp_samples: [] }
