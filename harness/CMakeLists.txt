configure_file(backends/build_facts.h.in backends/build_facts.h @ONLY)

# Users' sources are built for the simulator with the flags that crossref's own are.
foreach(pair "flags;CROSSREF_SIM_FLAGS" "device_flags;CROSSREF_SIM_DEVICE_FLAGS" "link_flags;CROSSREF_SIM_LINK_FLAGS")
  list(GET pair 0 name)
  list(GET pair 1 variable)
  list(TRANSFORM ${variable} REPLACE ".+" "R\"(\\0)\"" OUTPUT_VARIABLE quoted)
  list(JOIN quoted ", " ${name})
endforeach()

# A cached build is out of date when these files change.
function(crossref_sim_digest result)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS ${ARGN})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
  set(digest "")
  foreach(file IN LISTS files)
    file(SHA256 "${file}" own)
    string(SHA256 digest "${digest}${own}")
  endforeach()
  set(${result} "${digest}" PARENT_SCOPE)
endfunction()
set(sim "${PROJECT_SOURCE_DIR}/sim")
crossref_sim_digest(headers_digest "${sim}/source/include/*" "${sim}/source/headers.cmake")
crossref_sim_digest(translator_digest "${sim}/source/tokens.*" "${sim}/source/translate.*"
                    "${sim}/source/host_pass.*" "${sim}/source/shifts.*")
configure_file(backends/toolchain.h.in backends/toolchain.h @ONLY)

crossref_part(harness-cases GLOB cases/*.cpp backends/*.cpp UNITY 30)
crossref_part(harness-checks GLOB checks/*.cpp checks/gradient/*.cpp UNITY 60)
crossref_part(harness-run GLOB run/*.cpp UNITY 30)
crossref_part(harness-tools GLOB tools/*.cpp USES nlohmann_json::nlohmann_json UNITY 30 OPTIMIZE 1)
target_link_libraries(crossref-core PRIVATE crossref-sim crossref-sim-translator)
crossref_vectorize(checks/fast_path.cpp)
