"""HTML from templates, in which whatever is filled in stays text."""

from functools import cache
from shlex import quote

from jinja2 import Environment, PackageLoader, StrictUndefined

from petseg import __version__


def render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(version=__version__, **values)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("petseg.reporting"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"figure": _figure, "shell_word": quote}
    return environment


def _figure(value: float | None, decimals: int = 1) -> str:
    if value is None:
        return "\N{EN DASH}"
    # A lesion of one small voxel must not read as nothing.
    return f"{value:.1g}" if 0 < value < 10**-decimals else f"{value:,.{decimals}f}"
