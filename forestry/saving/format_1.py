"""Format 1, of release 0.1.0, made format 2. It named the package's records of that time, field by field."""

from typing import Any

import numpy as np
import polars as pl

_Fields = dict[str, Any]

_UNSCALED = {"centre": np.zeros(1), "stretch": 1.0, "limits": (-np.inf, np.inf), "gains": None}


def upgrade(tagged: _Fields) -> _Fields:
    old = _untagged(tagged)
    upgrades = {
        "SavedForest": _forest,
        "SavedRules": _rules,
        "SavedSelection": _selection,
        "SavedPredictor": _predictor,
    }
    return upgrades[tagged["record"]](old)


def _untagged(value: Any) -> Any:
    """Records become dicts of their fields, and tuples and sets lists."""
    match value:
        case list():
            return [item if type(item) is str else _untagged(item) for item in value]
        case {"record": _, "fields": entries} | {"dict": entries}:
            return {key: _untagged(item) for key, item in entries.items()}
        case {"tuple": items} | {"frozenset": items}:
            return _untagged(items)
        case {"series": frame}:
            return frame
        case {"dtypes": parts}:
            samples, indexes = _untagged(parts)
            return samples.dtypes[0] if "single" in value else {"samples": samples, "indexes": indexes}
    return value


def _forest(old: _Fields) -> _Fields:
    kept = {key: old[key] for key in ("seed", "settled", "trees")}
    kept |= {"options": _options(old["options"]), "scaling": _UNSCALED, "covariates": None}
    return kept | {"kind": "forest", "training": _training(old), "is_selected": old["selected"]}


def _rules(old: _Fields) -> _Fields:
    kept = {key: old[key] for key in ("seed", "family", "settings", "forced", "fitted")}
    return kept | {"kind": "rules", "training": _training(old), "source": old["forest"] and _forest(old["forest"])}


def _selection(old: _Fields) -> _Fields:
    kept = {key: old[key] for key in ("method", "choice")}
    kept |= {"options": _options(old["options"]), "criteria": old["criteria"] | {"size": None}}
    return kept | {"kind": "selection", "training": _training(old), "forest": old["forest"] and _forest(old["forest"])}


def _predictor(old: _Fields) -> _Fields:
    model = (
        {"trees": old["model"], "scaling": _UNSCALED, "covariates": None}
        if old["family"] is None
        else {"rules": old["model"], "family": old["family"]}
    )
    return model | {
        "kind": "predictor",
        "formula": old["formula"],
        "response": _response(old["response"], np.empty(0), np.empty(0)),
        "encoding": _encoding(old["encoding"]),
        "table": old["rules"],
    }


def _options(old: _Fields) -> _Fields:
    return old | {"stretch": 1.0}


def _training(old: _Fields) -> _Fields:
    observed = old["observed"]
    kept = {key: observed[key] for key in ("formula", "used", "values", "weights_column", "clusters", "notes")}
    return kept | {
        "encoding": _encoding(old["encoding"]),
        "varying": None,
        "response": _response(observed["response"], observed["y"], observed["events"]),
        "clusters_column": None,
        "covariate_count": 0,
        "sets": None,
        "weights": np.ones(len(observed["y"])) if observed["weights"] is None else observed["weights"],
    }


def _response(old: _Fields, values: np.ndarray, events: np.ndarray | None) -> _Fields:
    response = {"variable": _variables(old["variable"]), "values": values}
    if "event" in old:
        survival = {"kind": "survival", "events": events, "entries": None}
        return response | survival | {"text": old["text"], "event_status": old["event"]}
    if old["classes"] is None:
        return response | {"kind": "numbers"}
    return response | {"kind": "two classes" if len(old["classes"]) == 2 else "classes", "classes": old["classes"]}


def _encoding(old: _Fields) -> _Fields:
    kept = {key: old[key] for key in ("dtypes", "labelled", "levels", "nominal")}
    return kept | {
        "variables": _variables(old["variables"]),
        "bins": [
            {"variables": block["variables"], "cuts": block["cuts"]["values"], "starts": block["cuts"]["starts"]}
            for block in old["numbers"]["blocks"]
        ],
        "rankings": [{"name": name, "values": values} for name, values in old["numbers"]["rankings"].items()],
        "labels": old["categories"]["levels"],
    }


def _variables(old: _Fields) -> _Fields:
    transforms = [each | {"columns": pl.DataFrame(schema=each["columns"])} for each in old["transforms"].values()]
    return {"names": old["names"], "transforms": transforms}
