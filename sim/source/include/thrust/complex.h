// A minimal thrust::complex, which c10::complex uses when it is compiled for a GPU.
#pragma once

#include <complex>

namespace thrust {

template <class T>
struct complex : std::complex<T> {
  using std::complex<T>::complex;
  complex(const std::complex<T>& value) : std::complex<T>(value) {}
};

#define CROSSREF_SIM_COMPLEX(name)                     \
  template <class T>                                   \
  complex<T> name(const complex<T>& z) {               \
    return std::name(static_cast<std::complex<T>>(z)); \
  }
CROSSREF_SIM_COMPLEX(exp)
CROSSREF_SIM_COMPLEX(log)
CROSSREF_SIM_COMPLEX(log10)
CROSSREF_SIM_COMPLEX(sqrt)
CROSSREF_SIM_COMPLEX(sin)
CROSSREF_SIM_COMPLEX(cos)
CROSSREF_SIM_COMPLEX(tan)
CROSSREF_SIM_COMPLEX(asin)
CROSSREF_SIM_COMPLEX(acos)
CROSSREF_SIM_COMPLEX(atan)
CROSSREF_SIM_COMPLEX(sinh)
CROSSREF_SIM_COMPLEX(cosh)
CROSSREF_SIM_COMPLEX(tanh)
CROSSREF_SIM_COMPLEX(asinh)
CROSSREF_SIM_COMPLEX(acosh)
CROSSREF_SIM_COMPLEX(atanh)
#undef CROSSREF_SIM_COMPLEX

using std::abs;
using std::arg;

template <class T>
complex<T> polar(T radius, T angle) {
  return std::polar(radius, angle);
}

template <class Base, class Exponent>
auto pow(const Base& base, const Exponent& exponent) {
  using Real = decltype(std::abs(base) * std::abs(exponent));
  return complex<Real>(std::pow(std::complex<Real>(base), std::complex<Real>(exponent)));
}

}  // namespace thrust
