"""What the tests of models share."""

import json
import os
import struct
import zipfile
from pathlib import Path

from support import PROGRAM, ProgramTest, plugin

BUILD = Path(PROGRAM).parents[1]
LOAD = ("--load", plugin("model-faults"), "--load", str(BUILD / "lib/libmodel-stand-ins.so"))


def model(name):
    return str(Path(os.environ["CROSSREF_PLUGINS"]) / f"{name}.pt2")


def named(report):
    return [(culprit["node"], culprit["check"]) for culprit in report["culprits"]]


class ModelTest(ProgramTest):
    def judge(self, status, name, *words):
        return self.report(status, "model", model(name), *LOAD, *words)

    def bisect(self, status, name, *words):
        return self.report(status, "bisect", model(name), *LOAD, *words)

    def refused(self, cause, *words):
        self.call(2, *words)
        self.assertIn(cause, self.err)

    def safetensors(self, **shapes):
        header, data = {}, b""
        for key, shape in shapes.items():
            count = 1
            for size in shape:
                count *= size
            header[key] = {"dtype": "F32", "shape": shape, "data_offsets": [len(data), len(data) + 4 * count]}
            data += struct.pack(f"{count}f", *(i % 7 - 3 for i in range(count)))
        text = json.dumps(header).encode()
        (self.folder / "inputs.safetensors").write_bytes(struct.pack("Q", len(text)) + text + data)
        return "inputs.safetensors"

    def edited(self, name, record, edit):
        """A copy of the model in which `edit` has changed the bytes of one record."""
        with (
            zipfile.ZipFile(model(name)) as old,
            zipfile.ZipFile(self.folder / "edited.pt2", "w", zipfile.ZIP_DEFLATED) as new,
        ):
            for entry in old.namelist():
                new.writestr(entry, edit(old.read(entry)) if entry.endswith(record) else old.read(entry))
        return "edited.pt2"
