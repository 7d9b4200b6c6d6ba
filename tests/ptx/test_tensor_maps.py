"""Copies through tensor maps, against a restatement that moves one element at a time."""

import ctypes
import functools
import itertools
import math
import operator
import random
import struct
from ctypes import c_int, c_uint, c_uint64
from dataclasses import dataclass

import pytest
from driver import DriverError, header
from launches import download, faults, kernel_of, launch, upload

pytestmark = pytest.mark.each_architecture

#: For each type: its format for `struct`, and its numbers in the driver and in `tensormap.replace`.
TYPES = {
    "u8": ("B", 0, 0),
    "u16": ("H", 1, 1),
    "u32": ("I", 2, 2),
    "s32": ("i", 3, 3),
    "u64": ("Q", 4, 4),
    "s64": ("q", 5, 5),
    "f16": ("e", 6, 6),
    "f32": ("f", 7, 7),
    "f64": ("d", 8, 9),
    "bf16": ("H", 9, 10),
    "tf32": ("f", 11, 11),
}
SWIZZLES = [0, 32, 64, 128]
TILE = 4096
OLD = 0xEE


@pytest.fixture(autouse=True)
def on_hopper(gpu):
    gpu.require(90)


@dataclass(frozen=True)
class Map:
    """Dimension 0 is the innermost."""

    type: str = "u32"
    sizes: tuple = (21, 7)
    box: tuple = (8, 4)
    steps: tuple = (1,) * 5
    swizzle: int = 0
    fills_nan: bool = False

    @property
    def format(self):
        return TYPES[self.type][0]

    @property
    def width(self):
        return struct.calcsize(self.format)

    @property
    def strides(self):
        """In bytes, with gaps. The last is the size of the whole tensor."""
        strides = [self.width]
        for size in self.sizes:
            strides.append((strides[-1] * size + 31) // 16 * 16)
        return strides

    def arguments(self, address):
        return {
            "type": TYPES[self.type][1],
            "rank": len(self.sizes),
            "address": address,
            "sizes": self.sizes,
            "strides": self.strides[1:-1],
            "box": self.box,
            "steps": self.steps,
            "interleave": 0,
            "swizzle": SWIZZLES.index(self.swizzle),
            "promotion": 0,
            "fill": int(self.fills_nan),
        }

    def rows(self, corner):
        """The indices of each along the outer dimensions."""
        axes = [range(at, at + size, step) for at, size, step in zip(corner, self.box, self.steps)]
        return [each[::-1] for each in itertools.product(*reversed(axes[1:]))]

    def elements(self, corner, start=0):
        """The offset of each in shared memory, and that in the tensor, or None if it lies outside."""
        for row, outer in enumerate(self.rows(corner)):
            for column in range(self.box[0]):
                index = (corner[0] + column, *outer)
                line, byte = divmod(
                    start + row * (self.swizzle or self.box[0] * self.width) + column * self.width, 128
                )
                cell = (byte // 16) ^ (line % (self.swizzle // 16 or 1))
                is_inside = all(0 <= at < size for at, size in zip(index, self.sizes))
                place = sum(map(operator.mul, index, self.strides))
                yield 128 * line + 16 * cell + byte % 16, place if is_inside else None


@dataclass(frozen=True)
class Patches(Map):
    """An im2col map for a convolution. `box` has the channels and pixels. `tap` is a place in the filter."""

    padding: tuple = ()
    filter: tuple = ()
    tap: tuple = ()

    def arguments(self, address):
        items = list(super().arguments(address).items())
        upper = [pad - size + 1 for pad, size in zip(self.padding, self.filter)]
        items[5:6] = zip(
            ("lower", "upper", "channels", "pixels"), ([-pad for pad in self.padding], upper, *self.box)
        )
        return dict(items)

    def windows(self):
        """The first input pixel of each output pixel, for more images than there are."""
        axes = [
            [step * output - pad for output in range((size + 2 * pad - extent) // step + 1)]
            for size, pad, extent, step in zip(self.sizes[1:], self.padding, self.filter, self.steps[1:])
        ]
        return [each[::-1] for each in itertools.product(range(self.box[1] + 2), *reversed(axes))]

    def rows(self, corner):
        windows = self.windows()
        chosen = windows[windows.index(tuple(corner[1:])) :][: self.box[1]]
        return [tuple(map(operator.add, each, (*self.tap, 0))) for each in chosen]


def encode(gpu, arguments, misalignment=0):
    room = ctypes.create_string_buffer(320)
    made = (ctypes.c_char * 128).from_buffer(room, -ctypes.addressof(room) % 128 + misalignment)
    wide = {"address": c_uint64, "sizes": c_uint64 * 6, "strides": c_uint64 * 6}
    kinds = wide | dict.fromkeys(("box", "steps", "lower", "upper"), c_int * 6)
    values = [
        kinds.get(name, c_uint)(*([value] if isinstance(value, int) else value))
        for name, value in arguments.items()
    ]
    gpu.call("cuTensorMapEncodeTiled" if "box" in arguments else "cuTensorMapEncodeIm2col", made, *values)
    return made


def building(map):
    """Builds the map from zeros as Triton does, at %map."""
    fields = [("rank", len(map.sizes) - 1), ("elemtype", TYPES[map.type][2])]
    fields += [("swizzle_mode", SWIZZLES.index(map.swizzle)), ("fill_mode", int(map.fills_nan))]
    for name, values in (
        ("global_dim", map.sizes),
        ("box_dim", map.box),
        ("element_stride", map.steps),
        ("global_stride", map.strides[1:-1]),
    ):
        fields += [(name, f"{axis}, {value}") for axis, value in enumerate(values)]
    bits = {"global_stride": 64, "global_address": 64}
    edits = "".join(
        f"@%first tensormap.replace.tile.{name}.shared::cta.b1024.b{bits.get(name, 32)} [draft], {value};\n"
        for name, value in [*fields, ("interleave_layout", 0), ("global_address", "%tensor")]
    )
    return f""".shared .align 128 .b8 draft[128];
mov.u32 %at, draft; mad.lo.u32 %at, %t, 4, %at; st.shared.u32 [%at], 0; bar.warp.sync -1;
{edits}mov.u64 %map, built;
tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned [%map], [draft], 128;
cvta.global.u64 %map, %map; fence.proxy.tensormap::generic.acquire.gpu [%map], 128;"""


@functools.cache
def copier(gpu, rank, action, prologue="", tap=()):
    """Each block fills its tile from the image, makes the copy, and writes the tile back."""
    place = "[%map, {" + ", ".join(f"%c{axis}" for axis in range(rank)) + "}]"
    if action in ("load", "multicast"):
        suffix, mask = (".multicast::cluster", ", 5") if action == "multicast" else ("", "")
        mode, offsets = (".im2col", f", {{{', '.join(map(str, tap))}}}") if tap else ("", "")
        copy = f"""@%first mbarrier.init.shared.b64 [full], 1; fence.mbarrier_init.release.cluster;
barrier.cluster.arrive; barrier.cluster.wait;
setp.eq.u32 %p, %block, 1; @%p bra DONE;
@%first mbarrier.arrive.expect_tx.shared.b64 _, [full], %bytes;
setp.eq.and.u32 %p, %block, 0, %first;
@%p cp.async.bulk.tensor.{rank}d.shared::cluster.global{mode}.mbarrier::complete_tx::bytes{suffix}
  [%start], {place}, [full]{offsets}{mask};
WAIT: mbarrier.try_wait.parity.shared.b64 %p, [full], 0; @!%p bra WAIT;
DONE: barrier.cluster.arrive; barrier.cluster.wait;"""
    else:
        verb, operation = ("cp", "") if action == "store" else ("cp.reduce", f".{action}")
        operation += ".im2col_no_offs" if tap else ""
        copy = f"""@%first {verb}.async.bulk.tensor.{rank}d.global.shared::cta{operation}.bulk_group
  {place}, [%start];
cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"""
    vector = "{%v0, %v1, %v2, %v3}"
    pieces = range(0, TILE, 512)
    return kernel_of(
        gpu,
        f"""{header(90)}.global .align 128 .b8 built[128];
.visible .entry test(.param .align 64 .b8 map[128], .param .u64 tensor, .param .u64 image,
                     .param .align 4 .b8 numbers[28]) {{
.shared .align 1024 .b8 tile[{TILE}]; .shared .align 8 .b64 full;
.reg .b64 %map, %tensor, %image; .reg .pred %first, %p;
.reg .b32 %t, %block, %at, %start, %bytes, %c<5>, %v<4>;
mov.u32 %t, %tid.x; mov.u32 %block, %ctaid.x; setp.eq.u32 %first, %t, 0;
mov.b64 %map, map; cvta.param.u64 %map, %map; ld.param.u64 %tensor, [tensor]; ld.param.u64 %image, [image];
{prologue}
mad.wide.u32 %image, %block, {TILE}, %image; mad.wide.u32 %image, %t, 16, %image;
mov.u32 %at, tile; ld.param.u32 %start, [numbers]; add.u32 %start, %start, %at; mad.lo.u32 %at, %t, 16, %at;
ld.param.u32 %bytes, [numbers+4]; {"".join(f"ld.param.u32 %c{n}, [numbers+{8 + 4 * n}];" for n in range(5))}
{"".join(f"ld.global.v4.u32 {vector}, [%image+{n}]; st.shared.v4.u32 [%at+{n}], {vector};" for n in pieces)}
fence.proxy.async; bar.sync 0;
{copy}
{"".join(f"ld.shared.v4.u32 {vector}, [%at+{n}]; st.global.v4.u32 [%image+{n}], {vector};" for n in pieces)}
ret; }}""",
    )


def transfer(gpu, map, corner, action, tensor, tile, start=0, built=False, change=lambda made, address: None):
    """The tensor and the tiles afterwards. `change` may alter the map before the launch."""
    blocks = 3 if action == "multicast" else 1
    on_device, image = upload(gpu, tensor), upload(gpu, tile * blocks)
    made = encode(gpu, map.arguments(on_device.value))
    change(made, on_device)
    numbers = (c_int * 7)(start, len(list(map.elements(corner))) * map.width, *corner)
    kernel = copier(gpu, len(corner), action, building(map) if built else "", getattr(map, "tap", ()))
    launch(gpu, kernel, made, on_device, image, numbers, grid=(blocks, 1, 1), cluster=(blocks, 1, 1))
    return download(gpu, on_device, len(tensor)), download(gpu, image, TILE * blocks)


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


def loaded(map, corner, tensor, start=0):
    tile = bytearray([OLD] * TILE)
    for own, place in map.elements(corner, start):
        tile[own : own + map.width] = bytes(map.width) if place is None else tensor[place : place + map.width]
    return tile


def assert_loads(gpu, map, corner, start=0, **options):
    tensor = noise(map.strides[-1])
    _, tile = transfer(gpu, map, corner, "load", tensor, bytes([OLD] * TILE), start, **options)
    assert tile == loaded(map, corner, tensor, start), (map, corner, start)


def assert_stores(gpu, map, corner, start=0, **options):
    tensor, tile = bytearray([OLD] * map.strides[-1]), noise(TILE)
    got, _ = transfer(gpu, map, corner, "store", tensor, tile, start, **options)
    for own, place in map.elements(corner, start):
        if place is not None:
            tensor[place : place + map.width] = tile[own : own + map.width]
    assert got == tensor, (map, corner, start)


def random_copy(rng, rank, swizzle, least):
    """A map, a corner and a place in the tile. No coordinate is below `least`."""
    type = rng.choice([each for each in TYPES if each != "tf32"])
    per_cell = 16 // Map(type).width
    outer = [rng.randint(1, [0, 0, 20, 4, 2, 2][rank]) for _ in range(rank - 1)]
    steps = [1] + [rng.choice([1, 1, 2, 3]) for _ in outer]
    box = [per_cell * rng.randint(1, (swizzle or 112) // 16)]
    box += [size * step - rng.randrange(step) for size, step in zip(outer, steps[1:])]
    sizes = [rng.randint(size // 2 + 1, size + 3) for size in box]
    corner = [per_cell * rng.randint(least, 1)] + [rng.choice([least, 0, 0, 1]) for _ in outer]
    return Map(type, tuple(sizes), tuple(box), tuple(steps), swizzle), corner, 128 * rng.randrange(8)


@pytest.mark.parametrize("swizzle", SWIZZLES)
@pytest.mark.parametrize("rank", range(1, 6))
def test_boxes_that_cross_the_edges_are_loaded_and_stored(gpu, depth, rank, swizzle):
    rng = random.Random(rank * 1000 + swizzle)
    for _ in range(4 * depth):
        assert_loads(gpu, *random_copy(rng, rank, swizzle, -1))
        assert_stores(gpu, *random_copy(rng, rank, swizzle, 0))


@pytest.mark.parametrize("rank", [3, 4, 5])
def test_im2col_gathers_the_pixels_of_a_convolution(gpu, depth, rank):
    rng, axes = random.Random(rank), range(rank - 2)
    for _ in range(6 * depth):
        sizes, steps = (12, *(rng.randint(3, 6) for _ in axes), 2), (1, *(rng.randint(1, 2) for _ in axes), 1)
        plain = {"sizes": sizes, "box": (8, rng.randint(1, 24)), "swizzle": rng.choice(SWIZZLES)}
        padding, extents = [rng.randint(0, 2) for _ in axes], [rng.randint(2, 3) for _ in axes]
        load = Patches(**plain, steps=steps, padding=padding, filter=extents, tap=(1, 0, 1)[: rank - 2])
        store = Patches(**plain, padding=[0 for _ in axes], filter=[1 for _ in axes], tap=(0,) * (rank - 2))
        for patches, assert_copies in ((load, assert_loads), (store, assert_stores)):
            window = rng.choice([each for each in patches.windows() if each[-1] < 2])
            assert_copies(gpu, patches, (rng.choice([0, 8]), *window))


def test_the_driver_checks_the_corners_and_pixels_of_im2col(gpu):
    right = Patches(sizes=(8, 4, 4, 1), padding=(1, 1), filter=(3, 3)).arguments(4096)
    encode(gpu, right | {"lower": (-128, 2), "pixels": 1024})
    for wrong in ({"lower": (-129, 0)}, {"lower": (0, 3)}, {"pixels": 1025}, {"channels": 260}, {"rank": 2}):
        with pytest.raises(DriverError, match="INVALID_VALUE"):
            encode(gpu, right | wrong)


def test_the_swizzles_are_those_of_the_isas_tables(gpu):
    for swizzle, line, cells in (
        (32, 1, [1, 0, 3, 2, 5, 4, 7, 6]),
        (64, 3, [3, 2, 1, 0, 7, 6, 5, 4]),
        (64, 4, [0, 1, 2, 3, 4, 5, 6, 7]),
        (128, 5, [5, 4, 7, 6, 1, 0, 3, 2]),
    ):
        shape = (swizzle, 1024 // swizzle)
        map = Map("u8", shape, shape, swizzle=swizzle)
        tensor = bytearray(map.strides[-1])
        for row, column in itertools.product(range(shape[1]), range(swizzle)):
            tensor[row * map.strides[1] + column] = (row * swizzle + column) // 16
        _, tile = transfer(gpu, map, (0, 0), "load", tensor, bytes(TILE))
        assert list(tile[128 * line : 128 * line + 128 : 16]) == [8 * line + cell for cell in cells]


def test_a_box_far_outside_is_all_fill(gpu):
    for corner in ((-(2**31), 0), (2**31 - 16, 2**31 - 4), (0, -4), (24, 0)):
        assert_loads(gpu, Map(), corner)


@pytest.mark.parametrize(("type", "built"), [("f16", 0), ("bf16", 0), ("f32", 0), ("f64", 0), ("f64", 1)])
def test_the_fill_can_be_nan(gpu, type, built):
    map = Map(type, (5, 3), fills_nan=True)
    _, tile = transfer(gpu, map, (0, -1), "load", bytes(map.strides[-1]), bytes(TILE), built=built)
    for own, place in map.elements((0, -1)):
        bits = tile[own : own + map.width]
        (value,) = struct.unpack("f", bytes(2) + bits) if type == "bf16" else struct.unpack(map.format, bits)
        assert math.isnan(value) if place is None else value == 0


def test_a_load_rounds_to_tf32(gpu):
    tensor = struct.pack("4f", 1 + 2**-10, 1 + 2**-12, 1 + 3 * 2**-12, -3 - 2**-20) + bytes(16)
    _, tile = transfer(gpu, Map("tf32", (4,), (4,)), (0,), "load", tensor, bytes(TILE))
    assert struct.unpack_from("4f", tile) == (1 + 2**-10, 1, 1 + 2**-10, -3)


@pytest.mark.parametrize(
    ("operation", "rule", "types"),
    [
        ("add", operator.add, "u32 s32 u64 f16 f32"),
        ("min", min, "u32 s32 u64 s64 f16"),
        ("max", max, "u32 s32 s64 f16"),
        ("inc", lambda old, limit: 0 if old >= limit else old + 1, "u32"),
        ("dec", lambda old, limit: limit if old == 0 or old > limit else old - 1, "u32"),
        ("and", operator.and_, "u32 u64"),
        ("or", operator.or_, "u32"),
        ("xor", operator.xor, "u64"),
    ],
)
def test_a_store_can_reduce(gpu, operation, rule, types):
    rng = random.Random(0)
    for type in types.split():
        map = Map(type, (21, 5), swizzle=64)

        def values(size, map=map):
            least = 0 if map.type[0] == "u" else -9
            return b"".join(struct.pack(map.format, rng.randint(least, 9)) for _ in range(size // map.width))

        tensor, tile = bytearray(values(map.strides[-1])), values(TILE)
        got, _ = transfer(gpu, map, (16, 2), operation, tensor, tile)
        for own, place in map.elements((16, 2)):
            if place is not None:
                old, new = (struct.unpack_from(map.format, *at)[0] for at in ((tensor, place), (tile, own)))
                struct.pack_into(map.format, tensor, place, rule(old, new))
        assert got == tensor, type


def test_a_multicast_reaches_the_blocks_of_its_mask(gpu):
    map, old = Map(swizzle=32), bytes([OLD] * TILE)
    tensor = noise(map.strides[-1])
    _, tiles = transfer(gpu, map, (16, 5), "multicast", tensor, old, start=256)
    tile = loaded(map, (16, 5), tensor, 256)
    assert tiles == tile + old + tile


def test_a_kernel_builds_a_map_from_zeros(gpu):
    rng = random.Random(1)
    assert_loads(gpu, *random_copy(rng, 5, 128, -1), built=True)
    assert_stores(gpu, *random_copy(rng, 3, 32, 0), built=True)


def test_a_map_survives_a_new_address_and_the_workaround_for_old_drivers(gpu):
    def change(made, address):
        made[:] = encode(gpu, Map().arguments(0))[:]
        gpu.call("cuTensorMapReplaceAddress", made, address)
        (c_uint64 * 2).from_buffer(made)[1] &= ~(1 << 21)

    assert_loads(gpu, Map(), (4, 1), change=change)


@pytest.mark.parametrize(
    ("wrong", "right", "reason"),
    [
        ({"type": 16}, {"type": 12}, "element type is 16"),
        ({"rank": 0}, {"rank": 1}, "rank is 0"),
        ({"rank": 6}, {}, "rank is 6"),
        ({"interleave": 1}, {}, "rank is 2, and must be from 3"),
        ({"interleave": 3}, {}, "interleave is 3"),
        ({"address": 4104}, {"address": 4112}, "address is not a multiple of 16"),
        ({"sizes": (21, 0)}, {"sizes": (1, 1)}, "size of dimension 1 is 0"),
        ({"sizes": (21, 2**32 + 1)}, {"sizes": (21, 2**32)}, "size of dimension 1"),
        ({"strides": (104,)}, {"strides": (96,)}, "stride in bytes of dimension 1 is 104"),
        ({"strides": (2**40,)}, {"strides": (2**40 - 16,)}, "below 2^40"),
        ({"box": (8, 0)}, {"box": (8, 1)}, "box's size of dimension 1 is 0"),
        ({"box": (8, 257)}, {"box": (8, 256)}, "box's size of dimension 1 is 257"),
        ({"box": (6, 4)}, {"box": (4, 4)}, "rows is 24"),
        ({"box": (12, 4), "swizzle": 1}, {"box": (12, 4), "swizzle": 2}, "at most the swizzle's 32"),
        ({"steps": (1, 0)}, {}, "element stride of dimension 1 is 0"),
        ({"steps": (1, 9)}, {"steps": (1, 8)}, "element stride of dimension 1 is 9"),
        ({"swizzle": 7}, {"swizzle": 3}, "swizzle is 7"),
        ({"promotion": 4}, {"promotion": 3}, "promotion is 4"),
        ({"fill": 2, "type": 7}, {"fill": 1, "type": 7}, "fill is 2"),
        ({"fill": 1}, {}, "only a floating type"),
    ],
)
def test_the_driver_rejects_a_map_and_says_why(gpu, capfd, wrong, right, reason):
    encode(gpu, Map().arguments(4096) | right)
    with pytest.raises(DriverError, match="INVALID_VALUE"):
        encode(gpu, Map().arguments(4096) | wrong)
    assert not gpu.is_virtual or reason in capfd.readouterr().err


def test_a_map_must_be_aligned(gpu):
    with pytest.raises(DriverError, match="INVALID_VALUE"):
        encode(gpu, Map().arguments(4096), misalignment=32)


def overwritten_with(data):
    return {"change": lambda made, _: ctypes.memmove(made, data, 128)}


@pytest.mark.parametrize(
    ("map", "corner", "action", "options", "message"),
    [
        (Map(), (0, 0), "load", {"start": 64}, "shared memory is not a multiple of 128"),
        (Map(), (2, 0), "load", {}, "begins at element 2 of a row"),
        (Map(), (0, -1), "store", {}, "at the coordinate -1"),
        (Map(), (0, 0, 0), "load", {}, "rank 3, but its tensor map has rank 2"),
        (Map(), (0, 0), "load", overwritten_with(bytes(128)), "tensor map is not valid"),
        (Map(), (0, 0), "store", overwritten_with(noise(128)), "tensor map is not valid"),
        (Map(), (0, 0), "load", {"start": TILE}, "out of bounds"),
        (Map(sizes=(21, 70)), (0, 8), "load", {}, "out of bounds"),
    ],
)
def test_an_illegal_copy_is_a_fault(gpu, map, corner, action, options, message):
    with faults(gpu) as found, pytest.raises(DriverError):
        transfer(gpu, map, corner, action, bytes(Map().strides[-1]), bytes(TILE), **options)
    assert len(found) == 1 and message in found[0]


def test_an_interleaved_map_is_refused_by_name(gpu):
    with faults(gpu) as found, pytest.raises(DriverError, match="NOT_SUPPORTED"):
        encode(gpu, Map(sizes=(4, 4, 4), box=(4, 4, 4)).arguments(4096) | {"interleave": 1})
    assert "interleaved" in found[0]
