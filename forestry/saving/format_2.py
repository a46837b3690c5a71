"""From format 2 to format 3."""

from typing import Any

from forestry.data.encoding.bins import Cuts
from forestry.data.encoding.ranges import ranges_of


def upgrade(document: dict[str, Any]) -> dict[str, Any]:
    _add_ranges(document.get("training", document)["encoding"])
    if document["kind"] == "rules":
        document["efron"] = False  # a Cox model was fitted with Breslow's ties
    if document["kind"] == "selection" and document["forest"] is not None:
        upgrade(document["forest"])
    return document


def _add_ranges(encoding: dict[str, Any]) -> None:
    """The file holds every cut, and those give the ranges."""
    names = encoding["variables"]["names"]
    ranked = {ranking["name"] for ranking in encoding["rankings"]}
    for block in encoding["bins"]:
        is_ranked = [names[j] in ranked for j in block["variables"].tolist()]
        block["ranges"] = ranges_of(Cuts(block["cuts"], block["starts"]), is_open=is_ranked)
