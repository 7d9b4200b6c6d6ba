crossref_part(opinfo GLOB *.cpp ops/*.cpp spec/*.cpp USES nlohmann_json::nlohmann_json)
crossref_vectorize(fill.cpp)
