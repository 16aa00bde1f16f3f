apiVersion: v2
name: keyferry
description: Keeps Secrets, ConfigMaps and certificates where a Kubernetes cluster needs them.
type: application
# `make release` sets both versions.
version: 0.0.0
appVersion: dev
home: https://github.com/keyferry/keyferry
keywords: [secrets, configmaps, replication, certificates]
annotations:
  artifacthub.io/license: Apache-2.0
