# With CROSSREF_SANITIZE, clang builds libcrossref under ASan and UBSan. Kernels are left as they are, since many of
# the tests' are wrong on purpose.
if(CROSSREF_SANITIZE)
  execute_process(COMMAND "${CMAKE_CXX_COMPILER}" "-print-file-name=libclang_rt.asan-${CMAKE_SYSTEM_PROCESSOR}.so"
                  OUTPUT_VARIABLE runtime OUTPUT_STRIP_TRAILING_WHITESPACE)
  # The tests preload it into Python, because ASan's runtime must be the first library.
  set(CROSSREF_SANITIZER_RUNTIME "${runtime}" CACHE INTERNAL "")
  cmake_path(GET runtime PARENT_PATH folder)
  add_link_options(-fsanitize=address,undefined -shared-libsan "LINKER:-rpath,${folder}")
  # ASan calls dlopen in the program's place, which hides its RUNPATH, but not an RPATH.
  add_link_options(LINKER:--disable-new-dtags)
  # The names of LibTorch's templates are mangled as g++ does it.
  add_compile_options(-fclang-abi-compat=17)
endif()

function(crossref_sanitize target)
  if(NOT CROSSREF_SANITIZE)
    return()
  endif()
  # LibTorch hides the type information that the checks vptr and function need.
  target_compile_options(${target} PRIVATE -fsanitize=address,undefined -fno-sanitize=vptr,function -O1 -gline-tables-only
                                           -fno-omit-frame-pointer -UNDEBUG -D_GLIBCXX_ASSERTIONS)
  # This target is all Eigen's code, which takes clang minutes and 3 GB to compile with UBSan.
  if(target MATCHES "gemm-avx512")
    target_compile_options(${target} PRIVATE -fno-sanitize=undefined)
  endif()
  # Only the code that reads files reports its coverage to the fuzzer.
  if(target MATCHES "crossref-(base|opinfo|opinfo-spec|reports|reports-render|models-pt2)$")
    target_compile_options(${target} PRIVATE -fsanitize=fuzzer-no-link)
  endif()
endfunction()
