#!/usr/bin/env bash
# Usage: with-node.sh LAYOUT COMMAND...
# Starts a node with keyferry's image from that OCI layout, runs the command in its network, and removes the node.
set -euo pipefail

layout=$1
shift
state=$(mktemp -d)
node() { "$(dirname "$0")/node.sh" "$state" "$@"; }
trap 'node down; rm -rf "$state"' EXIT

node check
exports=$(node tools)
eval "$exports"
node up || { tail -n 20 "$state"/logs/*.log >&2 && false; }
node import test.invalid/keyferry "$layout"
NODE_KUBECONFIG=$state/admin.kubeconfig NODE_IMAGE=test.invalid/keyferry:test NODE_BUSYBOX=test.invalid/busybox:1 node run "$@"
