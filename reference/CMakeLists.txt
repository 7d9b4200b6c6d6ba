crossref_part(reference GLOB *.cpp USES Eigen3::Eigen)
