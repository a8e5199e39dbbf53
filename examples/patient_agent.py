"""An agent that launches a run for each prompt, and waits when it is told to.

PGPERIMETER_URL=http://127.0.0.1:8080 PGPERIMETER_KEY=pgp_... python examples/patient_agent.py Hello
"""

import json
import os
import random
import sys
import time
import uuid
from urllib.error import HTTPError
from urllib.request import Request, urlopen

ATTEMPTS = 5
LONGEST_WAIT = 600  # a budget may not reset for weeks


def dispatch(prompt: str) -> str:
    """Queue a run, and return its id."""
    request = Request(
        f"{os.environ['PGPERIMETER_URL']}/v1/dispatch",
        json.dumps({"from": "patient-agent", "maxCost": "0.05", "data": {"prompt": prompt}}).encode(),
        {
            "Authorization": f"Bearer {os.environ['PGPERIMETER_KEY']}",
            "Content-Type": "application/json",
            "Idempotency-Key": str(uuid.uuid4()),  # the same at every attempt, so that none launches twice
        },
    )
    for attempt in range(1, ATTEMPTS + 1):
        try:
            with urlopen(request, timeout=30) as response:
                return str(json.load(response)["runId"])
        except HTTPError as error:
            refusal, wait = json.load(error), int(error.headers.get("Retry-After", 0))
        if (
            attempt == ATTEMPTS or not 0 < wait <= LONGEST_WAIT
        ):  # without the header, no wait is known to help
            break
        print(f"{refusal['status']}: waiting {wait} s", flush=True)
        time.sleep(wait + random.random())  # so that agents refused together do not return together
    sys.exit(f"{refusal['status']}: {refusal['error']}")


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        print(f"queued run {dispatch(argument)}", flush=True)
