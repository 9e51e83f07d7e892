# Builds the packages and keeps them as the run's artifacts. It publishes nothing.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  packages:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { machine: x86_64, runner: ubuntu-24.04 }
          - { machine: aarch64, runner: ubuntu-24.04-arm }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@11bd71901bbe5b1630ceea73d27597364c9af683 # v4.2.2
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@add3a49764cedee8ee24e82dfde87f5bc2914462 # v2.0.7
        with:
          init-shell: none
      - run: ./dev package
      - name: Let bubblewrap make user namespaces
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Check the sums, and run the demo from the .deb
        run: |
          (cd build/packages && sha256sum --check SHA256SUMS)
          sudo apt-get install -y ./build/packages/lockstep_*.deb
          python3 -B scripts/demo.py /usr/bin/lockstep
      - name: Check that the tag is the program's version
        if: github.ref_type == 'tag'
        run: test "$(lockstep --version)" = "lockstep ${GITHUB_REF_NAME#v}"
      - uses: actions/upload-artifact@ea165f8d65b6e75b540449e92b4886f43607fa02 # v4.6.2
        with:
          name: lockstep-linux-${{ matrix.machine }}
          path: build/packages/
          if-no-files-found: error
          compression-level: 0
