// Ops that draw random numbers. These formulas validate a call, and give the sizes and dtypes of its results.
// opinfo/samples/distributions.h checks the values that are drawn.
#pragma once

#include "reference/formula.h"

namespace crossref::reference {

/// For rand and randn, and their forms that take `self` in place of `size`.
Outputs continuous_draws(const Args& args);

Outputs uniform_draws(const Args& args);
Outputs normal_draws(const Args& args);
Outputs exponential_draws(const Args& args);
Outputs randint(const Args& args);
Outputs randperm(const Args& args);
Outputs multinomial(const Args& args);

/// The probability of a 1 for each element of `self`. It comes from `p`, or from `self` if there is no `p`.
std::vector<double> bernoulli_probabilities(const Args& args);
Outputs bernoulli(const Args& args);

/// The probability that dropout keeps an element.
double keep_probability(const Args& args);

/// The first output holds the value that each element has if it is kept.
Outputs native_dropout(const Args& args);
Outputs native_dropout_backward(const Args& args);

}  // namespace crossref::reference
