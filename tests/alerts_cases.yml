# For `promtool test rules`; tests/test_metrics.py runs it. Time starts at 0.
rule_files: [../share/steptrace/alerts.yml]
evaluation_interval: 1m

tests:
  - name: a healthy job, and a fault that is over
    interval: 1m
    input_series:
      - &renewed
        series: steptrace_updated_timestamp_seconds{instance="a",run="/out"}
        values: 0+60x70
      - &running
        series: steptrace_run_ended{instance="a",run="/out"}
        values: 0x70
      - series: steptrace_ranks{instance="a",run="/out",state="silent"}
        values: 0x70
      - series: steptrace_lost_events_total{instance="a",run="/out",rank="0",host="a"}
        values: 0 500x70
      - series: steptrace_finding{instance="a",run="/out",id="h",kind="hang",rank="1",host="b"}
        values: 0x70
      - series: steptrace_finding{instance="a",run="/out",id="s",kind="slow_rank",rank="1",host="b"}
        values: 1x70
      - series: steptrace_finding_slowdown_ratio{instance="a",run="/out",id="s",kind="slow_rank"}
        values: 1.04x70
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[1h])
        eval_time: 60m
        exp_samples: []

  - name: hangs fire at once, with or without a culprit, and end when resolved
    interval: 1m
    input_series:
      - *renewed
      - series: steptrace_finding{instance="a",run="/out",id="h",kind="hang",rank="1",host="b",where="t.py:7"}
        values: _ 1 0
      - series: steptrace_finding{instance="a",run="/out",id="g",kind="hang"}
        values: _ _ 1 0
    alert_rule_test:
      - alertname: SteptraceHang
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical, run: /out, rank: "1", host: b, where: "t.py:7"}
            exp_annotations:
              summary: The job hangs, held up by rank 1 on b at t.py:7
              description: &report steptrace report /out has the evidence and the next step.
      - alertname: SteptraceHang
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, run: /out}
            exp_annotations: {summary: The job hangs, description: *report}
      - {alertname: SteptraceHang, eval_time: 3m}

  - name: the file of a job that died fires for 15 minutes, and is not stale
    interval: 1m
    input_series:
      - &frozen
        series: steptrace_updated_timestamp_seconds{instance="a",run="/out"}
        values: 0x70
      - series: steptrace_run_ended{instance="a",run="/out"}
        values: 1x70
      - series: steptrace_finding{instance="a",run="/out",id="c",kind="crash",rank="2",host="b"}
        values: 1x70
      - series: steptrace_finding{instance="a",run="/out",id="o",kind="oom",rank="3",host="b",where="t.py:9"}
        values: 1x70
    alert_rule_test:
      - alertname: SteptraceCrash
        eval_time: 14m
        exp_alerts:
          - exp_labels: {severity: critical, run: /out, rank: "2", host: b}
            exp_annotations: {summary: Rank 2 on b crashed, description: *report}
      - alertname: SteptraceOutOfMemory
        eval_time: 0m
        exp_alerts:
          - exp_labels: {severity: critical, run: /out, rank: "3", host: b, where: "t.py:9"}
            exp_annotations: {summary: Rank 3 on b ran out of memory at t.py:9, description: *report}
      - {alertname: SteptraceCrash, eval_time: 16m}
      - {alertname: SteptraceOutOfMemory, eval_time: 16m}
      - {alertname: SteptraceMetricsStale, eval_time: 20m}

  - name: the file of a job that was killed is stale for an hour
    interval: 1m
    input_series: [*frozen, *running]
    alert_rule_test:
      - {alertname: SteptraceMetricsStale, eval_time: 9m}
      - alertname: SteptraceMetricsStale
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, run: /out}
            exp_annotations:
              summary: The metrics have not been renewed for 11m 0s, and no end is recorded
              description: *report
      - {alertname: SteptraceMetricsStale, eval_time: 61m}

  - name: a node whose clock is half an hour behind
    interval: 1m
    input_series:
      - series: steptrace_updated_timestamp_seconds{instance="a",run="/out"}
        values: -1800+60x5
      - *running
      - series: steptrace_finding{instance="a",run="/out",id="g",kind="hang"}
        values: 1x5
    alert_rule_test:
      - alertname: SteptraceHang
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, run: /out}
            exp_annotations: {summary: The job hangs, description: *report}
      - {alertname: SteptraceMetricsStale, eval_time: 2m}

  - name: faults that must last
    interval: 1m
    input_series:
      - *renewed
      - *running
      - series: steptrace_finding{instance="a",run="/out",id="s",kind="slow_rank",rank="1",host="b",cause="unknown"}
        values: 1 1 1 stale
      - series: steptrace_finding{instance="a",run="/out",id="s",kind="slow_rank",rank="1",host="b",cause="gc"}
        values: _ _ _ 1x70
      - series: steptrace_finding_slowdown_ratio{instance="a",run="/out",id="s",kind="slow_rank"}
        values: 1.4x70
      - series: steptrace_finding{instance="a",run="/out",id="l",kind="leak",rank="0",host="a",where="t.py:3"}
        values: 1x70
      - series: steptrace_finding_slowdown_ratio{instance="a",run="/out",id="i",kind="imbalance"}
        values: 1.25x70
      - series: steptrace_ranks{instance="a",run="/out",state="silent"}
        values: 0 8x70
      - series: steptrace_lost_events_total{instance="a",run="/out",rank="0",host="a"}
        values: 0+100x70
    alert_rule_test:
      - {alertname: SteptraceSlowRank, eval_time: 4m}
      - alertname: SteptraceSlowRank
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, run: /out, rank: "1", host: b}
            exp_annotations:
              summary: Rank 1 on b makes steps take 1.40 times as long
              description: *report
      - {alertname: SteptraceLeak, eval_time: 4m}
      - alertname: SteptraceLeak
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, run: /out, rank: "0", host: a, where: "t.py:3"}
            exp_annotations: {summary: Rank 0 on a leaks memory at t.py:3, description: *report}
      - {alertname: SteptraceSlowSteps, eval_time: 14m}
      - alertname: SteptraceSlowSteps
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, run: /out, kind: imbalance}
            exp_annotations:
              summary: Steps take 1.25 times as long as they could (imbalance)
              description: *report
      - {alertname: SteptraceRanksSilent, eval_time: 2m}
      - alertname: SteptraceRanksSilent
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, run: /out}
            exp_annotations:
              summary: The record of 8 of the ranks has stopped without an end
              description: *report
      - alertname: SteptraceLosingEvents
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: info, run: /out, rank: "0", host: a}
            exp_annotations: {summary: Events of rank 0 on a are being lost, description: *report}
