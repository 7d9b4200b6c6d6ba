# The package in the build folder links to these sources, so that an edit needs no build.
set(package "${PROJECT_BINARY_DIR}/python/torch_crossref")
file(GLOB_RECURSE modules CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}/torch_crossref" torch_crossref/*.py torch_crossref/py.typed)
foreach(module IN LISTS modules)
  cmake_path(GET module PARENT_PATH folder)
  file(MAKE_DIRECTORY "${package}/${folder}")
  file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/torch_crossref/${module}" "${package}/${module}" SYMBOLIC)
endforeach()

# With this, pytest finds the plug-in wherever PYTHONPATH finds the package. A wheel has its own.
set(metadata "${PROJECT_BINARY_DIR}/python/torch_crossref.dist-info")
file(CONFIGURE OUTPUT "${metadata}/METADATA" CONTENT "Metadata-Version: 2.1\nName: torch-crossref\nVersion: ${PROJECT_VERSION}\n")
file(CONFIGURE OUTPUT "${metadata}/entry_points.txt" CONTENT "[pytest11]\ncrossref = torch_crossref.pytest_plugin\n")
