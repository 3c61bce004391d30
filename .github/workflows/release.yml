# A tag such as v0.1.0 builds the binary for each platform, and publishes it on npm, crates.io and GitHub.
# A manual run only builds and packs. Each publishing job skips what is already published, so it can be rerun.
# It uses trusted publishing, and has no secrets. docs/releasing.md has the setup.
name: release

on:
  push:
    tags: ['v*']
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  RUSTUP_TOOLCHAIN: '1.100'

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          # A binary needs a glibc at least as new as the one it was linked with. This container has 2.35.
          - { platform: linux-x64, runner: ubuntu-24.04, container: 'buildpack-deps:jammy', binary: dsh-sim }
          - { platform: linux-arm64, runner: ubuntu-24.04-arm, container: 'buildpack-deps:jammy', binary: dsh-sim }
          - { platform: darwin-x64, runner: macos-15-intel, binary: dsh-sim }
          - { platform: darwin-arm64, runner: macos-15, binary: dsh-sim }
          - { platform: win32-x64, runner: windows-2025, binary: dsh-sim.exe }
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - if: matrix.container
        name: Install rustup
        run: |
          curl --proto '=https' --fail --silent --show-error https://sh.rustup.rs | sh -s -- -y --default-toolchain none
          echo "$HOME/.cargo/bin" >> "$GITHUB_PATH"
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --no-self-update
      - run: cargo build --profile dist --locked
      - name: Run the scenarios with the binary that will be published
        run: target/dist/${{ matrix.binary }} run
      - uses: actions/upload-artifact@v7
        with:
          name: binary-${{ matrix.platform }}
          path: target/dist/${{ matrix.binary }}
          if-no-files-found: error
          overwrite: true

  pack:
    needs: build
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-node@v7
        with:
          node-version: 26
          package-manager-cache: false
      - uses: actions/download-artifact@v8
        with:
          pattern: binary-*
          path: binaries
      - name: Make the npm packages and the archives
        run: |
          mkdir -p dist/archives
          binaries=()
          for binary in binaries/*/*; do
            directory=$(dirname "$binary")
            platform=${directory#binaries/binary-}
            binaries+=("$platform=$binary")
            chmod +x "$binary"
            tar czf "dist/archives/dsh-sim-$platform.tar.gz" LICENSE -C "$directory" "$(basename "$binary")"
          done
          node npm/pack.js --registry dist/npm "${binaries[@]}"
          node npm/pack.js dist/vendor "${binaries[@]}"
      - if: github.event_name == 'push'
        name: Check that the tag is the version in Cargo.toml
        run: test -f "dist/npm/dsh-sim-${GITHUB_REF_NAME#v}.tgz"
      - uses: actions/upload-artifact@v7
        with:
          name: dist
          path: dist
          overwrite: true

  publish-npm:
    if: github.event_name == 'push'
    needs: pack
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      id-token: write
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-node@v7
        with:
          node-version: 26
          registry-url: https://registry.npmjs.org
          package-manager-cache: false
      - uses: actions/download-artifact@v8
        with:
          name: dist
          path: dist
      - run: node npm/publish.js dist/npm

  publish-crate:
    if: github.event_name == 'push'
    needs: pack
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      id-token: write
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --no-self-update
      - id: registry
        name: Look for this version on crates.io
        run: if cargo info --registry crates-io "dsh-sim@${GITHUB_REF_NAME#v}"; then echo published=true >> "$GITHUB_OUTPUT"; fi
      - if: steps.registry.outputs.published != 'true'
        id: authentication
        uses: rust-lang/crates-io-auth-action@v1
      - if: steps.registry.outputs.published != 'true'
        env:
          CARGO_REGISTRY_TOKEN: ${{ steps.authentication.outputs.token }}
        run: |
          sed -i "/^license = /a repository = \"$GITHUB_SERVER_URL/$GITHUB_REPOSITORY\"" Cargo.toml
          cargo publish --locked --allow-dirty

  publish-github:
    if: github.event_name == 'push'
    needs: pack
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    env:
      GH_TOKEN: ${{ github.token }}
      GH_REPO: ${{ github.repository }}
    steps:
      - uses: actions/download-artifact@v8
        with:
          name: dist
          path: dist
      # The release stays a draft until every archive is uploaded.
      - run: |
          gh release view "$GITHUB_REF_NAME" || gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes
          if [ "$(gh release view "$GITHUB_REF_NAME" --json isDraft --jq .isDraft)" = true ]; then
            gh release upload "$GITHUB_REF_NAME" --clobber dist/archives/*
            gh release edit "$GITHUB_REF_NAME" --draft=false
          fi
