# Recording and alert rules for snugfit's metrics. docs/metrics.md explains each one.
groups:
  - name: snugfit.recording
    rules:
      - record: model_phase:snugfit_steps:rate5m
        expr: sum by (job, model, phase) (rate(snugfit_steps_total[5m]))
      - record: model_phase:snugfit_misses:rate5m
        expr: sum by (job, model, phase) (rate(snugfit_misses_total[5m]))

      # Replicas are added up before dividing, so that a busy one weighs more than an idle one.
      - record: model_phase_axis:snugfit_real:rate5m
        expr: sum by (job, model, phase) (rate(snugfit_real_tokens_total[5m]))
        labels: { axis: tokens }
      - record: model_phase_axis:snugfit_real:rate5m
        expr: sum by (job, model, phase) (rate(snugfit_real_blocks_total[5m]))
        labels: { axis: blocks }
      - record: model_phase_axis:snugfit_padded:rate5m
        expr: sum by (job, model, phase) (rate(snugfit_padded_tokens_total[5m]))
        labels: { axis: tokens }
      - record: model_phase_axis:snugfit_padded:rate5m
        expr: sum by (job, model, phase) (rate(snugfit_padded_blocks_total[5m]))
        labels: { axis: blocks }
      - record: model_phase_axis:snugfit_overhead:ratio_rate1h
        expr: |
          sum_over_time(model_phase_axis:snugfit_padded:rate5m[1h])
            / (sum_over_time(model_phase_axis:snugfit_real:rate5m[1h]) > 0) - 1
      - record: model_phase_axis:snugfit_overhead:ratio_rate7d
        expr: |
          sum_over_time(model_phase_axis:snugfit_padded:rate5m[7d])
            / (sum_over_time(model_phase_axis:snugfit_real:rate5m[7d]) > 0) - 1

      - record: instance_device:snugfit_device_memory_used:ratio
        expr: |
          snugfit_device_memory_bytes{type="used"}
            / ignoring (type) (snugfit_device_memory_bytes{type="total"} > 0)
      - record: instance:snugfit_host_memory_available:ratio
        expr: |
          snugfit_host_memory_bytes{type="available"}
            / ignoring (type) (snugfit_host_memory_bytes{type="total"} > 0)

  - name: snugfit.alerts
    rules:
      - alert: SnugfitCompileAfterWarmup
        expr: increase(snugfit_compiles_after_warmup_total[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} compiled a {{ $labels.phase }} shape after warm-up"
          description: Find the shape with `snugfit check --traffic LOG`, and add a bucket for it.

      # No division: a watched log may show misses and no steps.
      - alert: SnugfitMissStorm
        expr: |
          increase(snugfit_misses_total[5m]) >= 10
            and rate(snugfit_misses_total[5m]) > 0.01 * rate(snugfit_steps_total[5m])
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.phase }} steps on {{ $labels.instance }} keep fitting no bucket"
          description: The plan does not cover this traffic. `snugfit check --traffic LOG` says why.

      - alert: SnugfitOverheadDrift
        expr: |
          model_phase_axis:snugfit_overhead:ratio_rate1h
            > 1.25 * model_phase_axis:snugfit_overhead:ratio_rate7d + 0.05
        for: 1h
        labels: { severity: info }
        annotations:
          summary: "Padding of {{ $labels.model }}'s {{ $labels.phase }} {{ $labels.axis }} has risen to {{ $value | humanizePercentage }}"
          description: The traffic has moved away from the plan. Run `snugfit plan` on recent traffic.

      - alert: SnugfitWarmupStuck
        expr: |
          snugfit_warmup_buckets_done < snugfit_warmup_buckets
            and changes(snugfit_warmup_buckets_done[5m]) == 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Warm-up on {{ $labels.instance }} has stopped at {{ $value }} buckets"
          description: One compile is taking very long, or the server has hung. Read its log.

      - alert: SnugfitDeviceMemoryHigh
        expr: instance_device:snugfit_device_memory_used:ratio > 0.97
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Device {{ $labels.device }} of {{ $labels.instance }} is {{ $value | humanizePercentage }} full"
          description: The next new shape may not fit. Plan fewer buckets, or shrink the cache.

      - alert: SnugfitHostMemoryLow
        expr: instance:snugfit_host_memory_available:ratio < 0.05
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has {{ $value | humanizePercentage }} of its memory left"
          description: Compiled shapes take host memory too. Plan fewer buckets, or raise the limit.
