"""Faults planted in kernels with asynchronous copies, products and barriers, each beside its sound twin."""

import re
import tempfile
import unittest
from pathlib import Path

from simulating import COMMAND, NVCC, run

# For each kernel, the changes that plant a fault. Each has "KIND: LINE... | WORDS", which the first fault
# that is reported must have. In the source, a line's comment is `// @KERNEL_LINE`.
AMPERE = {
    "groups": {
        "no_wait": "async: read copy",
        "wait_leaves_two": "async: read copy",
        "no_commit": "async: read copy",
        "no_empty_group": "async: read copy",
        "no_barrier_after_wait": "async: read copy | with a barrier after it",
        "barrier_before_wait": "async: read copy",
        "warp_barrier": "async: read copy",
        "no_barrier_before_copy": "async: copy read | still in use",
        "clears_target": "async: clear_target copy",
        "clears_source": "async: clear_source copy",
    },
    "wrapped": {"no_wait": "async: read copy call"},
    "pipeline": {
        "reads_before_wait": "async: read copy",
        "releases_before_read": "async: copy read",
    },
    "barrier": {
        "reads_before_wait": "async: read copy",
        "count_too_low": "deadlock: wait init | that count may be too low",
        "count_too_high": "deadlock: wait init | has 64 of its 65 arrivals",
        "init_not_visible": "async: copy init",
    },
    "named": {
        "arrives_before_write": "race: read write",
        "arrives_before_read": "race: read write",
        "wrong_barrier": "deadlock: wait_full wait_empty | at barrier 2, which has 64 of its 128 threads",
        "count_too_high": "deadlock: wait_full wait_empty | has 128 of its 192 threads",
    },
    "persistent": {"copies_before_barrier": "async: copy write"},
}
HOPPER = {
    "ring": {
        "no_wait": "async: read copy | read before its wait",
        "wrong_stage": "async: read copy",
        "skips_empty": "async: copy read | still in use",
        "releases_before_read": "async: copy read",
        "lane_releases_alone": "async: copy read",
        "consumer_never_flips": "async: read copy | its parity",
        "consumer_starts_at_1": "async: read copy",
        "producer_never_flips": "async: copy read",
        "producer_starts_at_0": "deadlock: wait_empty wait_full",
        "too_few_bytes": "deadlock: wait_full expect | expects 128 bytes",
        "no_bytes": "async: read copy | expected byte",
        "too_many_bytes": "deadlock: wait_full expect | but copies deliver 256",
        "count_too_high": "deadlock: wait_empty wait_full init_empty | has 64 of its 65 arrivals",
        "count_too_low": "deadlock: wait_empty init_empty | that count may be too low",
        "init_not_visible": "async: wait_full | a barrier must follow",
        "never_initialized": "async: wait_empty",
    },
    "barrier": {"block_barrier": "async: read copy"},
    "store": {
        "no_fence": "async: copy write | missing proxy fence",
        "fence_before_write": "async: copy write",
        "issuer_fences_before_barrier": "async: copy write",
        "fence_for_global": "async: copy write",
        "no_barrier_before_store": "race: copy write",
        "no_commit": "async: write copy",
        "no_wait": "async: write copy",
        "no_barrier_after_wait": "async: write copy",
        "waits_only_for_reads": "async: read_back copy | without .read",
    },
    "product": {
        "no_proxy_fence": "async: multiply write | missing proxy fence",
        "no_later_fence": "async: multiply scale | missing wgmma.fence",
        "one_fences_before_barrier": "async: multiply write",
        "no_commit": "async: read multiply",
        "no_wait": "async: read multiply",
        "wait_leaves_one": "async: read multiply",
        "writes_accumulator": "async: write_d multiply | writes an accumulator",
        "writes_a": "async: write_a multiply | writes a register of A",
        "writes_b": "async: write_b multiply",
    },
    "gemm": {
        "no_wait": "async: multiply copy",
        "releases_before_wait": "async: copy multiply | release of the stage",
        "releases_newest_stage": "async: copy multiply",
        "no_last_wait": "async: read multiply",
    },
    "multicast": {
        "releases_own_block": "async: copy read",
        "expects_own_half": "async: read copy | byte count is too small",
        "init_not_visible": "async: copy init",
        "no_init_fence": "async: copy init | needs a fence.mbarrier_init",
        "exits_early": "async: release exit",
    },
    "neighbours": {
        "block_barrier": "race: read write",
        "reads_before_start": "async: read | may not have started",
        "relaxed_arrival": "race: read write",
        "no_sync_before_write": "race: write read",
        "exits_early": "async: read exit | may have exited",
        "one_never_arrives": "deadlock: wait | where it has not arrived",
    },
    "send": {
        "cluster_barrier": "async: read store",
        "syncs_before_sending": "deadlock: sync wait | waits for the rest of its cluster",
    },
}
# Changes that look like some of those, and leave the kernel sound.
HARMLESS = {
    "groups": ["warp_reads_its_own"],
    "ring": ["expects_after_copy", "lane_releases"],
    "store": ["issuer_fences_after_barrier"],
    "gemm": ["one_thread_releases"],
    "neighbours": ["fence_and_relaxed_arrival"],
}


class Planted:
    """The tests of one program."""

    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory()
        cls.addClassCleanup(folder.cleanup)
        cls.program = Path(folder.name) / "program"
        flags = ["-std=c++20", "-w", "-lineinfo", f"-arch={cls.target}", f"-code={cls.target}"]
        built = run(NVCC, *flags, cls.source, "-o", cls.program)
        assert built.returncode == 0, built.stdout

    def simulate(self, *specimens):
        return run(*COMMAND, "--arch", self.arch, "--", self.program, *specimens)

    def place(self, marker):
        lines = enumerate(self.source.read_text().splitlines(), 1)
        (number,) = (number for number, line in lines if line.endswith(f"// @{marker}"))
        return rf"{self.source.name}:{number}\b"

    def test_no_sound_twin_is_accused_and_each_gives_its_results(self):
        twins = [
            f"{kernel}:{change}" for kernel in self.faults for change in ["none", *HARMLESS.get(kernel, [])]
        ]
        finished = self.simulate(*twins)
        self.assertEqual((finished.returncode, finished.stdout), (0, ""))

    def test_each_fault_is_found_at_its_lines(self):
        for kernel, changes in self.faults.items():
            for change, expected in changes.items():
                with self.subTest(f"{kernel}:{change}"):
                    kind, lines, words = re.fullmatch(r"(\w+): ([^|]+)(?:\| )?(.*)", expected).groups()
                    finished = self.simulate(f"{kernel}:{change}")
                    self.assertEqual(finished.returncode, 1, finished.stdout)
                    first = re.split(r"(?m)^crossref: ", finished.stdout)[1]
                    self.assertTrue(first.startswith(kind), finished.stdout)
                    self.assertIn(words, first)
                    for line in lines.split():
                        self.assertRegex(first, self.place(f"{kernel}_{line}"))


@unittest.skipUnless(NVCC, "there is no nvcc")
class Ampere(Planted, unittest.TestCase):
    source = Path(__file__).with_name("async_ampere.cu")
    arch, target, faults = "sm_80", "compute_80", AMPERE


@unittest.skipUnless(NVCC, "there is no nvcc")
class Hopper(Planted, unittest.TestCase):
    source = Path(__file__).with_name("async_hopper.cu")
    arch, target, faults = "sm_90", "compute_90a", HOPPER
