// Includes only tensors and op registration, which is all that most extensions use and halves the compile
// time. A file that then fails to compile is retried with the full C++ front end.
#ifdef CROSSREF_WHOLE_TORCH
#include_next <torch/all.h>
#else
#include <torch/types.h>
#include <torch/version.h>
#endif
#include <torch/library.h>

#include <iostream>
