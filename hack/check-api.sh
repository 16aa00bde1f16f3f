#!/usr/bin/env bash
# Usage: check-api.sh COMMIT
# Fails if a program that imports this module as it was at the commit could stop compiling.
set -euo pipefail
cd "$(dirname "$0")/.."

commit=$1
apidiff=$(hack/tool.sh apidiff)
module=$(go list -m)

# A commit's API never changes, so it is read once for each version of Go.
released_api="$PWD/bin/api-$commit-$(go env GOVERSION)"
if [ ! -f "$released_api" ]; then
  mkdir -p bin
  hack/at-commit.sh "$commit" sh -c '"$0" && "$@"' "$PWD/hack/move-packages.sh" "$apidiff" -m -w "$released_api.partial" "$module"
  mv "$released_api.partial" "$released_api"
fi

# apidiff exits with 0 whatever it finds, so its output decides.
changes=$("$apidiff" -m -incompatible "$released_api" "$module" 2> >(sed '/^Ignoring internal package/d' >&2))
if [ -n "$changes" ]; then
  printf 'The exported Go API is not compatible with %s:\n%s\n' "$commit" "$changes" >&2
  exit 1
fi
echo "The exported Go API is compatible with $commit."
