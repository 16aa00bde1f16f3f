#!/usr/bin/env bash
# Usage: tool.sh NAME
# Prints the path of a program at the version that the checks are made for, and installs it the first time.
set -euo pipefail

name=$1 program=$1 conda_package=$1
case $name in
  golangci-lint) version=2.12.2 go_package=github.com/golangci/golangci-lint/v2/cmd/golangci-lint ;;
  actionlint) version=1.7.12 go_package=github.com/rhysd/actionlint/cmd/actionlint ;;
  helm) version=4.2.0 go_package=helm.sh/helm/v4/cmd/helm conda_package=kubernetes-helm ;;
  helm3) version=3.19.0 go_package=helm.sh/helm/v3/cmd/helm conda_package=kubernetes-helm program=helm ;;
  *)
    echo "There is no tool named $name." >&2
    exit 1
    ;;
esac

directory="${XDG_CACHE_HOME:-$HOME/.cache}/keyferry/$name-$version"
if [ ! -x "$directory/bin/$program" ]; then
  echo "Installing $name $version. This happens once." >&2
  if command -v micromamba >/dev/null; then
    micromamba create --yes --quiet --prefix "$directory" --override-channels --channel conda-forge "$conda_package=$version" >&2
  else
    GOBIN="$directory/bin" go install "$go_package@v$version" >&2
  fi
fi
echo "$directory/bin/$program"
