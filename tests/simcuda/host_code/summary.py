"""Sums up the report of ci/cuda-host-rules, and gives its exit status."""

import json
import sys
from collections import Counter
from pathlib import Path

AGREES = "the host code agrees with the rules"


def main(report: Path) -> int:
    data = json.loads(report.read_text()) if report.exists() else {}
    results = data.get("results", [])
    counts = Counter(
        "agree" if row.get("message", "").startswith(AGREES) else row["status"] for row in results
    )
    print(
        f"\nATen's CUDA host code, with no kernel run and no value compared: {counts['agree']} cases "
        f"agree with the rules, {counts['xfail']} differ as is known, {counts['fail']} differ otherwise, "
        f"and {counts['skip']} could not be compared."
    )
    if data.get("partial"):
        return 2
    return 1 if counts["fail"] else 0 if counts["agree"] else 2


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
