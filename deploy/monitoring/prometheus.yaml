# To merge into your Prometheus's configuration.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - rules.yaml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  - job_name: pathprof
    authorization:
      credentials_file: /etc/pathprof/trigger-token
    static_configs:
      - targets: ["pathprof.pathprof.svc:8642"]
