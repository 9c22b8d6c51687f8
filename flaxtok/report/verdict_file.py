"""verdict.json: the verdict for programs."""

import json

from flaxtok.report.cautions import doubts
from flaxtok.report.findings import Findings

FORMAT_VERSION = 1
_DIGITS = 6


def verdict_json(findings: Findings) -> bytes:
    verdict, choice = findings.verdict, findings.recommendation
    pairs = [
        {
            "first": first,
            "second": second,
            "gap": round(gap.value, _DIGITS),
            "low": round(gap.low, _DIGITS),
            "high": round(gap.high, _DIGITS),
            "outcome": verdict.outcome(first, second),
        }
        for (first, second), gap in verdict.gaps.items()
    ]
    content = {
        "format_version": FORMAT_VERSION,
        "winner": verdict.winner,
        "recommended": choice.arm if choice else None,
        "margin": verdict.margin,
        "doubts": doubts(findings),
        "pairs": pairs,
    }
    return (json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n").encode()
