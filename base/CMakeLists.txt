crossref_part(base GLOB *.cpp USES nlohmann_json::nlohmann_json UNITY 30)
crossref_vectorize(rounding.cpp)
crossref_part(format ADAPTER GLOB format.cpp)
set_source_files_properties(format.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
