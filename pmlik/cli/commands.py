"""The four commands."""

import itertools
import shlex
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from pmlik import ranking, storage
from pmlik.cli import methods, output
from pmlik.cli.building import Request, build_models, is_formula
from pmlik.cli.claims import Answers, ClaimText, Under, named_priors
from pmlik.cli.methods import Method
from pmlik.cli.options import Options, with_options
from pmlik.errors import InputError
from pmlik.families import FAMILIES
from pmlik.families.family import Family
from pmlik.inference.intervals.central import check_probability
from pmlik.inference.sampling.draws import Draws
from pmlik.influence.influence import Influence
from pmlik.model import Model

# Plain help: labels such as party[green] would otherwise be read as Rich markup.
app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)

_USUAL_PROB = 0.95

File = Annotated[Path, Argument(metavar="FILE", help="A text, Excel, Parquet, Feather, Stata, SPSS or SAS file.")]
Subject = Annotated[
    list[str], Argument(metavar="MODEL", help="A formula such as 'y ~ x + (1|g)', a column, or columns for mv_normal.")
]
FamilyName = Annotated[str, Option(metavar="NAME", help="The likelihood; 'pmlik families' lists them.")]
Components = Annotated[int, Option(min=1, metavar="K", help="Fit a mixture of this many components.")]
Seed = Annotated[int, Option(min=0, metavar="N", help="The same seed gives the same draws.")]
Save = Annotated[Path | None, Option(metavar="FILE", help="Keep the model and results for pmlik.load.")]
Json = Annotated[bool, Option("--json", help='Print JSON, with null for NaN and "Infinity" for inf.')]


def _show_version(asked: bool) -> None:
    if asked:
        output.show(f"pmlik {version('pmlik')}")
        raise typer.Exit


@app.callback()
def pmlik(
    _: Annotated[bool, Option("--version", callback=_show_version, help="Show the version and exit.")] = False,
) -> None:
    """Likelihood-first PyMC: the MLE, the MAP, the posterior, and how fast the prior fades."""


def _prepare(file: Path, request: Request, save: Path | None, page: Path | None = None) -> Model:
    """The model, once everything that could refuse its results has been asked."""
    output.require_writable(file, save, page)
    [model] = build_models(file, [request])
    if save:
        storage.require_storable(model)
    return model


def _keep(model: Model, path: Path | None, results: dict[str, Any]) -> None:
    if path:
        storage.save(model, path, **{k: v.tree() if isinstance(v, Draws) else v for k, v in results.items()})


@app.command()
@with_options
def fit(
    file: File,
    subject: Subject,
    *,
    family: FamilyName = "normal",
    components: Components = 1,
    method: Annotated[
        Method, Option(case_sensitive=False, help="compare puts the other four side by side.")
    ] = Method.compare,
    options: Options,
    reml: Annotated[bool, Option("--reml", help="With --method mle, integrate the coefficients out too.")] = False,
    quadrature: Annotated[
        int | None, Option(min=1, metavar="N", help="With --method mle, nodes for each group effect; 1 is Laplace's.")
    ] = None,
    claim: ClaimText = None,
    prob: Annotated[
        float, Option(metavar="P", help="The probability of the intervals, or with --claim, that at which it holds.")
    ] = _USUAL_PROB,
    under: Under = None,
    evidence: Annotated[
        bool, Option("--evidence", help="Add the log marginal likelihood. Every prior must be stated and proper.")
    ] = False,
    draws: Annotated[int, Option(min=1, metavar="N", help="Draws in each chain.")] = 1000,
    chains: Annotated[int, Option(min=1, metavar="N", help="The number of chains.")] = 4,
    seed: Seed = 0,
    save: Save = None,
    json: Json = False,
) -> None:
    """Fit one model and print its estimates.

    \b
    pmlik fit data.csv hours --family weibull --event failed --method mle
    pmlik fit data.csv height --components 2
    pmlik fit data.csv "vote ~ age" --family bernoulli --prior "age=Normal(0, 0.1)"
    pmlik fit data.csv "vote ~ age" --family bernoulli --derive "odds=exp(10*age)" --claim "odds > 1"
    """
    check_probability(prob)
    if (reml or quadrature) and method is not Method.mle:
        raise InputError("--reml and --quadrature apply to the MLE, so give --method mle too.")
    model = _prepare(file, Request(subject, family, components, options), save)
    priors, of_intervals = named_priors(under), prob if claim is None else _USUAL_PROB
    model.check_claim(claim, prob, priors)
    marginal = model.evidence(seed) if evidence else None  # first, as it may refuse the priors
    integration = {"reml": reml, "quadrature": quadrature}
    outcome = methods.run(method, model, of_intervals, integration, draws=draws, chains=chains, random_seed=seed)
    drawn = outcome.results.get("posterior") if method is Method.compare else None
    answers = Answers(
        None if claim is None else model.robustness(claim, prob, priors, seed, fit=drawn),
        model.side_by_side(priors, seed, fit=drawn) if priors else None,
        marginal,
    )
    if json:
        fields = {"model": output.model_fields(model), "method": method, "prob": of_intervals, **outcome.facts}
        output.show_json(fields | output.summary_fields(outcome.summary) | answers.fields)
    else:
        output.show(model, repr(outcome.summary), *answers.texts)
    _keep(model, save, outcome.results | answers.results)


