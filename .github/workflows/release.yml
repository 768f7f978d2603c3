# Releases the version in Cargo.toml. Start it by hand, on the default branch.
#
# The workflow makes the tag itself, last, because the tagged action.yml names the image by a digest
# that is not known before. The tag's commit is on no branch, so the branch's action still builds.
name: Release

on: workflow_dispatch

permissions: {}

concurrency: release

defaults:
  run:
    shell: bash

jobs:
  plan:
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    permissions:
      contents: read
    outputs:
      tag: ${{ steps.plan.outputs.tag }}
      image: ${{ steps.plan.outputs.image }}
      action: ${{ steps.plan.outputs.action }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0 # for the tags
          persist-credentials: false
      - name: Only the default branch is released
        env:
          BRANCH: ${{ github.event.repository.default_branch }}
        run: test "$GITHUB_REF" = "refs/heads/$BRANCH"
      - id: plan
        run: .github/release.sh plan "$GITHUB_REPOSITORY" | tee -a "$GITHUB_OUTPUT"

  checks:
    needs: plan
    permissions:
      contents: read
    uses: ./.github/workflows/ci.yml

  binaries:
    needs: plan
    permissions:
      contents: read
    uses: ./.github/workflows/binaries.yml
    with:
      image: ${{ needs.plan.outputs.image }}
      action: ${{ needs.plan.outputs.action }}

  images:
    needs: [plan, checks, binaries]
    strategy:
      matrix:
        include:
          - { arch: x86_64, runner: ubuntu-24.04 }
          - { arch: aarch64, runner: ubuntu-24.04-arm }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 20
    permissions:
      contents: read
      packages: write
    env:
      ARCH: ${{ matrix.arch }}
      IMAGE: ${{ needs.plan.outputs.image }}-${{ matrix.arch }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: binary-${{ matrix.arch }}-unknown-linux-musl
          path: dist
      - name: Build the image around the released binary
        run: |
          mkdir "dist/$ARCH"
          tar -xzf dist/*.tar.gz -C "dist/$ARCH" mcpgate
          docker build --tag "$IMAGE" \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" .
      - name: The image tells the flawed example from the fixed one
        run: |
          scan() {
            docker run --rm --privileged --volume "$PWD/examples/python/$1:/server:ro" "$IMAGE" \
              scan --sandbox native --observer ebpf --install /server
          }
          scan fixed
          status=0
          scan flawed || status=$?
          test "$status" = 1
      - name: Push
        env:
          TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          docker push "$IMAGE"

  publish:
    needs: [plan, images]
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
      packages: write
    env:
      TAG: ${{ needs.plan.outputs.tag }}
      IMAGE: ${{ needs.plan.outputs.image }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: binary-*
          merge-multiple: true
          path: dist
      - name: Join the images under one name
        env:
          TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          docker buildx imagetools create --tag "$IMAGE" "$IMAGE-x86_64" "$IMAGE-aarch64"
          docker logout ghcr.io
      - name: Read its digest with no login, as users will. A new package must first be made public
        run: |
          digest=$(docker buildx imagetools inspect "$IMAGE" --format '{{json .Manifest}}' | jq -er .digest)
          echo "PINNED=${IMAGE%:*}@$digest" >>"$GITHUB_ENV"
      - name: Tag and publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          .github/release.sh sum dist
          .github/release.sh tag "$PINNED"
          gh auth setup-git
          git push origin "refs/tags/$TAG"
          gh release create "$TAG" dist/* --verify-tag --generate-notes --notes "Image: \`$PINNED\`"

  # Both registries must name this workflow as a trusted publisher.
  registries:
    needs: publish
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: read
      id-token: write
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: binary-*
          merge-multiple: true
          path: dist
      - name: PyPI
        run: pipx run uv==0.13.15 publish --trusted-publishing always dist/*.whl
      - name: npm, with the launcher after the packages that it needs
        run: |
          .github/release.sh launcher launcher
          for package in ./dist/*.tgz ./launcher/*.tgz; do npx --yes npm@11 publish "$package"; done
