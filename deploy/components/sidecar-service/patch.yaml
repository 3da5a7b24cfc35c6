- op: test
  path: /spec/replicatedJobs/0/template/spec/template/spec/initContainers/-1/env/0/name
  value: PATHPROF_LISTEN
- op: replace
  path: /spec/replicatedJobs/0/template/spec/template/spec/initContainers/-1/env/0/value
  value: 0.0.0.0:8642
