#!/usr/bin/env bash
# Usage: check-api.sh COMMIT
# Fails if a program that imports this module as it was at the commit could stop compiling.
set -euo pipefail
cd "$(dirname "$0")/.."

commit=$1
apidiff_version=v0.0.0-20261211212107-2c960c75c82f
apidiff_dir="${XDG_CACHE_HOME:-$HOME/.cache}/keyferry/apidiff-$apidiff_version"
if [ ! -x "$apidiff_dir/apidiff" ]; then
  echo "Installing apidiff $apidiff_version."
  GOBIN="$apidiff_dir" go install "golang.org/x/exp/cmd/apidiff@$apidiff_version"
fi

module=$(go list -m)
released_api=$(mktemp)
trap 'rm -f "$released_api"' EXIT
hack/at-commit.sh "$commit" "$apidiff_dir/apidiff" -m -w "$released_api" "$module"

# apidiff exits with 0 whatever it finds, so its output decides.
changes=$("$apidiff_dir/apidiff" -m -incompatible "$released_api" "$module" 2> >(sed '/^Ignoring internal package/d' >&2))
if [ -n "$changes" ]; then
  printf 'The exported Go API is not compatible with %s:\n%s\n' "$commit" "$changes" >&2
  exit 1
fi
echo "The exported Go API is compatible with $commit."
