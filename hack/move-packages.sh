#!/usr/bin/env bash
# Run in a copy of the last release, this gives its internal packages the paths that they have today.
# No importer can name those paths, but apidiff takes a type that has moved for another type.
set -euo pipefail

while read -r from to; do
  mkdir -p "$(dirname "$to")"
  mv "$from" "$to"
  find . -name '*.go' -exec perl -pi -e "s#keyferry/keyferry/$from\\b#keyferry/keyferry/$to#" {} +
done <<'END'
internal/object internal/model/object
internal/match internal/model/match
internal/dialect internal/model/dialect
internal/slim internal/watch/slim
internal/kinds internal/watch/kinds
internal/payload internal/watch/payload
sync/internal/loaded internal/watch/loaded
sync/internal/plan internal/engine/plan
sync/internal/pacing internal/engine/pacing
sync/internal/report internal/engine/report
sync/internal/writer internal/engine/writer
internal/lanes internal/engine/lanes
internal/throttle internal/engine/throttle
internal/lease internal/engine/lease
internal/reply internal/engine/reply
sync/internal/flow internal/data/flow
sync/internal/source internal/data/source
sync/internal/bundle internal/data/bundle
sync/internal/certs internal/data/certs
sync/internal/explain internal/commands/explain
sync/internal/prune internal/commands/prune
sync/internal/adoption internal/commands/adoption
sync/internal/simulation internal/commands/simulation
internal/manifest internal/commands/manifest
sync/internal/harness internal/testing/harness
END
