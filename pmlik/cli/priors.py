"""One set of priors for several models, which need not have the same parameters."""

from collections.abc import Mapping, Sequence
from typing import cast

from pmlik.design.fixed import addressed_to
from pmlik.model import Model
from pmlik.priors.reading import read_prior
from pmlik.sources.built import Built


def _keys_for(model: Model, priors: Mapping[str, str]) -> list[str]:
    """Those of its parameters and labels, and of the hyperparameters that their priors lead to."""
    keys = list(addressed_to(cast(Built, model.source).design.layout.variables, priors))
    for key in keys:  # it grows, so that a hyperparameter's own parents are reached too
        keys += [name for name in read_prior(priors[key], key).parents.values() if name in priors and name not in keys]
    return keys


def with_shared_priors(models: Sequence[Model], priors: Mapping[str, str]) -> list[Model]:
    """Each model takes its own. A prior that none has a use for goes to all, to be refused."""
    keys = [_keys_for(model, priors) for model in models]
    unused = set(priors).difference(*keys)
    return [
        model.with_priors({key: text for key, text in priors.items() if key in own or key in unused})
        for model, own in zip(models, keys, strict=True)
    ]
