"""Guard calls to OpenAI: hold money first, book the real price, and cut off a stream that runs away.

    PGPERIMETER_DATABASE_URL=... OPENAI_API_KEY=... python examples/openai_guard.py [--stream] "A question"

Needs `openai`, pgperimeter's extra `prices`, and a tenant named acme.
"""

import argparse
import os
import sys
from decimal import Decimal

from openai import OpenAI

from pgperimeter import Perimeter, Refused, Run, RunEnded
from pgperimeter.prices import price

MODEL = "gpt-4o"
MAX_COST = "0.01"
CHUNKS_PER_CHARGE = 50  # each charge is a write to PostgreSQL


def ask(run: Run, openai: OpenAI, question: str) -> None:
    response = openai.chat.completions.create(
        model=MODEL, messages=[{"role": "user", "content": question}], max_completion_tokens=500
    )
    run.charge(response)
    print(response.choices[0].message.content)


def estimate(question: str, chunks: int) -> Decimal:
    """A stream reports its usage only at the end. Until then, take a chunk for a token."""
    usage = {"prompt_tokens": len(question) // 4, "completion_tokens": chunks}
    return price({"model": MODEL, "usage": usage})


def stream(run: Run, openai: OpenAI, question: str) -> None:
    # When a charge raises RunEnded, leaving this block hangs up on the model.
    with openai.chat.completions.create(
        model=MODEL,
        messages=[{"role": "user", "content": question}],
        stream=True,
        stream_options={"include_usage": True},
    ) as chunks:
        for count, chunk in enumerate(chunks, 1):
            if chunk.choices:
                print(chunk.choices[0].delta.content or "", end="", flush=True)
            if chunk.usage or count % CHUNKS_PER_CHARGE == 0:
                so_far = price(chunk) if chunk.usage else estimate(question, count)
                run.charge(max(so_far - (run.cost or 0), Decimal(0)))
    print()


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("question")
    parser.add_argument("--stream", action="store_true")
    arguments = parser.parse_args()
    call = stream if arguments.stream else ask

    with Perimeter(os.environ["PGPERIMETER_DATABASE_URL"]) as perimeter, OpenAI() as openai:
        try:
            with perimeter.run("acme", user="u1", agent="assistant", max_cost=MAX_COST) as run:
                call(run, openai, arguments.question)
        except Refused as refusal:
            sys.exit(f"Refused ({refusal.reason}): {refusal}")
        except RunEnded as ending:
            sys.exit(f"Stopped: {ending}")


if __name__ == "__main__":
    main()
