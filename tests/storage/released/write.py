"""Writes the files in this folder. Run it with release 0.1.0 of pmlik, from any directory.

Each file holds a model, its MLE, and the predictions that the release gave on the model's own rows.
"""

from pathlib import Path

import numpy as np
import pandas as pd

import pmlik

rng, n = np.random.default_rng(0), 48
x, g = rng.uniform(1, 3, n), np.arange(n) % 6
DATA = pd.DataFrame(
    {
        "x": x,
        "g": g,
        "y": x + rng.normal(0, 1, 6)[g] * x + rng.normal(0, 0.5, n),
        "CD4+": rng.exponential(200, n),
        "CD4-": rng.uniform(1, 2, n),
        "a b": rng.normal(5, 2, n),
        "a_b": rng.normal(size=n),
        "1": rng.normal(size=n),
        "day": rng.choice(["2024-01-05", "2024-01-12", "2024-02-02"], n),
        "won": rng.integers(0, 2, n),
        "grade": rng.choice(["low", "medium", "high"], n),
        "kind": pd.Categorical(rng.choice(["a", "b", "d"], n), list("abcd")),
    }
)
MODELS = {
    "text_ordinal": pmlik.regression("grade ~ x + day", DATA, "ordered_logistic"),
    "unused_level": pmlik.regression("kind ~ x", DATA, "ordered_logistic"),
    "arithmetic": pmlik.regression("y - g ~ x + x**2 + `1` - g", DATA, formulas={"sigma": "~ x*x"}),
    "nested_numbers": pmlik.regression("y ~ 0 + Intercept + x/a_b", DATA.assign(Intercept=DATA["a b"])),
    "fixed_twice": pmlik.regression("y ~ sigma", DATA.assign(sigma=x), fixed={"sigma": 1.5}),
    "logistic": pmlik.regression("won ~ x", DATA, "logistic"),
    "shared_state": pmlik.regression("y ~ scale(`CD4+`) + scale(`CD4-`) + center(`x`)", DATA).with_data(DATA[:30]),
    "lost_state": pmlik.regression("y ~ scale(`a b`) + scale(a_b)", DATA),
    "repeated_transform": pmlik.regression("y ~ I(center(x) * center(x))", DATA),
    "independent_code": pmlik.regression("y ~ x + (1 + {x**2}||g)", DATA),
}
for name, model in MODELS.items():
    fit = model.find_MLE()
    predicted = model.predict(fit)
    pmlik.save(model, Path(__file__).parent / f"{name}.nc", mle=fit, predicted=predicted)
