# Finds LibTorch and defines the target crossref::torch.
#
# LibTorch's own TorchConfig.cmake is not used: for a CUDA build it demands a matching CUDA toolkit, which
# crossref does not need, since it reaches every kernel through the dispatcher.

# Sets `result` to the name of a release, such as 2.14.1, or to the whole version of another build, such as
# 2.17.0.dev20270101. It must agree with torch_release() in harness/backends/torch_release.cpp.
function(crossref_torch_release lib result)
  set(${result} 0 PARENT_SCOPE)
  foreach(file version.py build-version include/torch/headeronly/version.h)
    if(EXISTS "${lib}/../${file}")
      file(READ "${lib}/../${file}" text)
      string(REGEX MATCH "[0-9]+[.][0-9]+[.][0-9]+[-+._a-zA-Z0-9]*" version "${text}")
      string(REGEX REPLACE "[+](cpu|xpu|cu[0-9]+|rocm[0-9.]+)$" "" version "${version}")
      set(${result} "${version}" PARENT_SCOPE)
      return()
    endif()
  endforeach()
endfunction()

# Sets CROSSREF_TORCH_LIB and CROSSREF_TORCH_INCLUDE if `root` holds a LibTorch that is new enough, and none was found before.
function(crossref_try_torch_root root)
  # CMAKE_PREFIX_PATH often holds torch.utils.cmake_prefix_path, which is two levels down.
  foreach(folder "${root}" "${root}/../.." "${root}/../../..")
    if(NOT CROSSREF_TORCH_LIB AND EXISTS "${folder}/lib/libtorch_cpu.so" AND EXISTS "${folder}/include/ATen/ATen.h")
      file(REAL_PATH "${folder}/lib/libtorch_cpu.so" library)
      file(REAL_PATH "${folder}/include/ATen" aten)
      cmake_path(GET library PARENT_PATH lib)
      cmake_path(GET aten PARENT_PATH include)
      crossref_torch_release("${lib}" version)
      if(version VERSION_LESS 2.10)
        message(WARNING "Ignoring the LibTorch in ${lib}: crossref needs 2.10 or newer")
        return()
      endif()
      set(CROSSREF_TORCH_LIB "${lib}" CACHE PATH "The folder of libtorch_cpu.so" FORCE)
      set(CROSSREF_TORCH_INCLUDE "${include}" CACHE PATH "The folder of LibTorch's headers" FORCE)
    endif()
  endforeach()
endfunction()

# Does the same for the torch that this Python would import, and sets CROSSREF_PYTHON too.
function(crossref_try_torch_python python)
  if(CROSSREF_TORCH_LIB)
    return()
  endif()
  execute_process(
    COMMAND "${python}" ${ARGN} -c
            "import importlib.util as u, os, sys; print(os.path.dirname(u.find_spec('torch').origin), sys.executable, sep=';')"
    OUTPUT_VARIABLE found OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET RESULT_VARIABLE status)
  if(status EQUAL 0)
    list(GET found 0 root)
    list(GET found 1 executable)
    # A wheel keeps LibTorch inside the package; conda keeps it in the package's prefix, which may not be a venv's.
    crossref_try_torch_root("${root}")
    crossref_try_torch_root("${root}/../../../..")
    if(CROSSREF_TORCH_LIB)
      set(CROSSREF_PYTHON "${executable}" CACHE FILEPATH "The Python whose torch is this LibTorch" FORCE)
    endif()
  endif()
endfunction()

function(crossref_try_torch_prefixes)
  foreach(root IN LISTS ARGN)
    if(EXISTS "${root}/lib/libtorch_cpu.so")
      crossref_try_torch_python("${root}/bin/python")
    endif()
    crossref_try_torch_root("${root}")
  endforeach()
endfunction()

# crossref_find_torch([PYTHONS PROGRAM...] [ROOTS FOLDER...])
#
# Takes the first LibTorch among Torch_DIR, the environment that pip installs into, CMAKE_PREFIX_PATH, the given Pythons
# and folders, and the Pythons on PATH.
function(crossref_find_torch)
  cmake_parse_arguments(PARSE_ARGV 0 arg "" "" "PYTHONS;ROOTS")
  if(NOT EXISTS "${CROSSREF_TORCH_LIB}/libtorch_cpu.so")
    unset(CROSSREF_TORCH_LIB CACHE)
    unset(CROSSREF_PYTHON CACHE)
  endif()
  crossref_try_torch_prefixes(${Torch_DIR})
  set(isolated "")
  # pip hides the environment that it installs into behind PYTHONPATH, which -E ignores.
  if(SKBUILD)
    set(isolated -E)
    crossref_try_torch_python("${Python_EXECUTABLE}" ${isolated})
  endif()
  string(REPLACE ":" ";" from_environment "$ENV{CMAKE_PREFIX_PATH}")
  crossref_try_torch_prefixes(${CMAKE_PREFIX_PATH} ${from_environment})
  foreach(python IN LISTS arg_PYTHONS)
    crossref_try_torch_python("${python}")
  endforeach()
  crossref_try_torch_prefixes(${arg_ROOTS})
  # uv puts its temporary build environment first on PATH, so the user's Python may be a later one.
  string(REPLACE ":" ";" path "$ENV{PATH}")
  foreach(folder IN LISTS path)
    crossref_try_torch_python("${folder}/python3" ${isolated})
  endforeach()
endfunction()

function(crossref_define_torch)
  set(api "${CROSSREF_TORCH_INCLUDE}/torch/csrc/api/include")
  crossref_torch_release("${CROSSREF_TORCH_LIB}" release)
  message(STATUS "LibTorch ${release}: ${CROSSREF_TORCH_LIB}")
  set(CROSSREF_TORCH_RELEASE "${release}" PARENT_SCOPE)
  # An upgrade of PyTorch in the same place then configures the build again.
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${CROSSREF_TORCH_INCLUDE}/torch/headeronly/version.h")
  set(CROSSREF_TORCH_INCLUDES "${CROSSREF_TORCH_INCLUDE}" "${api}" PARENT_SCOPE)

  add_library(crossref::torch INTERFACE IMPORTED GLOBAL)
  target_include_directories(crossref::torch INTERFACE "${CROSSREF_TORCH_INCLUDE}" "${api}")
  target_compile_features(crossref::torch INTERFACE cxx_std_20)
  # libtorch.so exports nothing, but loading it registers the CUDA or ROCm kernels.
  target_link_libraries(crossref::torch INTERFACE
    "-Wl,--push-state,--no-as-needed,-ltorch,--pop-state"
    "${CROSSREF_TORCH_LIB}/libtorch_cpu.so" "${CROSSREF_TORCH_LIB}/libc10.so")
  # conda's LibTorch needs the newer libstdc++ that lies beside it.
  target_link_directories(crossref::torch INTERFACE "${CROSSREF_TORCH_LIB}")
endfunction()
