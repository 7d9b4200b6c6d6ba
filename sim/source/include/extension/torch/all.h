// Tensors and registration, which is all that most extensions use and half the work to compile.
// A file that then fails to compile is tried again with the whole C++ front end.
#ifdef CROSSREF_WHOLE_TORCH
#include_next <torch/all.h>
#else
#include <torch/types.h>
#include <torch/version.h>
#endif
#include <torch/library.h>

#include <iostream>
