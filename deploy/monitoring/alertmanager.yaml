# To merge into your Alertmanager's configuration. Any alert with the label pathprof_target gets
# one trace, however often it is repeated.
route:
  receiver: people
  routes:
    - receiver: pathprof
      matchers: ['pathprof_target != ""']
      group_by: [pathprof_target]
      # At once, while the job is still slow.
      group_wait: 0s
      group_interval: 1m
      # A repeat is another chance for an alert that found its target busy.
      repeat_interval: 1m
      continue: true
    # A matching route hides the top receiver, so name it again.
    - receiver: people

receivers:
  - name: people # Yours.
  - name: pathprof
    webhook_configs:
      # The query takes the fields of a trace request, and cooldown_ms.
      - url: http://pathprof.pathprof.svc:8642/hooks/alertmanager?steps=5
        send_resolved: false
        http_config:
          authorization:
            credentials_file: /etc/pathprof/trigger-token
