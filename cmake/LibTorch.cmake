# Finds LibTorch and defines the target crossref::torch.
#
# LibTorch's own TorchConfig.cmake is not used: for a CUDA build it demands a matching CUDA toolkit, which
# crossref does not need, since it reaches every kernel through the dispatcher.

function(crossref_torch_version include result)
  set(${result} 0 PARENT_SCOPE)
  foreach(header "${include}/torch/csrc/api/include/torch/version.h" "${include}/torch/headeronly/version.h")
    if(EXISTS "${header}")
      file(READ "${header}" text)
      if(text MATCHES "define TORCH_VERSION[ \\\n]+\"([0-9.]+)")
        set(${result} "${CMAKE_MATCH_1}" PARENT_SCOPE)
      endif()
    endif()
  endforeach()
endfunction()

# Sets CROSSREF_TORCH_LIB and CROSSREF_TORCH_INCLUDE if `root` holds a LibTorch that is new enough.
function(crossref_try_torch_root root)
  # CMAKE_PREFIX_PATH often holds torch.utils.cmake_prefix_path, which is two levels down.
  foreach(folder "${root}" "${root}/../.." "${root}/../../..")
    if(NOT CROSSREF_TORCH_LIB AND EXISTS "${folder}/lib/libtorch_cpu.so" AND EXISTS "${folder}/include/ATen/ATen.h")
      file(REAL_PATH "${folder}/lib/libtorch_cpu.so" library)
      file(REAL_PATH "${folder}/include/ATen" aten)
      cmake_path(GET library PARENT_PATH lib)
      cmake_path(GET aten PARENT_PATH include)
      crossref_torch_version("${include}" version)
      if(version VERSION_LESS 2.10)
        message(WARNING "Passing over LibTorch ${version} in ${lib}: crossref needs 2.10 or newer")
        return()
      endif()
      set(CROSSREF_TORCH_LIB "${lib}" CACHE PATH "The folder of libtorch_cpu.so" FORCE)
      set(CROSSREF_TORCH_INCLUDE "${include}" CACHE PATH "The folder of LibTorch's headers" FORCE)
    endif()
  endforeach()
endfunction()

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

# One that the project or its user has named.
function(crossref_try_chosen_torch)
  if(NOT EXISTS "${CROSSREF_TORCH_LIB}/libtorch_cpu.so")
    unset(CROSSREF_TORCH_LIB CACHE)
  endif()
  # pip hides the environment that it installs into behind PYTHONPATH, which -E ignores.
  if(SKBUILD)
    crossref_try_torch_python("${Python_EXECUTABLE}" -E)
  endif()
  string(REPLACE ":" ";" from_environment "$ENV{CMAKE_PREFIX_PATH}")
  foreach(root IN LISTS Torch_DIR CMAKE_PREFIX_PATH from_environment)
    if(EXISTS "${root}/lib/libtorch_cpu.so")
      crossref_try_torch_python("${root}/bin/python")
    endif()
    crossref_try_torch_root("${root}")
  endforeach()
endfunction()

# The user's LibTorch comes before one that set-up installed.
function(crossref_find_torch)
  crossref_try_chosen_torch()
  foreach(python python3 python "${CROSSREF_DEPS}/conda/bin/python" "${CROSSREF_DEPS}/venv/bin/python")
    crossref_try_torch_python("${python}")
  endforeach()
endfunction()

function(crossref_define_torch)
  set(api "${CROSSREF_TORCH_INCLUDE}/torch/csrc/api/include")
  crossref_torch_version("${CROSSREF_TORCH_INCLUDE}" version)
  message(STATUS "LibTorch ${version}: ${CROSSREF_TORCH_LIB}")
  set(CROSSREF_TORCH_VERSION "${version}" PARENT_SCOPE)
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
