"""`demo`: watch the perimeter stop real abuse, on private servers."""

import click
from rich.console import Console
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from pgperimeter.demo.scenes import SCENES, Scene
from pgperimeter.demo.stage import open_stage

_BAR = 40


@click.command()
def demo() -> None:
    """Watch a flood, a straddle, a race and a retry loop being stopped.

    It starts a private PostgreSQL and Redis, and removes them afterwards.
    """
    console = Console(highlight=False)
    console.print("Starting private servers. The first time, this may download them.", style="dim")
    with open_stage() as stage:
        for play in SCENES:
            _show(console, play(stage))
        console.print("\nNext, try limits on your own traffic: [bold]pgperimeter replay TRACE.csv")


def _show(console: Console, scene: Scene) -> None:
    console.print(Text.assemble("\n", (scene.title, "bold"), ": ", scene.story))
    table = Table.grid(Column(width=15, style="dim"), Column(overflow="fold"), padding=(0, 1))
    block = "#" if console.options.ascii_only else "█"
    for outcome, launches in scene.outcomes.items():
        bar = block * max(1, round(_BAR * launches / sum(scene.outcomes.values())))
        table.add_row(
            outcome, Text.assemble(f"{launches:>3} ", (bar, "green" if outcome == "admitted" else "red"))
        )
    for label, fact in scene.facts:
        table.add_row(label, Text(fact.encode(console.encoding, "replace").decode(console.encoding)))
    console.print(Padding.indent(table, 2))
