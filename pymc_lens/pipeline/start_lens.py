"""A contest between many lenses, each fitted quickly to binned pixels."""

from dataclasses import dataclass

import numpy as np

from pymc_lens.inference.search import COLUMNS, Scan
from pymc_lens.inference.search_quasar import lenses_through
from pymc_lens.numerics.arrays import Array
from pymc_lens.pipeline.priors import lens_priors
from pymc_lens.pipeline.start_fit import Draft
from pymc_lens.pipeline.start_light import FIELD, Survey, excess, tolerant
from pymc_lens.pipeline.start_source import pruned, with_component
from pymc_lens.pipeline.start_terms import LENS, terms
from pymc_lens.prepare.region import binned, circle

_STARTS = 8
#: How many lenses go on to each further round, and what that round frees.
_ROUNDS = ((5, COLUMNS), (3, (*LENS, "galaxy")))
_RING = 11  #: pixels: the smallest radius to which binning may shrink a ring


@dataclass(frozen=True, eq=False)
class Trial:
    draft: Draft
    unlensed: float  #: the cost of the same pixels without a source
    score: float


def starts(survey: Survey, largest: float | None, rng: np.random.Generator) -> Array:
    """Lenses worth a trial, as rows of `COLUMNS` and the scan's score."""
    data, focus = survey.data, _focus(survey)
    if focus is not None:
        rows = lenses_through(*focus, 2 if focus.shape[1] > 3 else _STARTS, rng)
        return np.column_stack([rows, np.zeros(len(rows))])
    pixel = data.grid.pixel_scale
    smallest = max(1.5 * data.psf.fwhm * pixel, 2.5 * pixel, 0.2)
    largest = min(0.85 * (largest or np.inf), 0.45 * max(data.grid.shape) * pixel, FIELD / 1.6)
    scan = Scan(data.grid, survey.draft.left(), ~data.mask / _forgiving(survey) ** 2)
    return scan.best(smallest, max(largest, smallest), _STARTS, rng)


def contest(survey: Survey, rows: Array) -> list[Trial]:
    """The lenses that lasted to the final round, the best first."""
    trials = [_improved(_entrant(survey, row), COLUMNS) for row in rows]
    for count, free in _ROUNDS:
        trials = [_improved(trial, free) for trial in _leaders(trials)[:count]]
    return _leaders(trials)


def counter_image(draft: Draft) -> float:
    """The fall in chi-squared that is due to the lensed light away from the main image.

    Whatever the galaxy's and the quasars' amplitudes could mimic does not count.
    """
    data, noise, used = draft.data, draft.noise[0], ~draft.data.mask
    x, y = data.grid.coordinates()
    angle, arcs = np.arctan2(y, x)[used], (draft.image("source") / noise)[used]
    sectors = [np.cos(angle - toward) > 0.35 for toward in np.arange(16) * np.pi / 8]
    main = max(sectors, key=lambda sector: (arcs[sector] ** 2).sum())
    others = [
        (term.component(draft.values, k) / noise)[used]
        for term in terms(draft.scene, 0)
        for k in range(draft.values[term.amplitude].size * (term.kind != "source"))
    ]
    basis, far = np.linalg.qr(np.transpose([*others, arcs * main]))[0], arcs * ~main
    far -= basis @ (far @ basis)
    return float(far @ (far + 2 * (draft.left() / noise)[used]))


def _focus(survey: Survey) -> Array | None:
    values = survey.draft.values
    return (
        np.array([values["quasar_x"], values["quasar_y"]])
        if len(values.get("quasar_x", ())) > 1
        else None
    )


def _forgiving(survey: Survey) -> Array:
    """Noise under which no pixel, however bright, outvotes a faint counter-image."""
    arcs = excess(survey.data, survey.draft.left(), survey.noise)
    return np.hypot(tolerant(survey.draft, survey.noise, galaxy=0.02), 0.15 * arcs)


def _entrant(survey: Survey, row: Array) -> Trial:
    wide, radius = survey.draft, row[0]
    pixel = wide.data.grid.pixel_scale
    residual = wide.data.replace(image=wide.left(), supersampling=1)
    data, noise = binned(residual, _forgiving(survey), max(int(radius / pixel / _RING), 1))
    reach = max(2.1 * radius, 8 * pixel)
    noise = data.replace(sigma=noise).cutout(reach).sigma
    data = circle(data, reach, rays=2, margin=1).replace(blur_radius=5)
    # The galaxy is put back as these pixels render it, so that binning leaves no mark.
    draft = wide.without("quasar").on(data, noise)
    draft = draft.on(data.replace(image=data.image + draft.image()), noise).optimised()
    draft = draft.having(lens_priors("epl", radius), dict(zip(COLUMNS, row, strict=False)))
    return Trial(draft.replace(focus=_focus(survey)), draft.cost, 0.0)


def _improved(trial: Trial, free: tuple[str, ...]) -> Trial:
    draft = with_component(trial.draft)[0].optimised("source", steps=2)
    draft = pruned(draft.optimised("source", *free, steps=10, fraction=3e-3))
    # Explaining one bright object is no merit unless its counter-images are there.
    gain = trial.unlensed - draft.cost
    score = gain if draft.focus is not None else min(gain, 25 * counter_image(draft))
    return Trial(draft, trial.unlensed, score if np.isfinite(score) else -np.inf)


def _leaders(trials: list[Trial]) -> list[Trial]:
    """In order, without repeats of one lens and without those far behind."""
    kept: list[Trial] = []
    for trial in sorted(trials, key=lambda trial: -trial.score):
        hopeless = kept and trial.score < 0.25 * kept[0].score
        if not hopeless and all(difference(trial.draft, other.draft) > 0.03 for other in kept):
            kept.append(trial)
    return kept


def difference(one: Draft, other: Draft) -> float:
    """The rms difference in deflection around the ring, as a fraction of its radius."""
    ring = one.radius * np.exp(2j * np.pi * np.arange(16) / 16)
    change = np.subtract(*(draft.lens.deflection(ring.real, ring.imag) for draft in (one, other)))
    change -= change.mean(axis=1, keepdims=True)  # which would only move the source
    return float(np.sqrt((change**2).sum(axis=0).mean()) / one.radius)
