# Tests of the program as users run it. They need only Python's standard library.
foreach(plugin planted gradients stand_ins aborts_on_load)
  crossref_test_plugin(${plugin} plugins/${plugin}.cpp)
endforeach()

find_program(CROSSREF_TEST_PYTHON python3 HINTS "${CROSSREF_DEPS}/conda/bin")
crossref_python_tests(cli "${CROSSREF_TEST_PYTHON}")
