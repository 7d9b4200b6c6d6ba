// Everything that a plug-in needs to register its own records. examples/project/records.cpp is an example,
// and docs/adding-an-op.md describes the fields.
#pragma once

#include "opinfo/op_info.h"
#include "opinfo/samples/pointwise.h"
#include "opinfo/samples/rowwise.h"
