# The namespaces that the other examples use.
apiVersion: v1
kind: Namespace
metadata:
  name: platform
---
apiVersion: v1
kind: Namespace
metadata:
  name: team-a
  labels:
    tier: web
---
apiVersion: v1
kind: Namespace
metadata:
  name: team-b
  annotations:
    # This team takes copies from the platform alone.
    keyferry.io/accept-from: platform
