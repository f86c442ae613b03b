"""Streams that are named as Prometheus prints a series: metric{label="value",...}."""

import json
import re
from collections.abc import Iterable, Mapping

_PAIR = r'([^{}=,"]+)=("(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*")'
_LABELS = re.compile(rf"\{{{_PAIR}(?:,{_PAIR})*\}}")


def series_name(metric: str, labels: Mapping[str, str]) -> str:
    pairs = ",".join(f"{key}={json.dumps(labels[key], ensure_ascii=False)}" for key in sorted(labels))
    return f"{metric}{{{pairs}}}" if pairs or not metric else metric


def metric_of(name: str) -> str:
    return name.partition("{")[0]


def labels_of(name: str) -> dict[str, str]:
    """None, if the name has any other form."""
    rest = name[len(metric_of(name)) :]
    pairs = re.findall(_PAIR, rest) if _LABELS.fullmatch(rest) else ()
    return {key: json.loads(value) if "\\" in value else value[1:-1] for key, value in pairs}


def short_names(names: Iterable[str]) -> dict[str, str]:
    """For people to read: each name without the labels that all of them share. Empty if they share none."""
    labelled: dict[str, dict[str, str]] = {}
    shared: set[tuple[str, str]] = set()
    for name in dict.fromkeys(names):
        labels = labels_of(name)
        shared = shared.intersection(labels.items()) if labelled else set(labels.items())
        if not shared:
            return {}
        labelled[name] = labels
    return {
        name: series_name(metric_of(name), dict(labels.items() - shared))
        for name, labels in (labelled.items() if len(labelled) > 1 else ())
    }


def having_parts(text: str, names: Iterable[str]) -> list[str]:
    """The names that hold every word of `text`. Whole words are preferred, so web-1 does not also find web-10."""
    parts, unquoted = re.findall(r"[^\s{},]+", text.replace('"', "")), {n: n.replace('"', "") for n in names}
    found = [name for name, bare in unquoted.items() if parts and all(part in bare for part in parts)]
    words = [re.compile(rf"(?<!\w){re.escape(part)}(?!\w)") for part in parts]
    return [name for name in found if all(word.search(unquoted[name]) for word in words)] or found
