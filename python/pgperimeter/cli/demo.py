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
    table = Table.grid(Column(width=10, justify="right"), Column(overflow="fold"), padding=(0, 2))
    block = "#" if console.options.ascii_only else "█"
    for outcome, launches in scene.outcomes.items():
        bar = block * max(1, round(_BAR * launches / sum(scene.outcomes.values())))
        colour = "green" if outcome == "admitted" else "red"
        table.add_row(str(launches), Text.assemble(f"{outcome:<16}", (bar, colour)))
    for label, fact in scene.facts:
        text = fact.encode(console.encoding, "replace").decode(console.encoding)
        table.add_row(Text(label, "dim"), Text(text))
    console.print(Padding.indent(table, 1))
