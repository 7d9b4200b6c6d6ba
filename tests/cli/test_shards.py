"""`--shard` and `report merge`."""

from support import ProgramTest, case, plugin, tensor, timeless

RUN = (
    "run",
    "--load",
    plugin("planted"),
    "--op",
    "planted::*_meta",
    "--like",
    "relu",
    "--dtype",
    "float32,int32",
)


class Shards(ProgramTest):
    def shard(self, status, index, count, *words):
        self.call(status, *words, "--shard", f"{index}/{count}", "--json", f"{index}.json")
        return f"{index}.json"

    def test_merged_shards_equal_the_whole_run(self):
        stale = {
            "op": "planted::honest_meta",
            "check": "element",
            "dtype": "int32",
            "sample": "size/*",
            "reason": "mended",
        }
        # Its check fails in some shards, and passes on all that others have.
        rare = {"op": "planted::lying_meta", "check": "memory_format", "reason": "rare"}
        words = (*RUN, "--expect", self.table("cpu", stale, rare))
        whole = self.report(1, *words)
        self.assertEqual({row["op"] for row in whole["results"] if row["status"] == "xpass"}, {stale["op"]})
        names = [self.shard(1, index, 5, *words) for index in (3, 1, 5, 2, 4)]
        sizes = [len(self.read(name)["results"]) for name in names]
        self.assertGreater(min(sizes), 0.1 * sum(sizes))
        self.assertEqual([self.read(name)["summary"]["xpass"] for name in names], [0] * 5)
        (self.folder / "cpu.json").unlink()
        self.assertEqual(timeless(self.report(1, "report", "merge", *names)), timeless(whole))

    def test_shards_share_the_dear_cases_and_an_empty_one_passes(self):
        cases = [
            case("relu", {"self": tensor([50_000 if i % 3 == 0 else 5])}, sample=f"{i}") for i in range(18)
        ]
        replay = ("replay", self.write_cases(cases), "--backend", "cpu")
        for index in (1, 2, 3):
            samples = [
                int(result["sample"]) for result in self.read(self.shard(0, index, 3, *replay))["results"]
            ]
            self.assertEqual(sum(sample % 3 == 0 for sample in samples), 2)
        self.assertEqual(self.read(self.shard(0, 19, 19, *replay))["results"], [])

    def test_merge_refuses_what_is_not_one_whole_run(self):
        run = ("run", "--op", "relu", "--dtype", "int32", "--backend", "cpu")
        first = self.shard(0, 1, 2, *run)

        def refuses(words, *others):
            self.call(2, "report", "merge", first, *others, "--json", "merged.json")
            self.assertRegex(self.err, words)
            self.assertFalse((self.folder / "merged.json").exists())

        refuses("missing shard: 2/2")
        refuses("1.json: shard 1/2 is repeated", first, self.shard(0, 2, 2, *run))
        second = self.read("2.json")
        refuses(
            "cut.json: line .*cut off", self.write("cut.json", (self.folder / "2.json").read_text()[:-50])
        )
        refuses(
            "less.json: summary: it counts",
            self.write("less.json", {**second, "results": second["results"][1:]}),
        )
        refuses(
            "is partial: it was stopped", self.write("partial.json", {**second, "partial": "it was stopped"})
        )
        refuses(
            "torch is .* and '2.0.0'",
            self.write("old.json", {**second, "env": {**second["env"], "torch": "2.0.0"}}),
        )
        refuses("--seed is '0' in the one and '1'", self.shard(0, 2, 2, *run, "--seed", "1"))
        refuses("--sample is not set in the one", self.shard(0, 2, 2, *run, "--sample", "size/*"))
        refuses("the number of shards is '2' in the one and '3'", self.shard(0, 2, 3, *run))
        self.report(0, *run)
        refuses("report.json: it is no shard", "report.json")
        other_machine = self.write("2.json", {**second, "env": {**second["env"], "cpu": "Another"}})
        self.assertIn(" + Another", self.report(0, "report", "merge", first, other_machine)["env"]["cpu"])

    def test_only_the_merge_says_that_nothing_was_checked(self):
        replay = (
            "replay",
            self.write_cases([case("poisson", {"self": tensor([4], values=[2])})] * 2),
            "--backend",
            "cpu",
        )
        self.call(2, "report", "merge", *(self.shard(0, index, 2, *replay) for index in (1, 2)))
        self.assertIn("every case was skipped", self.err)
        self.call(2, "report", "merge", "1.json", self.shard(0, 2, 2, *replay, "--memory-limit", "1"))
        self.assertIn("--memory-limit is not set in the one and '1' in the other", self.err)

    def test_a_shard_that_is_none_is_refused(self):
        for shard in ("0/2", "3/2", "1", "1/2/3", "a/b", "1/0"):
            self.call(2, "run", "--shard", shard)
            self.assertIn("--shard: expected I/N", self.err)
