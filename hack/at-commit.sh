#!/usr/bin/env bash
# Usage: at-commit.sh COMMIT COMMAND...
# Runs the command in a temporary copy of the repository as it was at the commit.
set -euo pipefail
cd "$(dirname "$0")/.."

commit=$1
shift
if ! git cat-file -e "$commit^{commit}" 2>/dev/null; then
  echo "Commit $commit is not in this checkout. Use a clone with the whole history (git fetch --unshallow)." >&2
  exit 1
fi

tree=$(mktemp -d)
trap 'rm -rf "$tree"' EXIT
git archive "$commit" | tar -x -C "$tree"
(cd "$tree" && "$@")
