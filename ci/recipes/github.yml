# For .github/workflows/crossref.yml. Delete the backends that you have no runners for.
#
# It takes a Python project that names torch and torch-crossref among its dependencies, registers its ops in
# kernels.py, and keeps its expected failures in known.json.
#
# crossref's wheel needs no build for a release of PyTorch. For a nightly or a vendor's build, a job's first command
# compiles an adapter, which needs g++ 12 and CMake 3.25 and takes a few minutes.
name: crossref
on:
  pull_request:
  push:
    branches: [main]
permissions:
  contents: read
concurrency:
  group: crossref-${{ github.ref }}
  cancel-in-progress: true
env:
  # Hosted runners differ in their instruction sets, and the shards of one run must not.
  ATEN_CPU_CAPABILITY: avx2
  ONEDNN_MAX_CPU_ISA: AVX2

jobs:
  shard:
    strategy:
      fail-fast: false
      matrix:
        backend: [cpu, cuda, rocm]
        shard: [1, 2]
        include:
          - {backend: cpu, runner: ubuntu-latest}
          - {backend: cuda, runner: [self-hosted, linux, cuda]}
          - {backend: rocm, runner: [self-hosted, linux, rocm]}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    env:
      BACKEND: ${{ matrix.backend }}
      SHARD: ${{ matrix.shard }}
    steps:
      - uses: actions/checkout@v4
      - if: matrix.backend == 'cpu'
        uses: actions/setup-python@v5
        with: {python-version: "3.12", cache: pip}
      # A GPU runner's Python has the PyTorch for its GPU.
      - run: python -m pip install .
      - name: Check
        # The merge gives the verdict, so only an error ends the job here.
        run: |
          python -m torch_crossref run --import kernels.py --loaded --expect known.json --backend "$BACKEND" \
            --shard "$SHARD/2" --json "shards/$SHARD.json" || test $? -eq 1
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: shard-${{ matrix.backend }}-${{ matrix.shard }}
          path: shards/*.json

  report:
    needs: shard
    if: ${{ !cancelled() }}
    strategy:
      fail-fast: false
      matrix:
        backend: [cpu, cuda, rocm]
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: {python-version: "3.12", cache: pip}
      - run: python -m pip install .
      - uses: actions/download-artifact@v4
        with:
          pattern: shard-${{ matrix.backend }}-*
          merge-multiple: true
          path: shards
      - name: Merge
        run: |
          python -m torch_crossref report merge shards/*.json --json report.json --html report.html --markdown report.md
      - if: ${{ !cancelled() && hashFiles('report.md') != '' }}
        run: cat report.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: report-${{ matrix.backend }}
          path: |
            report.*
            failures/
