crossref_part(commands GLOB *.cpp USES CLI11::CLI11 nlohmann_json::nlohmann_json UNITY 30 OPTIMIZE 0)
