# Unit tests for rules.yml: `promtool test rules rules.test.yml`.
rule_files: [rules.yml]
evaluation_interval: 1m

tests:
  - name: a late compile fires at once and clears, and a restart is no compile
    interval: 1m
    input_series:
      - series: snugfit_compiles_after_warmup_total{instance="a", phase="decode"}
        values: 0+0x4 1+0x30
      - series: snugfit_compiles_after_warmup_total{instance="restarted", phase="decode"}
        values: 7+0x4 0+0x30
    alert_rule_test:
      - { eval_time: 4m, alertname: SnugfitCompileAfterWarmup }
      - eval_time: 5m
        alertname: SnugfitCompileAfterWarmup
        exp_alerts:
          - exp_labels: { instance: a, phase: decode, severity: warning }
            exp_annotations:
              summary: a compiled a decode shape after warm-up
              description: Find the shape with `snugfit check --traffic LOG`, and add a bucket for it.
      - { eval_time: 16m, alertname: SnugfitCompileAfterWarmup }

  - name: a storm is many misses that last and are a share of the steps
    interval: 1m
    input_series:
      - { series: 'snugfit_misses_total{instance="storm", phase="decode"}', values: 0+8x20 }
      - { series: 'snugfit_steps_total{instance="storm", phase="decode"}', values: 0+10x20 }
      - { series: 'snugfit_misses_total{instance="watched", phase="decode"}', values: 0+8x20 }
      - { series: 'snugfit_steps_total{instance="watched", phase="decode"}', values: 0+0x20 }
      - { series: 'snugfit_misses_total{instance="busy", phase="decode"}', values: 0+8x20 }
      - { series: 'snugfit_steps_total{instance="busy", phase="decode"}', values: 0+3000x20 }
      - { series: 'snugfit_misses_total{instance="quiet", phase="decode"}', values: 0+1x20 }
      - { series: 'snugfit_steps_total{instance="quiet", phase="decode"}', values: 0+2x20 }
    promql_expr_test:
      - expr: round(60 * model_phase:snugfit_misses:rate5m)
        eval_time: 10m
        exp_samples: [{ labels: '{phase="decode"}', value: 25 }]
      - expr: round(60 * model_phase:snugfit_steps:rate5m)
        eval_time: 10m
        exp_samples: [{ labels: '{phase="decode"}', value: 3012 }]
    alert_rule_test:
      - { eval_time: 4m, alertname: SnugfitMissStorm }
      - eval_time: 10m
        alertname: SnugfitMissStorm
        exp_alerts:
          - exp_labels: { instance: storm, phase: decode, severity: critical }
            exp_annotations:
              summary: decode steps on storm keep fitting no bucket
              description: The plan does not cover this traffic. `snugfit check --traffic LOG` says why.
          - exp_labels: { instance: watched, phase: decode, severity: critical }
            exp_annotations:
              summary: decode steps on watched keep fitting no bucket
              description: The plan does not cover this traffic. `snugfit check --traffic LOG` says why.

  - name: overhead weighs replicas by their traffic, and is absent without any
    interval: 1m
    input_series:
      - { series: 'snugfit_real_tokens_total{instance="a", model="m"}', values: 0+900x20 }
      - { series: 'snugfit_padded_tokens_total{instance="a", model="m"}', values: 0+1000x20 }
      - { series: 'snugfit_real_tokens_total{instance="b", model="m"}', values: 0+100x20 }
      - { series: 'snugfit_padded_tokens_total{instance="b", model="m"}', values: 0+250x20 }
      - { series: 'snugfit_real_blocks_total{instance="a", model="m"}', values: 0+0x20 }
      - { series: 'snugfit_padded_blocks_total{instance="a", model="m"}', values: 0+8x20 }
    promql_expr_test:
      - expr: round(100 * model_phase_axis:snugfit_overhead:ratio_rate1h)
        eval_time: 20m
        exp_samples: [{ labels: '{model="m", axis="tokens"}', value: 25 }]

  - name: overhead that rises fires, and overhead that was always high does not
    interval: 1m
    input_series:
      - { series: 'snugfit_real_blocks_total{model="m", phase="decode"}', values: 0+100x800 }
      - series: snugfit_padded_blocks_total{model="m", phase="decode"}
        values: 0+110x599 66000+150x200
      - { series: 'snugfit_real_tokens_total{model="m", phase="decode"}', values: 0+100x800 }
      - { series: 'snugfit_padded_tokens_total{model="m", phase="decode"}', values: 0+180x800 }
    alert_rule_test:
      - { eval_time: 650m, alertname: SnugfitOverheadDrift }
      - eval_time: 750m
        alertname: SnugfitOverheadDrift
        exp_alerts:
          - exp_labels: { model: m, phase: decode, axis: blocks, severity: info }
            exp_annotations:
              summary: Padding of m's decode blocks has risen to 50%
              description: The traffic has moved away from the plan. Run `snugfit plan` on recent traffic.

  - name: a warm-up that stands still fires, and a slow or finished one does not
    interval: 1m
    input_series:
      - { series: 'snugfit_warmup_buckets_done{instance="stuck"}', values: 0 1 2 3+0x40 }
      - { series: 'snugfit_warmup_buckets{instance="stuck"}', values: 126+0x40 }
      - { series: 'snugfit_warmup_buckets_done{instance="slow"}', values: 0+0x9 1+0x9 2+0x9 3+0x9 }
      - { series: 'snugfit_warmup_buckets{instance="slow"}', values: 126+0x40 }
      - { series: 'snugfit_warmup_buckets_done{instance="done"}', values: 126+0x40 }
      - { series: 'snugfit_warmup_buckets{instance="done"}', values: 126+0x40 }
    alert_rule_test:
      - { eval_time: 15m, alertname: SnugfitWarmupStuck }
      - eval_time: 29m
        alertname: SnugfitWarmupStuck
        exp_alerts:
          - exp_labels: { instance: stuck, severity: warning }
            exp_annotations:
              summary: Warm-up on stuck has stopped at 3 buckets
              description: One compile is taking very long, or the server has hung. Read its log.

  - name: memory fires when it stays nearly full
    interval: 1m
    input_series:
      - { series: 'snugfit_device_memory_bytes{instance="a", device="0", type="used"}', values: 98+0x10 }
      - { series: 'snugfit_device_memory_bytes{instance="a", device="0", type="total"}', values: 100+0x10 }
      - { series: 'snugfit_device_memory_bytes{instance="a", device="1", type="used"}', values: 90+0x7 99+0x3 }
      - { series: 'snugfit_device_memory_bytes{instance="a", device="1", type="total"}', values: 100+0x10 }
      - { series: 'snugfit_host_memory_bytes{instance="a", type="available"}', values: 40+0x10 }
      - { series: 'snugfit_host_memory_bytes{instance="a", type="total"}', values: 100+0x10 }
      - { series: 'snugfit_host_memory_bytes{instance="b", type="available"}', values: 3+0x10 }
      - { series: 'snugfit_host_memory_bytes{instance="b", type="total"}', values: 100+0x10 }
    alert_rule_test:
      - eval_time: 10m
        alertname: SnugfitDeviceMemoryHigh
        exp_alerts:
          - exp_labels: { instance: a, device: "0", severity: warning }
            exp_annotations:
              summary: Device 0 of a is 98% full
              description: The next new shape may not fit. Plan fewer buckets, or shrink the cache.
      - eval_time: 10m
        alertname: SnugfitHostMemoryLow
        exp_alerts:
          - exp_labels: { instance: b, severity: warning }
            exp_annotations:
              summary: b has 3% of its memory left
              description: Compiled shapes take host memory too. Plan fewer buckets, or raise the limit.
