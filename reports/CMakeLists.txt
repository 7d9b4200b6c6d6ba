# The shipped tables are built in, so that the program needs no file beside it.
file(GLOB tables CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/ci/expectations/*.json")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${tables})
set(embedded "")
foreach(table IN LISTS tables)
  file(READ "${table}" content)
  cmake_path(RELATIVE_PATH table BASE_DIRECTORY "${PROJECT_SOURCE_DIR}")
  string(APPEND embedded "{\"${table}\", R\"crossref(${content})crossref\"},\n")
endforeach()
file(CONFIGURE OUTPUT shipped_tables.inc CONTENT "@embedded@" @ONLY)

# So are the HTML report's style and script.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS render/report.css render/report.js)
file(READ render/report.css css)
file(READ render/report.js js)
file(CONFIGURE OUTPUT html_parts.inc @ONLY CONTENT "constexpr std::string_view report_css = R\"crossref(@css@)crossref\";
constexpr std::string_view report_js = R\"crossref(@js@)crossref\";\n")

crossref_part(reports GLOB results/*.cpp tables/*.cpp analysis/*.cpp USES nlohmann_json::nlohmann_json UNITY 60)
crossref_part(reports-render GLOB render/*.cpp USES nlohmann_json::nlohmann_json UNITY 30)
foreach(target crossref-reports crossref-reports-render)
  target_include_directories(${target} PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
endforeach()
