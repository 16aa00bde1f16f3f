#!/usr/bin/env bash
# Prints a directory that holds etcd, kube-apiserver and kubectl, and fills it the first time.
# With --controllers it also holds kube-controller-manager.
set -euo pipefail

if [ -n "${KUBEBUILDER_ASSETS:-}" ]; then
  cd "$KUBEBUILDER_ASSETS" && pwd
  exit
fi

cd "$(dirname "$0")"
version=$(awk '$1 == "k8s.io/kubernetes" { print $2 } $2 == "k8s.io/kubernetes" { print $3 }' go.mod)
assets="${XDG_CACHE_HOME:-$HOME/.cache}/keyferry/control-plane-$version"
mkdir -p "$assets"

# build NAME PACKAGE MINUTES. The binary appears under its name only when it is whole.
build() {
  [ ! -x "$assets/$1" ] || return 0
  echo "Building $1 from source. This happens once, and takes up to $3 minutes." >&2
  go build -ldflags "-X k8s.io/component-base/version.gitVersion=$version -X k8s.io/client-go/pkg/version.gitVersion=$version" \
    -o "$assets/$1.partial" "$2" >&2
  mv "$assets/$1.partial" "$assets/$1"
}

if [ ! -x "$assets/kube-apiserver" ] && command -v micromamba >/dev/null; then
  echo "Installing Kubernetes $version from conda-forge. This happens once." >&2
  rm -rf "$assets/conda"
  micromamba create --yes --quiet --prefix "$assets/conda" --override-channels --channel conda-forge \
    "kubernetes-server=${version#v}" "kubernetes-client=${version#v}" >&2
  ln -sf conda/bin/kubectl conda/bin/kube-apiserver "$assets"
fi
# This is a step of its own, since older caches have the package but not the link.
if [ -L "$assets/kube-apiserver" ] && [ ! -x "$assets/kube-controller-manager" ]; then
  ln -sf conda/bin/kube-controller-manager "$assets"
fi
# Packaged etcd is too old for streaming lists.
build etcd go.etcd.io/etcd/server/v3 2
build kube-apiserver k8s.io/kubernetes/cmd/kube-apiserver 8
build kubectl k8s.io/kubernetes/cmd/kubectl 3
if [ "${1:-}" = --controllers ]; then
  build kube-controller-manager k8s.io/kubernetes/cmd/kube-controller-manager 5
fi
echo "$assets"
