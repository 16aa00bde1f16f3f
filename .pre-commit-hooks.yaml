- id: keyferry-lint
  name: keyferry lint
  description: Check keyferry's annotations in Kubernetes manifests. pre-commit builds keyferry the first time.
  language: golang
  entry: keyferry lint
  types_or: [yaml, json]
  # Links are checked only among the files of one run.
  require_serial: true
- id: keyferry-lint-installed
  name: keyferry lint
  description: The same with the keyferry that is on the PATH.
  language: system
  entry: keyferry lint
  types_or: [yaml, json]
  require_serial: true
