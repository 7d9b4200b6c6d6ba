crossref_part(commands GLOB *.cpp USES CLI11::CLI11 nlohmann_json::nlohmann_json UNITY 30 OPTIMIZE 0)

# The kernels of `crossref doctor`, which are built on the user's machine.
foreach(file aten.jsonl kernels.cu kernels.jsonl kernels.py)
  configure_file(doctor/${file} "${PROJECT_BINARY_DIR}/lib/crossref/doctor/${file}" COPYONLY)
  install(FILES doctor/${file} DESTINATION lib/crossref/doctor)
endforeach()
