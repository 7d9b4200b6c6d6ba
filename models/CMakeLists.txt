crossref_part(models GLOB *.cpp USES nlohmann_json::nlohmann_json UNITY 30)
crossref_part(models-pt2 GLOB pt2/*.cpp USES nlohmann_json::nlohmann_json UNITY 30 OPTIMIZE 1)
