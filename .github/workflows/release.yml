name: Release

on:
  push:
    tags: ["v[0-9]*"]

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/ci.yml

  publish:
    needs: test
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
          cache: false
      - name: Name the release
        run: |
          echo "VERSION=${GITHUB_REF_NAME#v}" >>"$GITHUB_ENV"
          echo "REGISTRY=ghcr.io/${GITHUB_REPOSITORY_OWNER,,}" >>"$GITHUB_ENV"
      - name: Log in to the registry
        run: echo "$GH_TOKEN" | docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin
      - name: Build everything, and push the image
        run: make dist chart image VERSION="$VERSION" PUSH="$REGISTRY/purelb"
      - name: Push the chart
        run: |
          helm=$(go run ./test/lab/tools/tool helm)
          "$helm" push "dist/purelb-$VERSION.tgz" "oci://$REGISTRY/charts"
      - name: Publish the packages
        run: |
          (cd dist && sha256sum purelb* >SHA256SUMS)
          prerelease=$([[ $VERSION == *-* ]] && echo true || echo false)
          gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --prerelease="$prerelease" --notes "See CHANGELOG.md for the changes and the upgrade steps."
