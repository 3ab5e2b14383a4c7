# Each case lists all the alerts that fire, so it also shows that the others do not.
rule_files: [../../../deploy/prometheus/alerts.yml]
tests:
  - name: a busy cluster whose leader changes is quiet
    interval: 1m
    input_series:
      - {series: 'up{job="drover",instance="a"}', values: 1x60}
      - {series: 'up{job="drover",instance="b"}', values: 1x60}
      - {series: 'drover_leader{instance="a"}', values: 1x9 0x50}
      - {series: 'drover_leader{instance="b"}', values: _x10 1x50}
      - {series: 'drover_jobtrackers_tolerates{instance="a"}', values: 1x9 0x50}
      - {series: 'drover_jobtrackers_tolerates{instance="b"}', values: _x10 1x50}
      - {series: 'drover_jobtrackers_behind{instance="b"}', values: _x10 0x50}
      - {series: 'drover_safe_mode{instance="b"}', values: _x10 0x50}
      - {series: 'drover_state_bytes{instance="a"}', values: 50x9 0x50}
      - {series: 'drover_state_max_bytes{instance="a"}', values: 100x9 0x50}
      - {series: 'drover_state_bytes{instance="b"}', values: _x10 89x50}
      - {series: 'drover_state_max_bytes{instance="b"}', values: _x10 100x50}
      - {series: 'drover_tasks_ready{instance="b"}', values: _x10 900x50}
      - {series: 'drover_tasks_running{instance="a"}', values: 8x9 0x50}
      - {series: 'drover_tasks_running{instance="b"}', values: _x10 8x50}
      - {series: 'drover_history_failures{instance="a"}', values: 3x60}
      - {series: 'drover_swept{instance="b",sweeper="RetireJobs"}', values: 0+9x60}
      - {series: 'drover_swept{instance="b",sweeper="ExpireTrackers"}', values: 1x45 2x14}
      - {series: 'drover_key_expires_timestamp_seconds{instance="a"}', values: 2700000x60}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS[1h])', eval_time: 1h, exp_samples: []}

  - name: one cluster's leader does not hide that another has never had one
    interval: 1m
    input_series:
      - {series: 'up{job="drover",cluster="east",instance="a"}', values: 1x10}
      - {series: 'drover_leader{cluster="east",instance="a"}', values: 1x10}
      - {series: 'up{job="drover",cluster="west",instance="b"}', values: 1x10}
    promql_expr_test:
      - expr: count by (alertname, cluster) (ALERTS{alertstate="firing"})
        eval_time: 2m
        exp_samples:
          - {labels: '{alertname="DroverNoLeader",cluster="west"}', value: 1}

  - name: one of three jobtrackers is down
    interval: 1m
    input_series:
      - {series: 'up{job="drover",instance="a"}', values: 1x20}
      - {series: 'up{job="drover",instance="b"}', values: 0x20}
      - {series: 'drover_leader{instance="a"}', values: 1x20}
      - {series: 'drover_jobtrackers_tolerates{instance="a"}', values: 0x20}
      - {series: 'drover_jobtrackers_behind{instance="a"}', values: 1x20}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 4m, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="DroverDaemonDown"}', value: 1}
          - {labels: '{alertname="DroverNoRedundancy"}', value: 1}
          - {labels: '{alertname="DroverJobtrackerBehind"}', value: 1}

  - name: all else goes wrong
    interval: 1m
    input_series:
      - {series: 'drover_safe_mode{cluster="paused",instance="b"}', values: 1x40}
      - {series: 'drover_lost_trackers{instance="a"}', values: 0x20 4x19}
      - {series: 'drover_state_bytes{instance="a"}', values: 95x40}
      - {series: 'drover_state_max_bytes{instance="a"}', values: 100x40}
      - {series: 'drover_history_failures{instance="a"}', values: 1+2x40}
      - {series: 'drover_tasks_ready{instance="a"}', values: 7x40}
      - {series: 'drover_tasks_running{instance="a"}', values: 0x40}
      - {series: 'drover_swept{instance="a",sweeper="ExpireTrackers"}', values: 1x20 4x19}
      - {series: 'drover_key_expires_timestamp_seconds{instance="a"}', values: 2500000x40}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="DroverSafeMode"}', value: 1}
          - {labels: '{alertname="DroverStateNearlyFull"}', value: 1}
          - {labels: '{alertname="DroverHistoryFailing"}', value: 1}
          - {labels: '{alertname="DroverWorkStalled"}', value: 1}
          - {labels: '{alertname="DroverTrackerLost"}', value: 1}
          - {labels: '{alertname="DroverTrackersExpiring"}', value: 1}
          - {labels: '{alertname="DroverKeyExpiring"}', value: 1}
    alert_rule_test:
      - alertname: DroverStateNearlyFull
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The state is at 95% of state.max-bytes. Past that, submits are refused.
