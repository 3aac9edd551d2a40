# Starting points: set the thresholds from what your servers do on a good day.
groups:
  - name: spinshim-queries
    rules:
      # Seconds of waiting per second, which is the average number of threads that wait.
      - record: profile:spinshim_waiting_threads:rate5m
        expr: sum without (kind) (rate(spinshim_wait_seconds_sum[5m]))

      - record: profile_kind:spinshim_wait_seconds:p99_5m
        expr: histogram_quantile(0.99, rate(spinshim_wait_seconds_bucket[5m]))

      # Near 1, waiters spin; near 0, they sleep.
      - record: site:spinshim_cpu_share:ratio_rate5m
        expr: |
          rate(spinshim_site_sampled_cpu_seconds_total[5m])
            / (rate(spinshim_site_sampled_wait_seconds_total[5m]) > 0)

  - name: spinshim-alerts
    rules:
      - alert: LockContentionHigh
        expr: profile:spinshim_waiting_threads:rate5m > 2
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanize }} threads of {{ $labels.profile }} wait for locks, on average"

      - alert: LockWaitersBurnCpu
        expr: |
          rate(spinshim_site_wait_seconds_total[5m]) * site:spinshim_cpu_share:ratio_rate5m > 0.5
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Waiting in {{ $labels.function }} burns {{ $value | printf \"%.2f\" }} CPUs"

      - alert: Deadlock
        expr: spinshim_deadlocks > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.profile }} is deadlocked; spinshim why shows the cycle"

      # This also catches a hang without a cycle, such as a holder that is blocked in read().
      - alert: LockWaitStuck
        expr: spinshim_oldest_wait_seconds > 30
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.profile }} has waited {{ $value | humanizeDuration }} for a lock"

      - alert: SpinshimHookFailed
        expr: spinshim_failed_hooks > 0
        for: 5m
        labels:
          severity: info
        annotations:
          summary: "Some waits of {{ $labels.profile }} go unseen; spinshim report says why"

      - alert: SpinshimProfileFull
        expr: increase(spinshim_dropped_waits_total[15m]) > 0 or increase(spinshim_dropped_details_total[15m]) > 0
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.profile }} drops waits or their names; make space in its folder"
