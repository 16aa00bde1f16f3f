#!/usr/bin/env bash
# Prints a directory that holds rollouts-controller and its CRDs, and fills it the first time.
set -euo pipefail
cd "$(dirname "$0")"

module=github.com/argoproj/argo-rollouts
directory="${XDG_CACHE_HOME:-$HOME/.cache}/keyferry/argo-rollouts-$(go list -m -f '{{.Version}}' $module)"
if [ ! -x "$directory/rollouts-controller" ]; then
  echo "Building Argo Rollouts from source. This happens once, and takes up to 10 minutes." >&2
  mkdir -p "$directory/crds"
  go build -o "$directory/partial" $module/cmd/rollouts-controller >&2
  install -m 644 "$(go list -m -f '{{.Dir}}' $module)"/manifests/crds/*-crd.yaml "$directory/crds"
  mv "$directory/partial" "$directory/rollouts-controller"
fi
echo "$directory"
