crossref_part(base GLOB *.cpp USES nlohmann_json::nlohmann_json crossref::xxhash UNITY 30)
crossref_vectorize(rounding.cpp)
set_source_files_properties(format.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
