"""The benchmark's results as ratios, and as the tables of docs/performance.md."""

from peers import OURS

BEGIN, END = "<!-- Written from benchmarks.json -->\n", "<!-- End of the figures -->\n"
_WORK = {"value": "logp", "gradient": "logp and gradient"}


def seconds(images, workload, call):
    """Each program's time for one call; lenstronomy has no gradient."""
    timed = {program: works[workload] for program, works in images["programs"].items()}
    return {program: calls[call]["seconds"] for program, calls in timed.items() if call in calls}


def lead(times):
    """How many times faster than the fastest peer, or None without one."""
    peers = [time for program, time in times.items() if program != OURS]
    return round(min(peers) / times[OURS], 2) if peers else None


def ratios(results):
    """The headline figures at 160² pixels. None stands for one that was not measured."""
    headline = dict.fromkeys(f"{call}_{mass}" for call in _WORK for mass in ("sie", "epl"))
    for key in headline if "images" in results else ():
        call, mass = key.split("_")
        if f"{mass}_160" in results["images"]["programs"][OURS]:
            headline[key] = lead(seconds(results["images"], f"{mass}_160", call))
    sampling = results.get("sampling", {})
    headline["ess_sersic"] = sampling["ratio"] if sampling.get("size") == 160 else None
    headline["lens_equation"] = results.get("solver", {}).get("ratio")
    return headline | {"ess_free_form": None}


def _table(section, title, header, rows):
    lines = ["| " + " | ".join(row) + " |" for row in [header, ["---"] * len(header), *rows]]
    measured = f"Measured on {section['date']}, on one core of {section['machine']}."
    return "\n".join([f"{title} {measured}", "", *lines, ""])


def _images(images):
    programs, rows = list(images["programs"]), []
    for workload in images["programs"][OURS]:
        mass, size = workload.split("_")
        for call, work in _WORK.items():
            times = seconds(images, workload, call)
            cells = [f"{1e3 * times[p]:.2f}" if p in times else "" for p in programs]
            ratio = lead(times)
            rows.append([mass.upper(), f"{size}²", work, *cells, f"{ratio:.1f}×" if ratio else ""])
    header = ["Model", "Pixels", "Work", *programs, "Lead"]
    return _table(images, "**Likelihood**, in milliseconds a call.", header, rows)


def _solver(solver):
    rows = [
        [name, f"{way['per_second']:,.0f}", f"{way['agree']} of {solver['sources']}"]
        for name, way in solver["ways"].items()
    ]
    header = ["Solver", "Sources a second", "Same images as pymc_lens"]
    title = f"**Lens equation**: {solver['ratio']:.1f}× lenstronomy, for sources solved together."
    return _table(solver, title, header, rows)


def _sampling(sampling):
    rows = [
        [name, f"{run['ess']:.0f}", f"{run['seconds']:.1f}", f"{run['ess'] / run['seconds']:.2f}"]
        for name, run in sampling["programs"].items()
    ]
    title = f"**NUTS** at {sampling['size']}², {sampling['draws']} draws: {sampling['ratio']:.1f}×."
    return _table(
        sampling, title, ["Program", "Least lens ESS", "CPU seconds", "ESS a second"], rows
    )


def markdown(results):
    makers = {"images": _images, "solver": _solver, "sampling": _sampling}
    return "\n".join(make(results[name]) for name, make in makers.items() if name in results)


def with_figures(page, results):
    """The page, with the part between its two markers rewritten."""
    before, after = page[: page.index(BEGIN)], page[page.index(END) :]
    return f"{before}{BEGIN}\n{markdown(results)}\n{after}"
