"""Bad input is exit status 2, with the file, the place and the cause, before any case runs."""

import json
import struct

from support import ProgramTest, case, plugin, tensor

GOOD = case("aten::relu", {"self": tensor([2])})


class BadInput(ProgramTest):
    def refuses(self, message, *words):
        with self.subTest(message):
            self.call(2, *words)
            self.assertIn(message, self.err)
            self.assertEqual(self.out, "")

    def test_cases(self):
        for content, message in [
            (json.dumps(GOOD)[:-9], "c.json: line 1, column"),
            ("[" * 100000, "c.json: line 1, column 33: nested more than 32"),
            ({**GOOD, "format": 2}, "c.json: format: format 2 is newer"),
            ({**GOOD, "op": "aten::gleu"}, "c.json: op: unknown op 'aten::gleu'; did you mean 'aten::gelu'?"),
            ({**GOOD, "sede": 1}, "c.json: unknown key 'sede'; did you mean 'seed'?"),
            (case("relu", {"slef": tensor([2])}), "unknown argument 'slef'; did you mean 'self'?"),
            (case("relu", {}), "c.json: args: aten::relu needs the argument 'self'"),
            (case("relu", {"self": 3}), "c.json: args.self: expected Tensor, got 3"),
            (
                case("relu", {"self": tensor([2], "flaot32")}),
                "args.self.dtype: unknown dtype 'flaot32'; did you",
            ),
            (case("relu", {"self": tensor([-2])}), "c.json: args.self.sizes[0]"),
            (
                case("relu", {"self": tensor([3], strides=[2**62])}),
                "args.self.strides: the strides and offset",
            ),
            (case("relu", {"self": tensor([2**20, 2**20])}), "past the memory limit"),
            (case("relu", {"self": tensor([2], view_of="x")}), "c.json: args.self.view_of"),
            (case("relu", {"self": tensor([2], fill="unset")}), "only an argument that the op writes"),
            (f"{json.dumps(GOOD)}\n{json.dumps({**GOOD, 'seed': -1})}", "c.json:2: seed"),
        ]:
            self.refuses(message, "replay", self.write("c.json", content))
        self.refuses("nowhere.json: cannot read the file", "replay", "nowhere.json")

    def test_sizes_past_the_limits(self):
        relu = ("run", "--op", "relu", "--backend", "cpu")
        readers = [("replay",), (*relu, "--expect"), ("report", "show")]
        for start, size, message, commands in [
            (b'{"comment": "', 33, "line 1, column 13: a value is larger than 32 MiB", readers),
            (b"{", 33, "the file is larger than 32 MiB", [(*relu, "--spec")]),
            (b"{", 257, "the file is larger than 256 MiB", readers[:2]),
            (b"{", 4097, "the file is larger than 4096 MiB", readers[2:]),
        ]:
            with (self.folder / "big.json").open("wb") as file:
                file.write(start)
                file.truncate(size << 20)
            for command in commands:
                self.refuses(f"big.json: {message}", *command, "big.json")

    def test_utf16_is_refused_with_the_encoding_to_use(self):
        (self.folder / "wide.json").write_text(json.dumps(GOOD), encoding="utf-16")
        for command in [("replay",), ("run", "--expect"), ("report", "show")]:
            self.refuses("wide.json: line 1, column 1: expected a JSON object", *command, "wide.json")
            self.assertIn("UTF-8", self.err)

    def test_a_damaged_row_of_a_report_is_named(self):
        report = self.report(0, "replay", self.write("c.json", GOOD), "--backend", "cpu")
        report["results"][0]["tags"]["tensors"][0]["sizes"] = [2.5]
        self.refuses(
            "bad.json: line 1: results[0]: tags.tensors[0].sizes[0]: expected a 64-bit integer, got 2.5",
            *("report", "show", self.write("bad.json", json.dumps(report))),
        )

    def test_tables(self):
        entry = {"op": "aten::relu", "check": "rmse", "reason": "why"}
        for backend, change, message in [
            (
                "cpu",
                {"check": "strides"},
                "cpu.json: expect[0].check: unknown check 'strides'; did you mean 'stride'?",
            ),
            ("cpu", {"op": "aten::rleu"}, "cpu.json: expect[0].op: unknown op 'aten::rleu'; did you mean"),
            ("cpu", {"env": {"troch": "2.*"}}, "expect[0].env: unknown field 'troch'; did you mean 'torch'?"),
            ("cpu", {"reason": " "}, "expect[0].reason: this must not be empty"),
            ("cdua", {}, "unknown backend 'cdua'; did you mean 'cuda'?"),
        ]:
            self.refuses(message, "run", "--expect", self.table(backend, {**entry, **change}))

    def test_flags(self):
        self.refuses("did you mean 'aten::add.Tensor'?", "run", "--op", "aten::add.Tnesor")
        self.refuses("no op matches 'mylib::*'", "run", "--op", "mylib::*")
        self.refuses("did you mean 'bfloat16'?", "run", "--dtype", "bflaot16")
        self.refuses("did you mean 'sim32'?", "run", "--backend", "sim23")
        self.refuses("did you mean '--backend'?", "run", "--bakend", "cpu")
        self.refuses("did you mean 'replay'?", "repaly")
        self.refuses("did you mean 'threads'?", "run", "--set", "thread=2")
        self.refuses("--seed", "run", "--seed", "-1")
        self.refuses("--timeout", "run", "--timeout", "0")
        self.refuses("no regular expression", "run", "--refuses", "(")
        self.refuses("cannot write the file", "run", "--json", self.write("file", "") + "/report.json")

    def test_no_output_replaces_an_input_or_another_output(self):
        replay = ("replay", self.write("c.json", GOOD), "--backend", "cpu", "--expect", self.table("cpu"))
        self.report(0, *replay)
        for message, *words in [
            ("./c.json: a report would replace this input", *replay, "--json", "./c.json"),
            ("cpu.json: a report would replace this input", *replay, "--junit", "cpu.json"),
            (
                "report.json: a report would replace this",
                "report",
                "show",
                "report.json",
                "--html",
                "report.json",
            ),
            ("./o: two reports", *replay, "--json", "o", "--html", "./o"),
            ("o: two reports", *replay, "--json", "o", "--journal", "o"),
        ]:
            self.refuses(message, *words)
        self.report(0, "report", "show", "report.json")

    def test_libraries(self):
        self.refuses("nowhere.so: cannot load the library", "run", "--load", "nowhere.so")
        self.refuses("text.so: cannot load the library", "run", "--load", self.write("text.so", "no ELF"))
        self.refuses(
            "libaborts_on_load.so: cannot load the library", "run", "--load", plugin("aborts_on_load")
        )
        load = ("run", "--load", plugin("planted"), "--op")
        self.refuses("did you mean 'aten::_softmax'?", *load, "planted::hang", "--like", "aten::_sofmax")
        self.refuses("no argument to match 'b'", *load, "planted::tf32_mm", "--like", "aten::relu")

    def test_a_side_file_gives_real_values_or_a_clear_error(self):
        header = json.dumps({"w": {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]}}).encode()
        content = struct.pack("<Q", len(header)) + header + struct.pack("<2f", -1.5, 2.5)
        side = self.folder / "w.safetensors"
        side.write_bytes(content)
        stored = {"x": tensor([2], file="w.safetensors", key="w"), "fault": "returns_input"}
        self.replay(1, [case("planted::relu_that", stored, like="relu")], "--load", plugin("planted"))
        self.assertIn("got -1.5, want 0", self.out)
        for cut, message in [(4, "is no safetensors file"), (-1, "the data of 'w' is cut off")]:
            side.write_bytes(content[:cut])
            self.refuses(message, "replay", "cases.jsonl")
