"""Leaving out the rates that a reply does not use changes no price, and hides no unclear usage."""

from datetime import UTC, datetime
from random import Random

import pytest
from genai_prices import Usage
from genai_prices.data_snapshot import get_snapshot

from pgperimeter.prices._rates import priced

KINDS = ["cache_read", "cache_write", "cache_write_1h", "cache_audio_read", "input_audio", "input_image"]
KINDS += ["output_audio", "output_image", "output_reasoning"]
PARTS = [f"{kind}_tokens" for kind in KINDS] + ["web_searches", "storage_searches"]


def test_every_kind_of_listed_price_gives_what_genai_prices_gives():
    listed = (
        model.get_prices(datetime.now(UTC)) for each in get_snapshot().providers for model in each.models
    )
    random, priceable, unclear = Random(1), 0, 0
    for rates in {tuple(vars(each)): each for each in listed}.values():
        for _ in range(60):
            counts = {"input_tokens": random.choice([1000, 300_000]), "output_tokens": 2000}
            counts |= {
                name: random.choice([0, 3, 50, 500]) for name in random.sample(PARTS, random.randrange(4))
            }
            try:
                whole = rates.calc_price(Usage(**counts))
            except ValueError:
                unclear += 1
                with pytest.raises(ValueError, match=r"Missing|Invalid"):
                    priced(vars(rates), counts)
            else:
                priceable += 1
                assert priced(vars(rates), counts) == whole, counts
    assert priceable > 1000
    assert unclear > 10
