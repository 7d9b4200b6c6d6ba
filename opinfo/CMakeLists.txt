crossref_part(opinfo GLOB *.cpp ops/*.cpp USES nlohmann_json::nlohmann_json)
