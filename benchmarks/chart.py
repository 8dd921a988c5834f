"""The chart of benchmarks/unchanged_scripts.py."""

from matplotlib.figure import Figure

PLAIN, FAST = "#b4b4b4", "#14508c"


def draw(results, file):
    """Draw two bars for each script, given its title and the seconds of its work each way."""
    figure = Figure((8, 0.6 + 0.85 * len(results)), layout="constrained")
    axes = figure.add_subplot()
    titles, plain, fast = zip(*results, strict=True)
    places = range(len(results))
    slow_bars = axes.barh([at - 0.19 for at in places], plain, 0.36, color=PLAIN, label="python")
    fast_bars = axes.barh([at + 0.19 for at in places], fast, 0.36, color=FAST, label="kernelbay run")
    axes.bar_label(slow_bars, [f"{seconds:.2g} s" for seconds in plain], padding=4, color="#555555")
    gains = [f"{after:.2g} s, {before / after:.1f} times as fast" for _, before, after in results]
    axes.bar_label(fast_bars, gains, padding=4, color=FAST, weight="bold")
    axes.set_yticks(places, titles, fontsize=11)
    axes.set(xticks=[], xlim=(0, 1.12 * max(plain)))
    axes.invert_yaxis()
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    figure.legend(loc="outside upper center", ncols=2, frameon=False, fontsize=11)
    figure.savefig(file, dpi=100)
