# The source consents, and the team asks. The target keeps its own keys.
apiVersion: v1
kind: Secret
metadata:
  name: database
  namespace: platform
  annotations:
    keyferry.io/allow-pull: team-a/app-database
    keyferry.io/keys: username, password
stringData:
  username: app
  password: example-password
  admin-password: never-leaves
---
apiVersion: v1
kind: Secret
metadata:
  name: app-database
  namespace: team-a
  annotations:
    keyferry.io/pull-from: platform/database
    keyferry.io/pull-keys: username=DB_USER, password=DB_PASSWORD
stringData:
  DB_NAME: orders
