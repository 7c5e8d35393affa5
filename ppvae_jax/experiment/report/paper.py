"""The figures of Duan et al. (2020)."""

from collections.abc import Mapping
from typing import Any

_KEYS = "accuracy", "log_variance", "distinct_1", "distinct_2"
_Values = tuple[float | None, ...]
_TABLES_2_AND_5: dict[tuple[str, str], dict[str, _Values]] = {
    ("yelp", "sentiment"): {
        "s-vae": (0.7194, -5.38, 0.0198, 0.2520),
        "ctrl-gen": (0.6998, -2.78, 0.0026, 0.0164),
        "fine-tune": (0.5319, None, 0.0281, 0.2845),
        "ppvae-single": (0.7832, -11.12, 0.0350, 0.2568),
        "ppvae": (0.8484, -11.90, 0.0356, 0.2627),
    },
    ("yelp", "length"): {
        "s-vae": (0.8598, -4.82, 0.0187, 0.1795),
        "ctrl-gen": (0.3957, -1.96, 0.0021, 0.0146),
        "fine-tune": (0.9456, None, 0.0340, 0.2923),
        "ppvae-single": (0.9640, -6.96, 0.0375, 0.2549),
        "ppvae": (0.9722, -7.64, 0.0372, 0.2538),
    },
    ("news", "topic"): {
        "s-vae": (0.6930, -2.32, 0.0360, 0.2162),
        "ctrl-gen": (0.5335, -3.39, 0.0107, 0.0431),
        "ppvae-single": (0.7725, -3.82, 0.0497, 0.3152),
        "ppvae": (0.8024, -3.68, 0.0478, 0.3056),
    },
}
_TABLE_6: dict[tuple[str, str, str, float], _Values] = {
    ("yelp", "long", "beta", 0): (1.0000, None, 0.0001, 0.0001),
    ("yelp", "long", "beta", 2): (0.9938, None, 0.0256, 0.1629),
    ("yelp", "long", "beta", 5): (0.9908, None, 0.0301, 0.2112),
    ("yelp", "long", "beta", 10): (0.9875, None, 0.0324, 0.2370),
}


def figures(corpus: str, row: Mapping[str, Any]) -> dict[str, float]:
    """What the paper reports for a row of `results.json`, which may be nothing."""
    if row["accuracy"] is None:  # Its conditions are not the paper's, whatever its task is called.
        return {}
    if "setting" in row:
        values = _TABLE_6.get((corpus, next(iter(row["conditions"])), row["setting"], row["value"]))
    else:
        values = _TABLES_2_AND_5.get((corpus, row["task"]), {}).get(row["method"])
    return {k: v for k, v in zip(_KEYS, values or (), strict=False) if v is not None}
