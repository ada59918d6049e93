"""Turns samples into two tables: every engine's figures, and Skep's share of the fastest peer's time."""

import statistics
from dataclasses import dataclass

from measure import markdown, verdict
from runner import Results
from workloads import Result

# The open table formats. Plain Parquet and DuckDB's own storage are only references.
PEERS = ("delta-rs", "ducklake", "ducklake-noinline", "lance", "pyiceberg")
TARGETS = {
    "load": ("Load", 0.9),
    "scan_clean": ("Full scan, clean", 0.9),
    "scan_churned": ("Full scan, after churn", 1.0),
    "q6_clean": ("Q6, clean", 1.0),
    "q6_churned": ("Q6, after churn", 1.0),
    "update_1pct": ("Update 1% of rows", 0.9),
    "merge_1pct": ("Upsert 1% of rows", 0.5),
    "compaction": ("Major compaction", 0.9),
    "point_update": ("One-row update by key", 1 / 4),
    "small_commits_1": ("One-row commit, 1 thread", 1 / 5),
    "small_commits_8": ("One-row commit, 8 threads", 1 / 20),
    "concurrent_disjoint": ("Writers on different rows", 1 / 5),
}


@dataclass
class Share:
    """Skep against the fastest peer. Times are in seconds, and in a loop of commits are for each that succeeded."""

    work: str
    target: float
    skep: float
    peer: str
    fastest: float
    failures: int  # Skep's failed updates, and samples that did not finish

    @property
    def value(self) -> float:
        return self.skep / self.fastest

    @property
    def is_met(self) -> bool:
        return self.value <= self.target and not self.failures


def cost(sample: Result) -> float:
    return float(sample["seconds"] / (sample.get("commits") or 1))


def median(samples: list[Result]) -> Result | None:
    good = sorted((s for s in samples if "error" not in s), key=cost)
    return good[len(good) // 2] if good else None


def cell(workload: str, samples: list[Result], expected: str, repeats: int) -> str:
    mid = median(samples)
    if mid is None or "error" in samples[0]:
        return str(samples[0]["error"]) if samples else "n/a"
    good = [s for s in samples if "error" not in s]
    parts = [f"**{mid['commits'] / mid['seconds']:.1f}/s**" if "commits" in mid else f"**{mid['seconds']:.3f} s**"]
    parts += [f"{statistics.median(s['rss_mb'] for s in good):.0f} MB RSS", mid.get("note", "")]
    parts += [f"+{mid['added_mb']:.2f} MB disk"] * (mid["added_mb"] > 0) + [f"n={len(good)}"] * (len(good) < repeats)
    if workload == "fsyncs":
        parts = [f"{n / mid['commits']:.1f} {kind}" for kind, n in mid["synced"].items()] or ["none"]
    parts += ["**MISMATCH**"] * any(str(s["check"]) != expected for s in good)
    return ", ".join(filter(None, parts + [s["error"] for s in samples if "error" in s]))


def figures(results: Results, names: list[str], repeats: int) -> str:
    lines = []
    for workload, row in results.items():
        expected = statistics.mode([str(s["check"]) for ss in row.values() for s in ss if "check" in s] or [""])
        lines.append([workload, *(cell(workload, row[name], expected, repeats) for name in names)])
    return markdown(["workload", *names], lines)


def shares(results: Results) -> list[Share]:
    """One for each target that both Skep and a peer have a figure for."""
    found = []
    for workload, (work, target) in TARGETS.items():
        row = results.get(workload, {})
        mids = {name: mid for name, samples in row.items() if (mid := median(samples))}
        peers = [name for name in PEERS if name in mids and (workload != "compaction" or mids[name]["added_mb"] > 0)]
        if peers and "skep" in mids:
            fastest, peer = min((cost(mids[name]), name) for name in peers)
            failures = sum(sum(s["errors"].values()) if "update" in s else "error" in s for s in row["skep"])
            found.append(Share(work, target, cost(mids["skep"]), peer, fastest, failures))
    return found


def duration(seconds: float) -> str:
    return f"{seconds:.3f} s" if seconds >= 0.1 else f"{seconds * 1000:.2f} ms"


def share_table(found: list[Share]) -> str:
    def line(share: Share) -> list[str]:
        outcome = verdict(share.is_met) + f", {share.failures} failed" * bool(share.failures)
        peer = f"{duration(share.fastest)}, {share.peer}"
        return [share.work, duration(share.skep), peer, f"{share.value:.3f}", f"{share.target:g}", outcome]

    return markdown(["Work", "Skep", "Fastest peer", "Share", "At most", "Target"], [line(share) for share in found])
