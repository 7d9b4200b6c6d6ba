// What a plug-in needs to register records of its own. examples/plugin is an example, and
// docs/adding-an-op.md describes the fields.
#pragma once

#include "opinfo/op_info.h"
#include "opinfo/samples/pointwise.h"
#include "opinfo/samples/rowwise.h"
