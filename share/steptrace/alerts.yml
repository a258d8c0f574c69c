# Alerts on steptrace's metrics. Name this file under rule_files in prometheus.yml.
groups:
  - name: steptrace
    rules:
      # A metrics file outlives its job. Its last word counts for 15 minutes.
      # The second half is for a node whose clock is behind.
      - record: steptrace:run:fresh
        expr: |
          time() - steptrace_updated_timestamp_seconds < 900
            or changes(steptrace_updated_timestamp_seconds[15m]) > 0

      - record: steptrace:finding:current
        expr: steptrace_finding == 1 and on (instance, run) steptrace:run:fresh

      - record: steptrace:run:live
        expr: steptrace_run_ended == 0 and on (instance, run) steptrace:run:fresh

      - alert: SteptraceHang
        expr: |
          max by (run, rank, host, where) (steptrace:finding:current{kind="hang"})
        labels:
          severity: critical
        annotations:
          summary: >-
            The job hangs{{ with $labels.rank }}, held up by rank {{ . }}{{ end }}{{ with $labels.host }} on {{ . }}{{ end }}{{ with $labels.where }} at {{ . }}{{ end }}
          description: &report steptrace report {{ $labels.run }} has the evidence and the next step.

      - alert: SteptraceCrash
        expr: |
          max by (run, rank, host, where) (steptrace:finding:current{kind="crash"})
        labels:
          severity: critical
        annotations:
          summary: >-
            Rank {{ $labels.rank }}{{ with $labels.host }} on {{ . }}{{ end }} crashed{{ with $labels.where }} at {{ . }}{{ end }}
          description: *report

      - alert: SteptraceOutOfMemory
        expr: |
          max by (run, rank, host, where) (steptrace:finding:current{kind="oom"})
        labels:
          severity: critical
        annotations:
          summary: >-
            Rank {{ $labels.rank }}{{ with $labels.host }} on {{ . }}{{ end }} ran out of memory{{ with $labels.where }} at {{ . }}{{ end }}
          description: *report

      - alert: SteptraceLeak
        expr: |
          max by (run, rank, host, where) (steptrace:finding:current{kind="leak"})
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            Rank {{ $labels.rank }}{{ with $labels.host }} on {{ . }}{{ end }} leaks memory{{ with $labels.where }} at {{ . }}{{ end }}
          description: *report

      # Without the line and the cause, which may change while the rank stays slow.
      - alert: SteptraceSlowRank
        expr: |
          max by (run, rank, host) (
            steptrace_finding_slowdown_ratio{kind="slow_rank"}
              * on (instance, run, id) group_right steptrace:finding:current
          ) > 1.05
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            Rank {{ $labels.rank }} on {{ $labels.host }} makes steps take {{ printf "%.2f" $value }} times as long
          description: *report

      - alert: SteptraceSlowSteps
        expr: |
          max by (run, kind) (
            steptrace_finding_slowdown_ratio{kind=~"slow_steps|imbalance"}
              and on (instance, run) steptrace:run:live
          ) > 1.1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Steps take {{ printf "%.2f" $value }} times as long as they could ({{ $labels.kind }})
          description: *report

      - alert: SteptraceRanksSilent
        expr: |
          max by (run) (steptrace_ranks{state="silent"} and on (instance, run) steptrace:run:live) > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: The record of {{ $value }} of the ranks has stopped without an end
          description: *report

      - alert: SteptraceLosingEvents
        expr: |
          sum by (run, rank, host) (rate(steptrace_lost_events_total[5m])) > 0
        for: 15m
        labels:
          severity: info
        annotations:
          summary: Events of rank {{ $labels.rank }} on {{ $labels.host }} are being lost
          description: *report

      # A killed job leaves its file behind, so this ends after an hour.
      - alert: SteptraceMetricsStale
        expr: |
          time() - steptrace_updated_timestamp_seconds > 600 < 3600
            and on (instance, run) steptrace_run_ended == 0
            unless changes(steptrace_updated_timestamp_seconds[10m]) > 0
        labels:
          severity: warning
        annotations:
          summary: The metrics have not been renewed for {{ humanizeDuration $value }}, and no end is recorded
          description: *report
