#!/usr/bin/env bash
# Usage: package-chart.sh DIRECTORY VERSION [IMAGE]
# Packages the chart. With an image, that is the chart's default.
set -euo pipefail
cd "$(dirname "$0")/.."

directory=$1 version=$2 image=${3:-}

chart=$(mktemp -d)
trap 'rm -rf "$chart"' EXIT
cp -R manifests/chart/. LICENSE "$chart"

tag=$version
if [ -n "$image" ]; then
  if [[ ! $image =~ ^([A-Za-z0-9._:/-]+):([A-Za-z0-9._-]+)$ ]]; then
    echo "IMAGE is $image; write REPOSITORY:TAG." >&2
    exit 1
  fi
  tag=${BASH_REMATCH[2]}
  sed -e '/There is no public image/d' -e "s|keyferry.invalid/keyferry|${BASH_REMATCH[1]}|" manifests/chart/values.yaml >"$chart/values.yaml"
fi

# Helm takes only semantic versions, and a commit without a tag has none.
chart_version=0.0.0-g$version
if [[ $version =~ ^v?([0-9]+\.[0-9]+\.[0-9]+.*)$ ]]; then
  chart_version=${BASH_REMATCH[1]}
fi
"${HELM:-helm}" package "$chart" --version "$chart_version" --app-version "$tag" --destination "$directory"
