# Each of these names a Secret to pull from, as namespace/name. That Secret's
# keyferry.io/allow-pull must allow the target in the release's namespace.

# Fills <release name>-credentials.
source: ""
# Fills <release name>-tls-source, and through it the TLS Secret <release name>-tls.
tlsSource: ""
