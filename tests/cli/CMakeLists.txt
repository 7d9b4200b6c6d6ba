# Tests of the program as users run it. They need only Python's standard library.
foreach(plugin planted gradients unruly stand_ins aborts_on_load)
  crossref_test_plugin(${plugin} plugins/${plugin}.cpp)
endforeach()

find_program(CROSSREF_TEST_PYTHON python3 HINTS "${CROSSREF_DEPS}/conda/bin")
crossref_python_tests(cli "${CROSSREF_TEST_PYTHON}")

# These need more, and say so when they skip. Debian's selenium is for Debian's own Python.
find_program(CROSSREF_SYSTEM_PYTHON python3 PATHS /usr/bin NO_DEFAULT_PATH)
crossref_python_tests(browser "${CROSSREF_SYSTEM_PYTHON}" SKIP_REGULAR_EXPRESSION "OK \\(skipped")
crossref_python_tests(slurm "${CROSSREF_TEST_PYTHON}" SKIP_REGULAR_EXPRESSION "OK \\(skipped")
