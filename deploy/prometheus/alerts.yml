# Scrape the --metrics address of every daemon under the job name "drover". With
# several clusters, give each one's targets a "cluster" label.
groups:
  - name: drover
    rules:
      - alert: DroverNoLeader
        expr: count by (cluster) (up{job="drover"}) unless on (cluster) drover_leader == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No jobtracker leads, so no job is taken and no task starts. See `drover cluster status`.

      - alert: DroverDaemonDown
        expr: up{job="drover"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer. See its log."

      # Only the leader's gauge counts, since a follower's is zero or absent. Drop this rule
      # if the cluster has one jobtracker, or it will always fire.
      - alert: DroverNoRedundancy
        expr: count by (cluster) (drover_jobtrackers_tolerates == 0 and drover_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: One more jobtracker's failure would stop the cluster. See `drover cluster status`.

      - alert: DroverJobtrackerBehind
        expr: max by (cluster) (drover_jobtrackers_behind) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A jobtracker is down or has not caught up. See `drover cluster status`.

      - alert: DroverSafeMode
        expr: max by (cluster) (drover_safe_mode) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Safe mode is on, so no job is taken and no task starts. See `drover cluster safemode get`.

      # Finished jobs are retired above 90%, so a state that stays there is full of unfinished jobs.
      - alert: DroverStateNearlyFull
        expr: max by (cluster) (drover_state_bytes / (drover_state_max_bytes > 0)) > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The state is at {{ $value | humanizePercentage }} of state.max-bytes. Past that, submits are refused.

      - alert: DroverHistoryFailing
        expr: sum by (cluster) (rate(drover_history_failures[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Finished jobs cannot be stored, and stay in memory. See `drover cluster events`.

      # Tasks that are held, or wait for another job, are not ready. Safe mode has its own alert.
      - alert: DroverWorkStalled
        expr: >-
          sum by (cluster) (drover_tasks_ready) > 0 and sum by (cluster) (drover_tasks_running) == 0
          unless max by (cluster) (drover_safe_mode) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Tasks wait, and none runs. See `drover cluster status`.

      - alert: DroverTrackerLost
        expr: max by (cluster) (drover_lost_trackers) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Lost trackers: {{ $value }}. Start each again, or forget it. See `drover tracker list`."

      - alert: DroverTrackersExpiring
        expr: sum by (cluster) (increase(drover_swept{sweeper="ExpireTrackers"}[30m])) > 2
        labels: {severity: warning}
        annotations:
          summary: Trackers keep vanishing, and their tasks run again. See `drover cluster events`.

      - alert: DroverKeyExpiring
        expr: drover_key_expires_timestamp_seconds - time() < 30 * 86400
        labels: {severity: warning}
        annotations:
          summary: The key of {{ $labels.instance }} expires within 30 days. See `drover init --renew`.
