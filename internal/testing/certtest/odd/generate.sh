#!/usr/bin/env bash
# Writes the certificates that Go cannot make. Their keys are thrown away.
set -euo pipefail
cd "$(dirname "$0")"
keys=$(mktemp -d)
trap 'rm -rf "$keys"' EXIT

# root NAME [OPTION...] writes a self-signed certificate.
root() {
  openssl req -x509 -nodes -days 36500 -subj "/CN=$1" -keyout "$keys/$1" -out "$1.pem" "${@:2}" 2>/dev/null
}
# issued NAME SUBJECT [OPTION...] writes a certificate that is signed by the root "issuer".
issued() {
  openssl req -new -nodes -newkey rsa:2048 -subj "/CN=$2" -keyout "$keys/$1" 2>/dev/null |
    openssl x509 -req -days 36500 -CA issuer.pem -CAkey "$keys/issuer" -set_serial 2 -out "$1.pem" \
      -extfile <(printf 'subjectKeyIdentifier=hash\nauthorityKeyIdentifier=keyid:always\n') "${@:3}" 2>/dev/null
}

root issuer -newkey rsa:2048
root negative-serial -newkey rsa:2048 -set_serial -5
root brainpool -newkey ec -pkeyopt ec_paramgen_curve:brainpoolP256r1
root p224 -newkey ec -pkeyopt ec_paramgen_curve:P-224
root explicit-curve -newkey ec -pkeyopt ec_paramgen_curve:P-256 -pkeyopt ec_param_enc:explicit
root rsa768 -newkey rsa:768
root rsa-pss768 -newkey rsa-pss -pkeyopt rsa_keygen_bits:768
root sha1-root -newkey rsa:2048 -sha1
issued sha1-named-as-issuer issuer -sha1
issued pss-sha1 pss -sha1 -sigopt rsa_padding_mode:pss
issued pss-long-salt pss -sha256 -sigopt rsa_padding_mode:pss -sigopt rsa_pss_saltlen:max

mark() {
  openssl x509 -in issuer.pem -trustout -out "$1.pem" "${@:2}"
}
mark trusted
mark trusted-for-servers -addtrust serverAuth -addreject emailProtection -setalias name
mark trusted-for-mail -addtrust emailProtection
mark rejected -addreject serverAuth
