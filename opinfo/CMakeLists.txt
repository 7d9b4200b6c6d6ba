crossref_part(opinfo GLOB *.cpp case/*.cpp graph/*.cpp USES nlohmann_json::nlohmann_json UNITY 60)
crossref_vectorize(case/fill.cpp)
crossref_part(opinfo-spec GLOB spec/*.cpp USES nlohmann_json::nlohmann_json UNITY 30 OPTIMIZE 1)
crossref_part(opinfo-samples GLOB samples/*.cpp UNITY 30 OPTIMIZE 1)
# The records only describe samples, so optimizing them would triple their build time and gain nothing.
crossref_part(opinfo-ops GLOB ops/*.cpp UNITY 7 OPTIMIZE 0)
