"""Compares the outcomes of the same tests on a device and on the virtual GPU, from pytest's JUnit files.

python ci/compare_outcomes.py DEVICE.xml ENGINE.xml

A test that passes only on the virtual GPU shows that it misreads PTX's manual as the engine does.
"""

import sys
from xml.etree import ElementTree


def outcomes(path: str) -> dict[str, str]:
    try:
        tests = ElementTree.parse(path).iter("testcase")
    except (OSError, ElementTree.ParseError) as error:
        print(f"{path}: cannot read it: {error}", file=sys.stderr)
        sys.exit(2)
    kinds = {"failure": "fails", "error": "fails", "skipped": "is skipped"}
    return {
        f"{test.get('classname')}::{test.get('name')}": next(
            (kinds[each.tag] for each in test if each.tag in kinds), "passes"
        )
        for test in tests
        # An interrupted run leaves a test without a name.
        if test.get("name")
    }


def main(device_file: str, engine_file: str) -> int:
    device, engine = outcomes(device_file), outcomes(engine_file)
    # Only the engine reports races and stray accesses, so a device skips those tests.
    compared = {name: (each, engine[name]) for name, each in device.items() if name in engine}
    compared = {name: pair for name, pair in compared.items() if pair[0] != "is skipped"}
    different = {name: pair for name, pair in compared.items() if pair[0] != pair[1]}
    for name, (on_device, on_engine) in different.items():
        print(f"{name} {on_device} on the device, and {on_engine} on the virtual GPU")
    print(f"{len(compared)} of {len(device | engine)} tests were compared, and {len(different)} differ")
    return 1 if different else 0 if compared and device.keys() == engine.keys() else 2


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
