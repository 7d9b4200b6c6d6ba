"""The race checker against a plain model of causality, on random kernels.

Each kernel makes two accesses to one place, with random synchronisation between them, among 12 threads of a
cluster. The model keeps the set of threads that know of the first access.
"""

import random
from array import array
from collections import Counter
from itertools import product

import pytest
from driver import header
from launches import faults

KERNELS = 600
THREADS = list(product(range(2), range(3), range(2)))  # block, warp, lane
WRITES = ("store", "copy", "bulk_load")
COUNTED = "mbarrier::complete_tx::bytes"


class Kernel:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lines, self.mbarriers, self.labels, self.has_flag = [], [], 0, False
        self.knowing, self.fenced, self.barriers = set(), set(), iter(range(1, 16))
        first, second = self.random.choice(
            [pair for pair in product((*WRITES, "load", "bulk_store"), repeat=2) if set(pair) & set(WRITES)]
        )
        finish = self.access(first, self.random.choice(self.able(first)), 1)
        steps = [self.syncwarp, self.named, self.named, self.mbarrier, self.mbarrier, self.flag, self.fence]
        chosen = self.random.choices(
            [*steps, self.cluster], [3] * len(steps) + [1], k=self.random.randrange(7)
        )
        if self.random.random() < 0.9:
            chosen.insert(self.random.choice([0, 0, 0, len(chosen) // 2]), finish)
        for step in chosen:
            step()
        later = self.likely(self.able(second))
        self.is_racy = later not in self.knowing
        self.lacks_fence = (first, second) == ("store", "bulk_store") and later not in self.fenced
        self.access(second, later, 2)()

    @staticmethod
    def able(kind):
        return THREADS if kind in ("load", "store") else THREADS[:6]

    def likely(self, threads):
        """One of them, and more often than not one that knows of the first access."""
        knowing = [thread for thread in threads if thread in self.knowing]
        return self.random.choice(knowing if knowing and self.random.random() < 0.7 else threads)

    def emit(self, thread, text):
        """`thread` may lack its lane, or its lane and its warp."""
        self.labels += 1
        skip = "".join(
            f"setp.ne.u32 %p, {name}, {value}; @%p bra end{self.labels}; "
            for name, value in zip(("%block", "%warp", "%lane"), thread, strict=False)
        )
        self.lines.append(f"{skip}{{ {text} }} end{self.labels}:")

    def passes(self, senders, receivers):
        for known in (self.knowing, self.fenced):
            if known & set(senders):
                known |= set(receivers)

    def new_mbarrier(self, count):
        self.mbarriers.append(count)
        return f"mbarriers+{8 * len(self.mbarriers) - 8}"

    def wait(self, thread, mbarrier):
        self.emit(thread, f"again: mbarrier.try_wait.parity.shared.b64 %p, [{mbarrier}], 0; @!%p bra again;")

    def access(self, kind, thread, number):
        """Returns the step that completes it."""
        source, waiter = f"[%data+{16 * number}]", thread
        if kind == "bulk_load":
            mbarrier, waiter = self.new_mbarrier(1), self.random.choice(THREADS[:6])
            self.emit(
                thread, f"cp.async.bulk.shared::cluster.global.{COUNTED} [cell], {source}, 16, [{mbarrier}];"
            )
            self.emit(thread, f"mbarrier.arrive.expect_tx.relaxed.cta.shared.b64 _, [{mbarrier}], 16;")
        else:
            text = {
                "load": "ld.shared::cluster.u32 %r, [%cell];",
                "store": f"st.shared::cluster.u32 [%cell], {number};",
                "copy": f"cp.async.cg.shared.global [cell], {source}, 16; cp.async.commit_group;",
                "bulk_store": f"cp.async.bulk.global.shared::cta.bulk_group {source}, [cell], 16;"
                "cp.async.bulk.commit_group;",
            }
            self.emit(thread, text[kind])
        if kind in ("load", "store"):
            self.knowing.add(thread)

        def finish():
            if kind == "bulk_load":
                self.wait(waiter, mbarrier)
            elif kind in ("copy", "bulk_store"):
                self.emit(
                    thread, "cp.async.wait_group 0;" if kind == "copy" else "cp.async.bulk.wait_group.read 0;"
                )
            self.knowing.add(waiter)

        return finish

    @staticmethod
    def lanes(block, warps):
        return [thread for thread in THREADS if thread[0] == block and thread[1] in warps]

    def syncwarp(self):
        block, warp, _ = self.likely(THREADS)
        self.emit((block, warp), "bar.warp.sync -1;")
        self.passes(self.lanes(block, [warp]), self.lanes(block, [warp]))

    def named(self):
        block, first, _ = self.likely(THREADS)
        warps = {first, *self.random.sample(range(3), 2)}
        waiting = [warp for warp in sorted(warps) if self.random.random() < 0.7]
        number = next(self.barriers)
        for warp in warps:
            self.emit(
                (block, warp),
                f"barrier.{'sync' if warp in waiting else 'arrive'} {number}, {32 * len(warps)};",
            )
        self.passes(self.lanes(block, warps), self.lanes(block, waiting))

    def mbarrier(self):
        senders, block = {self.likely(THREADS), self.random.choice(THREADS)}, self.random.randrange(2)
        receivers = self.random.sample(self.lanes(block, range(3)), 2)
        mbarrier = self.new_mbarrier(len(senders))
        for sender in sorted(senders):
            self.emit(
                sender,
                f"mov.u32 %r, {mbarrier}; mapa.shared::cluster.u32 %r, %r, {block};"
                "mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%r];",
            )
        for receiver in receivers:
            self.wait(receiver, mbarrier)
        self.passes(senders, receivers)

    def flag(self):
        sender, receiver, place = (
            self.likely(THREADS),
            self.random.choice(THREADS),
            f"[%data+{64 + 4 * len(self.lines)}]",
        )
        self.emit(sender, f"st.release.gpu.global.u32 {place}, 1;")
        self.emit(
            receiver, f"again: ld.acquire.gpu.global.u32 %r, {place}; setp.ne.u32 %p, %r, 1; @%p bra again;"
        )
        self.passes([sender], [receiver])
        self.has_flag = True

    def fence(self):
        thread = self.likely(THREADS)
        self.emit(thread, "fence.proxy.async;")
        self.fenced |= {thread} & self.knowing

    def cluster(self):
        self.emit((), "barrier.cluster.arrive; barrier.cluster.wait;")
        self.passes(THREADS, THREADS)

    def text(self):
        body, self.lines = self.lines, []
        for number, count in enumerate(self.mbarriers):
            for block in range(2):
                self.emit((block, 0, 0), f"mbarrier.init.shared.b64 [mbarriers+{8 * number}], {count};")
        self.emit((0, 0, 0), "st.shared.v4.u32 [cell], {0, 0, 0, 0}; fence.proxy.async;")
        sync = "barrier.cluster.arrive; barrier.cluster.wait;"
        lines = "\n".join([*self.lines, sync, *body, sync])
        return f"""{header(90)}.visible .entry test(.param .u64 data) .reqnctapercluster 2 {{
.shared .align 16 .b8 cell[16]; .shared .align 8 .b64 mbarriers[16];
.reg .b32 %r, %block, %warp, %lane, %cell; .reg .b64 %data; .reg .pred %p;
ld.param.u64 %data, [data]; mov.u32 %block, %ctaid.x; mov.u32 %lane, %laneid;
mov.u32 %warp, %tid.x; shr.u32 %warp, %warp, 5; mov.u32 %cell, cell; mapa.shared::cluster.u32 %cell, %cell, 0;
{lines}
ret;
}}
"""


@pytest.mark.each_architecture
def test_a_race_is_reported_exactly_when_nothing_orders_two_accesses(gpu, depth, monkeypatch):
    gpu.require(90)
    if gpu.ptxas:
        gpu.load(Kernel(0).text())
    monkeypatch.setattr(gpu, "ptxas", None)
    count, verdicts = KERNELS * depth, Counter()
    for seed in range(count):
        kernel = Kernel(seed)
        text = kernel.text()
        with faults(gpu) as messages:
            gpu.run(text, array("I", range(100, 200)), grid=(2, 1, 1), block=(96, 1, 1))
        expected = "race" if kernel.is_racy else "fence" if kernel.lacks_fence else "sound"
        found = "sound" if not messages else "fence" if "missing proxy fence" in messages[0] else "race"
        # Where a flag orders the two, any proxy fence after the store counts.
        is_excused = (expected, found, kernel.has_flag) == ("fence", "sound", True)
        assert found == expected or is_excused, f"seed {seed}: {messages}\n{text}"
        verdicts[found] += 1
    assert min(verdicts["race"], verdicts["sound"]) > count / 5 and verdicts["fence"] > 5
