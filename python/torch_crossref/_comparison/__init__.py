"""Finds the module at which two implementations of a model first differ.

`recorder` runs the old model once and keeps its module calls. `replay` runs either model again, with the
recorded tensors in place of its own. `search` decides which runs are needed, `rule` judges their tensors, and
`findings` writes the report.
"""
