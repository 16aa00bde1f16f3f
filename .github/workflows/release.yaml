# CONTRIBUTING.md lists the variables and secrets that this needs.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  ci:
    uses: ./.github/workflows/ci.yaml

  publish:
    needs: ci
    runs-on: ubuntu-latest
    timeout-minutes: 60
    permissions:
      contents: write # for the GitHub release
      packages: write # if the registry is GitHub's
      id-token: write # for keyless signing
    env:
      VERSION: ${{ github.ref_name }}
      REPOSITORY: ${{ vars.IMAGE_REPOSITORY }}
      IMAGE: ${{ vars.IMAGE_REPOSITORY }}:${{ github.ref_name }}
    steps:
      - run: ': "${REPOSITORY:?set the variable IMAGE_REPOSITORY of this repository}"'
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          # go.mod names the oldest Go that works, which lacks every security patch.
          go-version: 1.26.x
          check-latest: true
          # A cache could have been written by a pull request.
          cache: false
      - uses: azure/setup-helm@v4
        with:
          version: v4.2.0
      - uses: sigstore/cosign-installer@v3

      - name: Build
        run: make release HELM=helm

      - name: Log in to the registry
        env:
          USERNAME: ${{ secrets.REGISTRY_USERNAME || github.actor }}
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD || github.token }}
        run: |
          docker login "${REPOSITORY%%/*}" --username "$USERNAME" --password-stdin <<<"$PASSWORD"
          helm registry login "${REPOSITORY%%/*}" --username "$USERNAME" --password-stdin <<<"$PASSWORD"

      - name: Push and sign the image
        run: |
          make push
          image="$REPOSITORY@$(go -C hack/tools tool crane digest "$IMAGE")"
          cosign sign --yes --recursive "$image"
          cosign attest --yes --type cyclonedx --predicate "dist/keyferry-$VERSION.cdx.json" "$image"

      - name: Push and sign the chart
        run: |
          # Helm adds the chart's name, and Docker Hub takes no more than two segments. The chart's tag has no "v", unlike the image's.
          charts="${REPOSITORY%/*}"
          helm push "dist/keyferry-${VERSION#v}.tgz" "oci://$charts"
          cosign sign --yes "$charts/keyferry@$(go -C hack/tools tool crane digest "$charts/keyferry:${VERSION#v}")"

      - name: Sign the checksums, and publish the files
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          cosign sign-blob --yes --bundle dist/SHA256SUMS.bundle dist/SHA256SUMS
          gh release create "$VERSION" --verify-tag --generate-notes dist/*
