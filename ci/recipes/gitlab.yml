# For .gitlab-ci.yml. Delete the backends that you have no runners for.
#
# It takes a Python project that names torch and torch-crossref among its dependencies, registers its ops in
# kernels.py, and keeps its expected failures in known.json.
#
# crossref's wheel needs no build for a release of PyTorch. For a nightly or a vendor's build, a job's first command
# compiles an adapter, which needs g++ 12 and CMake 3.25 and takes a few minutes.
stages: [check, report]

variables:
  PIP_CACHE_DIR: $CI_PROJECT_DIR/.cache/pip
  # Shared runners differ in their instruction sets, and the shards of one run must not.
  ATEN_CPU_CAPABILITY: avx2
  ONEDNN_MAX_CPU_ISA: AVX2

default:
  image: python:3.12
  interruptible: true
  cache:
    key: pip-$BACKEND
    paths: [.cache/pip]
  before_script:
    - python -m pip install .

.shard:
  stage: check
  parallel: 2
  timeout: 1h
  # The merge gives the verdict, so only an error ends the job here.
  script:
    - |
      python -m torch_crossref run --import kernels.py --loaded --expect known.json --backend "$BACKEND" \
        --shard "$CI_NODE_INDEX/$CI_NODE_TOTAL" --json "shards/$CI_NODE_INDEX.json" || test $? -eq 1
  artifacts:
    when: always
    paths: [shards/*.json]

.report:
  stage: report
  when: always
  script:
    - python -m torch_crossref report merge shards/*.json --json report.json --html report.html --junit report.xml
  artifacts:
    when: always
    paths: [report.json, report.html, failures/]
    reports:
      junit: report.xml

cpu:
  extends: .shard
  variables: {BACKEND: cpu}

# Each image has the PyTorch and the compilers for its GPU.
cuda:
  extends: .shard
  tags: [cuda]
  image: $CUDA_PYTORCH_IMAGE
  variables: {BACKEND: cuda}

rocm:
  extends: .shard
  tags: [rocm]
  image: $ROCM_PYTORCH_IMAGE
  variables: {BACKEND: rocm}

cpu report:
  extends: .report
  needs: [cpu]

cuda report:
  extends: .report
  needs: [cuda]

rocm report:
  extends: .report
  needs: [rocm]
