groups:
  - name: pathprof
    rules:
      # Against the median, which warm-up and checkpoints don't move. A slowdown that lasts for
      # half the window becomes the median, and the alert resolves.
      - alert: SlowSteps
        expr: pathprof_step_seconds > 1.5 * quantile_over_time(0.5, pathprof_step_seconds[1h])
        for: 1m
        labels:
          # Routes the alert to pathprof, and tells it which job to trace.
          pathprof_target: "{{ $labels.target }}"
        annotations:
          summary: "A step of {{ $labels.target }} now takes {{ $value | humanizeDuration }}"
