apiVersion: v2
name: stack
version: 1.0.0
dependencies:
  - name: keyferry
    version: 0.0.0
    condition: keyferry.enabled
