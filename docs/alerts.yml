# Example rules for Prometheus. They expect the scrape job to be named "harness".
groups:
  - name: harness
    rules:
      - alert: HarnessDaemonDown
        expr: up{job="harness"} == 0
        for: 5m
        annotations:
          summary: "The daemon at {{ $labels.instance }} does not answer."

      # A disabled or unbound source reads 0 too: leave it out with source!="...".
      - alert: HarnessSourceDown
        expr: harness_trigger_source_up == 0
        for: 10m
        annotations:
          summary: "{{ $labels.source }} hears nothing; see `harness triggers`."

      - alert: HarnessConfigRejected
        expr: harness_config_ok == 0
        for: 10m
        annotations:
          summary: "The config on disk is not in force; see `harness doctor`."

      - alert: HarnessKeepsFailing
        expr: harness_consecutive_failures >= 3
        annotations:
          summary: "{{ $labels.harness }} has failed {{ $value }} times in a row."

      - alert: HarnessEventsTurnedAway
        expr: increase(harness_trigger_events_total{outcome=~"unauthorized|too_large|rate_limited|invalid"}[15m]) > 10
        annotations:
          summary: "{{ $labels.source }} is turning events away as {{ $labels.outcome }}."

      - alert: HarnessCannotRecord
        expr: increase(harness_trigger_unrecorded_total[15m]) > 0
        annotations:
          summary: "Events from {{ $labels.source }} start nothing; check the disk."

      - alert: HarnessMissedWindow
        expr: increase(harness_runs_total{outcome="missed"}[1h]) > 0
        annotations:
          summary: "{{ $labels.harness }} missed a scheduled run."

      - alert: HarnessOverBudget
        expr: harness_over_budget == 1
        annotations:
          summary: "{{ $labels.harness }} is skipping firings until its budget frees."
