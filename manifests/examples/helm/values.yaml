# The Secret to pull from, as namespace/name. Its keyferry.io/allow-pull must
# allow the Secret <release name>-credentials in the release's namespace.
source: platform/database
