#!/usr/bin/env bash
# Builds the programs of make test-neighbours, each from its own module, and prints the directory that holds them and cert-manager's CRDs.
set -euo pipefail
cd "$(dirname "$0")"

directory="${XDG_CACHE_HOME:-$HOME/.cache}/keyferry/neighbours"
[ -d "$directory" ] || echo "Building Flux's applier, Argo CD's engine, cert-manager and OpenShift's validation. The first time takes about 10 minutes." >&2
mkdir -p "$directory/crds"
for program in "$@"; do
  go -C "$program" build -buildvcs=false -o "$directory/$program" . >&2
done
install -m 644 "$(go -C cert-manager list -m -f '{{.Dir}}' github.com/cert-manager/cert-manager)"/deploy/crds/*.yaml "$directory/crds"
echo "$directory"
