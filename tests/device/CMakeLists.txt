# `crossref simulate`, and small CUDA programs on the virtual GPU. Those are skipped without nvcc.
crossref_python_tests(device "${CROSSREF_TEST_PYTHON}" SKIP_REGULAR_EXPRESSION "OK \\(skipped")
