"""What R, brms, glmmTMB, statsmodels, Bambi, PyMC and SciPy call pmlik's families."""

import re

_OTHER_NAMES = {
    "normal": "gaussian norm gauss linear ols lm",
    "student_t": "t student scat tfamily",
    "skew_normal": "skewnorm",
    "gumbel": "gumbelr",
    "gev": "genextreme genextremevalue gevlss",
    "generalized_pareto": "gpd gp genpareto generalisedpareto",
    "mv_normal": "mvn mvnorm multivariatenormal",
    "exponential": "exp expon",
    "lognormal": "lnorm lognorm loggaussian",
    "weibull": "weibullmin",
    "wald": "inversegaussian invgauss",
    "beta": "betar betareg betafamily betamodel",
    "hurdle_gamma": "zigamma zeroinflatedgamma",
    "zero_one_inflated_beta": "zoib beinf zeroinflatedbeta oneinflatedbeta",
    "poisson": "pois",
    "negative_binomial": "negbinomial negbin nbinom nbinom2 nb nb2 glmnb",
    "zero_inflated_poisson": "zip",
    "zero_inflated_negative_binomial": "zinb zeroinflatednegbinomial zeroinflatednegativebinomialp",
    "bernoulli": "logit binary",
    "binomial": "binom",
    "beta_binomial": "betabinom",
    "categorical": "multinomial multinom mnlogit softmax",
    "ordered_logistic": "ologit orderedlogit propodds ocat",
    "ordered_probit": "oprobit",
}
_OURS = {other: name for name, others in _OTHER_NAMES.items() for other in others.split()}

_FOR_ORDINAL = "Did you mean 'ordered_logistic', or 'ordered_probit' for the probit link?"
_NO_QUASI = "A quasi-likelihood is not a likelihood."
_ADVICE = {
    **dict.fromkeys(("cumulative", "ordinal", "ordered", "orderedmodel", "polr", "clm"), _FOR_ORDINAL),
    "quasipoisson": f"{_NO_QUASI} For overdispersed counts, use 'negative_binomial'.",
    "quasibinomial": f"{_NO_QUASI} For overdispersed successes, use 'beta_binomial'; for proportions, 'beta'.",
    "probit": "For probit regression, use 'bernoulli' with the link 'probit'.",
    "nbinom1": "The nearest is 'negative_binomial', whose variance is quadratic in the mean.",
    "tweedie": "For zeros and positive amounts, use 'hurdle_gamma'.",
    "ordbeta": "For proportions that include 0 or 1, use 'zero_one_inflated_beta'.",
    "tobit": "Use 'normal', with the censoring as interval=.",
    "truncatedpoisson": "Use 'poisson' with truncation=(1, None).",
    "truncatednbinom2": "Use 'negative_binomial' with truncation=(1, None).",
}


def _plain(name: str) -> str:
    """Without case, punctuation, or the brackets of R's ``gaussian(link=...)``."""
    return re.sub("[^a-z0-9]", "", name.casefold().partition("(")[0])


def hint_for(name: str, own_names: list[str]) -> str | None:
    """A sentence that gives our family for another library's name."""
    ours = (_OURS | {_plain(own): own for own in own_names}).get(_plain(name))
    return f"Did you mean {ours!r}?" if ours else _ADVICE.get(_plain(name))