def _title(request: Request) -> str:
    family = request.family if request.components == 1 else f"{request.family} mixture of {request.components}"
    return f"{family}: {request.formula}" if request.formula else family


@app.command()
@with_options
def rank(
    file: File,
    subject: Annotated[list[str], Argument(metavar="MODEL", help="A column, or one or more formulas.")],
    *,
    family: Annotated[
        list[str] | None, Option(metavar="NAME", help="A likelihood to try; normal by default. Repeatable.")
    ] = None,
    components: Annotated[
        list[int] | None, Option(min=1, metavar="K", help="A number of components to try. Repeatable.")
    ] = None,
    loo: Annotated[bool, Option("--loo", help="Sample each posterior, and rank by LOO.")] = False,
    evidence: Annotated[
        bool, Option("--evidence", help="Rank by the marginal likelihood. Every prior must be stated and proper.")
    ] = False,
    options: Options,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Rank models of the same observations by AIC, LOO or the evidence.

    Every formula is tried with every family and number of components.

    \b
    pmlik rank data.csv hours --family weibull --family gamma
    pmlik rank data.csv height --components 1 --components 2
    pmlik rank data.csv "y ~ x" "y ~ x + z" --loo
    """
    subjects = [[word] for word in subject] if all(map(is_formula, subject)) else [subject]
    choices = itertools.product(subjects, family or ["normal"], components or [1])
    requests = [Request(*choice, options) for choice in choices]
    models = dict(zip(map(_title, requests), build_models(file, requests), strict=True))
    table = ranking.rank(models, loo=loo, evidence=evidence, random_seed=seed)
    if json:
        output.show_json({"best": table.index[0], "table": table.drop(columns="note"), "notes": table.all_notes})
    else:
        output.show(table)


def _as_typed(file: Path, request: Request, page: Path, more: list[str]) -> str:
    """The command that writes the report again. Reports get sent on, so it names no folders."""
    words = ["pmlik", "report", file.name, *request.subject, "--family", request.family]
    words += ["--components", str(request.components)] if request.components > 1 else []
    return shlex.join([*words, *request.options.words(), *more, "-o", page.name])


@app.command()
@with_options
def report(
    file: File,
    subject: Subject,
    *,
    page: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The HTML file.")] = Path("report.html"),
    family: FamilyName = "normal",
    components: Components = 1,
    options: Options,
    claim: ClaimText = None,
    prob: Annotated[float, Option(metavar="P", help="The probability at which the claim holds.")] = _USUAL_PROB,
    under: Under = None,
    title: Annotated[str | None, Option(metavar="TEXT", help="The page's heading.")] = None,
    washout: Annotated[bool, Option(help="Refit on growing parts of the data.")] = True,
    seed: Seed = 0,
    save: Save = None,
    json: Json = False,
) -> None:
    """Write an HTML report on whether the prior drove the result.

    It also prints the four estimates side by side, and a verdict for each parameter.

    \b
    pmlik report data.csv "vote ~ age" --family bernoulli --prior "age=Normal(0, 0.1)"
    """
    from pmlik.report import write_report  # imports Matplotlib and ArviZ, which are slow

    if claim is None and prob != _USUAL_PROB:
        raise InputError("--prob is the probability at which a claim holds, so give --claim too.")
    request = Request(subject, family, components, options)
    model = _prepare(file, request, save, page)
    more = ["--seed", str(seed), *(["--title", title] if title else []), *([] if washout else ["--no-washout"])]
    more += [] if claim is None else ["--claim", claim, "--prob", str(prob)]
    more += [word for text in under or () for word in ("--under", text)]
    asked: dict[str, Any] = {"claim": claim, "prob": prob, "priors": named_priors(under), "title": title}
    found = write_report(model, page, seed, washout=washout, command=_as_typed(file, request, page, more), **asked)
    outcome, answers = methods.of_comparison(found.comparison), Answers(found.robustness, found.side_by_side)
    measured = found.washout or model.influence(seed)
    influence = measured.summary()
    if json:
        fields = {"model": output.model_fields(model), **output.summary_fields(outcome.summary)}
        verdicts = (measured.verdicts if isinstance(measured, Influence) else measured.verdicts()).to_dict()
        output.show_json(fields | {"influence": influence, "verdicts": verdicts, "report": str(page)} | answers.fields)
    else:
        output.show(repr(outcome.summary), repr(influence), *answers.texts, f"Wrote {page}")
    along = {"washout": found.washout.data} if found.washout else {}
    _keep(model, save, outcome.results | {"influence": influence} | along | answers.results)


def _family_fields(family: Family) -> dict[str, Any]:
    regression = family.regression or family
    return {
        "parameters": list(family.parameters),
        "values": family.values.words,
        "trials": family.trials,
        "regression_parameters": list(regression.parameters) if regression.location else [],
        "links": list(regression.links_for(regression.location)) if regression.location else [],
    }


@app.command()
def families(json: Json = False) -> None:
    """List the families, with their parameters, values and links."""
    fields = {name: _family_fields(family) for name, family in FAMILIES.items()}
    if json:
        output.show_json(fields)
        return
    rows = [("Family", "Values", "Links, the default first")]
    rows += [(repr(FAMILIES[k]), v["values"], ", ".join(v["links"]) or "no regression") for k, v in fields.items()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    output.show("\n".join("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows))
