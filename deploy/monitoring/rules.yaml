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
      # pathprof decides what a stall is, since it knows the job's usual step and whether it is compiling.
      # The alert has no pathprof_target: a trace of a stalled job is empty, and the incident has its stacks.
      - alert: JobStalled
        expr: pathprof_seconds_since_step and ignoring (health) (pathprof_target_health{health="stalled"} == 1)
        annotations:
          summary: "{{ $labels.target }} has made no step for {{ $value | humanizeDuration }}"
          description: "GET /targets/{{ $labels.target }} names the host and the line."
