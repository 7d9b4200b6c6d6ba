"""Where the ISA puts each element of a matrix, and kernels that run one matrix instruction."""

from array import array

from driver import header
from tensor_cores import width
from values import accepts, show


def a_place(bits, lane, i):
    """The row and column of a_i, from the ISA's section for each shape."""
    group, thread = divmod(lane, 4)
    if bits >= 32:
        return group + 8 * (i % 2), thread + 4 * (i // 2)
    if bits == 16:
        return group + 8 * (i in (2, 3, 6, 7)), thread * 2 + (i & 1) + 8 * (i >= 4)
    if bits == 8:
        return group + 8 * (4 <= i < 8 or i >= 12), thread * 4 + (i & 3) + 16 * (i >= 8)
    if bits == 4:
        return group + 8 * (8 <= i < 16 or i >= 24), thread * 8 + (i & 7) + 32 * (i >= 16)
    return group + 8 * (32 <= i < 64 or i >= 96), thread * 32 + (i & 31) + 128 * (i >= 64)


def b_place(bits, lane, i):
    """The column and row of b_i."""
    group, thread = divmod(lane, 4)
    if bits >= 32:
        return group, thread + 4 * i
    if bits == 16:
        return group, thread * 2 + (i & 1) + 8 * (i >= 2)
    if bits == 8:
        return group, thread * 4 + (i & 3) + 16 * (i >= 4)
    if bits == 4:
        return group, thread * 8 + (i & 7) + 32 * (i >= 8)
    return group, thread * 32 + (i & 31) + 128 * (i >= 32)


def c_place(lane, i):
    """Further tiles of 8 columns follow, as in wgmma."""
    return lane // 4 + 8 * (i % 4 >= 2), lane % 4 * 2 + (i & 1) + 8 * (i // 4)


def dealt(matrix, count, place, threads=32):
    """Each thread's `count` elements."""
    places = ([place(thread, i) for i in range(count)] for thread in range(threads))
    return [[matrix[line][index] for line, index in own] for own in places]


def to_words(elements, type):
    bits = width(type)
    count = max(32 // bits, 1)
    groups = (elements[first : first + count] for first in range(0, len(elements), count))
    return [sum(element << bits * i for i, element in enumerate(group)) for group in groups]


def to_elements(words, type):
    bits = width(type)
    return [word >> bits * i & 2**bits - 1 for word in words for i in range(max(32 // bits, 1))]


def to_registers(fragments, type):
    return [to_words(elements, type) for elements in fragments]


def run_registers(gpu, body, inputs, count, *, bits=32, memory=None, block=32, shared=0):
    """Each thread gets its words of `inputs`, such as {"a": [[a0, a1], ...]}, and gives back d0 and so on.

    In `body`, A is the list of the registers a0 and so on, and %memory is the address of `memory`.
    """
    threads = len(next(iter(inputs.values())))
    counts = {name: len(words[0]) for name, words in inputs.items()}
    names = [f"{name}{i}" for name, size in counts.items() for i in range(size)]
    counts["d"] = count
    lists = {
        name.upper(): "{" + ", ".join(f"{name}{i}" for i in range(n)) + "}" for name, n in counts.items()
    }
    text = f"""{header(gpu.architecture)}.extern .shared .align 1024 .b8 dynamic[];
.visible .entry test(.param .u64 inputs, .param .u64 outputs, .param .u64 memory) {{
.reg .b64 %in, %out, %memory, %d<4>; .reg .b32 %t, %r<8>; .reg .pred %p;
{"".join(f".reg .b{bits} {name}<{size}>;" for name, size in counts.items() if size)}
ld.param.u64 %in, [inputs]; ld.param.u64 %out, [outputs]; ld.param.u64 %memory, [memory];
mov.u32 %r0, %ctaid.x; mov.u32 %t, %tid.x; mad.lo.u32 %r0, %r0, {block}, %t;
mad.wide.u32 %in, %r0, {8 * len(names)}, %in; mad.wide.u32 %out, %r0, {8 * count}, %out;
{"".join(f"ld.global.b{bits} {name}, [%in+{8 * i}];" for i, name in enumerate(names))}
{body.format(**lists)}
{"".join(f"st.global.b{bits} [%out+{8 * i}], d{i};" for i in range(count))}
ret;
}}
"""
    words = array("Q", (word for own in zip(*inputs.values(), strict=True) for part in own for word in part))
    outputs = array("Q", bytes(8 * max(count * threads, 1)))
    memory = array("Q", [0]) if memory is None else memory
    gpu.run(text, words, outputs, memory, grid=(threads // block, 1, 1), block=(block, 1, 1), shared=shared)
    return [outputs[thread * count : (thread + 1) * count].tolist() for thread in range(threads)]


def assert_elements(got, expected, label):
    """Both have a list of elements for each thread, or for each row."""
    wrong = [
        f"element {i} of {number} is {bits:#x}, and should be {show(right)}"
        for number, own in enumerate(zip(got, expected, strict=True))
        for i, (bits, right) in enumerate(zip(*own, strict=True))
        if not accepts(right, bits)
    ]
    assert not wrong, f"{label}: {len(wrong)} are wrong:\n" + "\n".join(wrong[:5])
