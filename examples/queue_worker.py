"""Work on queued runs until SIGTERM or Ctrl-C.

    PGPERIMETER_DATABASE_URL=... python examples/queue_worker.py

Queue one with `POST /v1/dispatch`, or in SQL:

    SELECT * FROM perimeter.admit('acme', 'u1', payload => '{"pages": ["One two.", "Three."]}');
"""

import os
from decimal import Decimal

from pgperimeter import Perimeter, Run

PRICE_PER_WORD = Decimal("0.001")


def count_words(run: Run) -> None:
    """Stands in for a model. Returning ends the run as succeeded, and raising as failed."""
    total = 0
    for page in run.payload["pages"]:
        words = len(page.split())
        run.charge(words * PRICE_PER_WORD)  # raises RunEnded past the hold, or once the run is cancelled
        total += words
    print(f"run {run.run_id}: {total} words for {run.cost}", flush=True)


if __name__ == "__main__":
    with Perimeter(os.environ["PGPERIMETER_DATABASE_URL"]) as perimeter:
        perimeter.work(count_words, concurrency=4)
