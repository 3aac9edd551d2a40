# For `promtool test rules`: each example alert fires on the sick server, and not on the well one.
rule_files:
  - ../../examples/prometheus/rules.yml
group_eval_order: [spinshim-queries, spinshim-alerts]
tests:
  - interval: 1m
    input_series:
      - {series: 'spinshim_wait_seconds_sum{profile="sick",kind="lwlock"}', values: 0+120x20}
      - {series: 'spinshim_wait_seconds_sum{profile="sick",kind="s_lock"}', values: 0+60x20}
      - {series: 'spinshim_wait_seconds_sum{profile="well",kind="s_lock"}', values: 0+60x20}
      - {series: 'spinshim_site_wait_seconds_total{function="spins"}', values: 0+60x20}
      - {series: 'spinshim_site_sampled_wait_seconds_total{function="spins"}', values: 0+4x20}
      - {series: 'spinshim_site_sampled_cpu_seconds_total{function="spins"}', values: 0+3x20}
      - {series: 'spinshim_site_wait_seconds_total{function="sleeps"}', values: 0+120x20}
      - {series: 'spinshim_site_sampled_wait_seconds_total{function="sleeps"}', values: 0+50x20}
      - {series: 'spinshim_site_sampled_cpu_seconds_total{function="sleeps"}', values: 0+1x20}
      - {series: 'spinshim_oldest_wait_seconds{profile="sick"}', values: 0+60x20}
      - {series: 'spinshim_oldest_wait_seconds{profile="well"}', values: 1+0x20}
      - {series: 'spinshim_deadlocks{profile="sick"}', values: 1+0x20}
      - {series: 'spinshim_deadlocks{profile="well"}', values: 0+0x20}
      - {series: 'spinshim_failed_hooks{profile="sick"}', values: 1+0x20}
      - {series: 'spinshim_failed_hooks{profile="well"}', values: 0+0x20}
      - {series: 'spinshim_dropped_waits_total{profile="sick"}', values: 0+1x20}
      - {series: 'spinshim_dropped_waits_total{profile="well"}', values: 7+0x20}
      - {series: 'spinshim_dropped_details_total{profile="vague"}', values: 0+1x20}
    alert_rule_test:
      - eval_time: 20m
        alertname: LockContentionHigh
        exp_alerts:
          - exp_labels: {profile: sick, severity: warning}
            exp_annotations: {summary: "3 threads of sick wait for locks, on average"}
      - eval_time: 20m
        alertname: LockWaitersBurnCpu
        exp_alerts:
          - exp_labels: {function: spins, severity: warning}
            exp_annotations: {summary: "Waiting in spins burns 0.75 CPUs"}
      - eval_time: 20m
        alertname: Deadlock
        exp_alerts:
          - exp_labels: {profile: sick, severity: critical}
            exp_annotations: {summary: "sick is deadlocked; spinshim why shows the cycle"}
      - eval_time: 20m
        alertname: LockWaitStuck
        exp_alerts:
          - exp_labels: {profile: sick, severity: critical}
            exp_annotations: {summary: "sick has waited 20m 0s for a lock"}
      - eval_time: 20m
        alertname: SpinshimHookFailed
        exp_alerts:
          - exp_labels: {profile: sick, severity: info}
            exp_annotations: {summary: "Some waits of sick go unseen; spinshim report says why"}
      - eval_time: 20m
        alertname: SpinshimProfileFull
        exp_alerts:
          - exp_labels: {profile: sick, severity: info}
            exp_annotations: {summary: "sick drops waits or their names; make space in its folder"}
          - exp_labels: {profile: vague, severity: info}
            exp_annotations: {summary: "vague drops waits or their names; make space in its folder"}
