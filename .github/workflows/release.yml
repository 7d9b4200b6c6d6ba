# Builds the wheel in a manylinux container, tries it on CPU and CUDA builds of three releases of PyTorch, and attaches
# it to a draft release when a version tag is pushed.
name: release
on:
  push:
    tags: ["v*"]
  workflow_dispatch:
permissions:
  contents: read

jobs:
  wheel:
    runs-on: ubuntu-latest
    # PyTorch's own wheels have this tag.
    container: quay.io/pypa/manylinux_2_28_x86_64
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      # Set-up takes the C++ libraries from conda-forge, because the container's own are too old.
      - uses: mamba-org/setup-micromamba@v2
        with: {init-shell: none}
      - run: ci/wheel
        env:
          PYTHON: /opt/python/cp312-cp312/bin/python
          AUDITWHEEL_PLAT: manylinux_2_28_x86_64
          PIP_NO_CACHE_DIR: "1"
      - uses: actions/upload-artifact@v4
        with: {name: wheel, path: dist/*.whl, if-no-files-found: error}

  try:
    needs: wheel
    strategy:
      fail-fast: false
      matrix:
        build: [cpu, cuda]
        # The empty one is the newest.
        torch: ["==2.10.0", "==2.14.1", ""]
    runs-on: ubuntu-latest
    timeout-minutes: 45
    env:
      TORCH: ${{ matrix.torch }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with: {name: wheel, path: dist}
      - uses: astral-sh/setup-uv@v6
      - uses: mamba-org/setup-micromamba@v2
        with: {init-shell: none}
      - if: matrix.build == 'cpu'
        run: micromamba create --yes --prefix "$RUNNER_TEMP/torch" --channel conda-forge python=3.12 pip "pytorch${TORCH}[build=cpu*]"
      - if: matrix.build == 'cuda'
        run: |
          uv venv --seed --python 3.12 "$RUNNER_TEMP/torch"
          uv pip install --python "$RUNNER_TEMP/torch" "torch$TORCH" numpy
      - name: Install by pip and by uv, and use it
        run: |
          wheel=$(echo dist/*.whl)
          ci/install "$RUNNER_TEMP/torch/bin/python" "pip:$wheel" "uv:$wheel"

  release:
    needs: try
    if: github.ref_type == 'tag'
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with: {name: wheel, path: dist}
      - run: gh release create "$GITHUB_REF_NAME" dist/*.whl --draft --verify-tag --repo "$GITHUB_REPOSITORY"
        env:
          GH_TOKEN: ${{ github.token }}
