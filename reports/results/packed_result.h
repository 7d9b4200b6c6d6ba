// How results are packed, for messages between processes and for the journal.
#pragma once

#include "base/packing.h"
#include "reports/results/report.h"

namespace crossref::inline opinfo {

CROSSREF_PACKED_FIELDS(TensorTags, name, sizes, layout, values, nan, inf, minus_inf)
CROSSREF_PACKED_FIELDS(ArgumentTag, name, value)
CROSSREF_PACKED_FIELDS(Tags, axis, size, tensors, arguments)

}  // namespace crossref::inline opinfo

namespace crossref::inline reports {

CROSSREF_PACKED_FIELDS(Witness, output, argument, index, want, tolerance)
CROSSREF_PACKED_FIELDS(ErrorMap, sizes, rows, histogram)
CROSSREF_PACKED_FIELDS(Failure, check, message, error, excuse, witness, map, incoming_layout, allowed_by)
CROSSREF_PACKED_FIELDS(ImpreciseInstruction, allowance, opcode, place)
CROSSREF_PACKED_FIELDS(SkippedCheck, check, reason, kind)
CROSSREF_PACKED_FIELDS(StatedLayout, source, output, dtype, sizes, strides)
CROSSREF_PACKED_FIELDS(Findings, passes, failures, skips, layouts, allowances, imprecise)
CROSSREF_PACKED_FIELDS(Result, op, backend, dtype, sample, findings, unchecked, ran, reference, refusal, rmse,
                       noise, seconds, case_json, replay, flaky, sequel, place, tags, skip, required,
                       eager_only, status, note)

CROSSREF_PACKED_FIELDS(OutputError, name, candidate, baseline, limit)
CROSSREF_PACKED_FIELDS(Culprit, node, op, replacement, module, source, check, message, region, steps,
                       confirmed, sample, replay, module_class, call, error, case_file)
CROSSREF_PACKED_FIELDS(NodeError, node, step, op, module, candidate, baseline, growth, status)
CROSSREF_PACKED_FIELDS(StepError, step, candidate, baseline)
CROSSREF_PACKED_FIELDS(WeightDifference, name, message, error)
CROSSREF_PACKED_FIELDS(Unpaired, side, kind, name, reason)
CROSSREF_PACKED_FIELDS(ModelReport, path, candidate, baseline, bisected, passed, outputs, broken_promise,
                       culprits, amplifies, nodes, stage, only_with, notes, runs, layers, compared, ranked,
                       steps, weights, unpaired)

}  // namespace crossref::inline reports
