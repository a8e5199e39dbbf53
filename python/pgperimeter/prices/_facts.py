"""What providers publish and genai-prices' list lacks, as of December 2026.

Each table is read from the top, and the first pattern that is found in a model's name counts.
"""

import re
from decimal import Decimal
from functools import lru_cache
from typing import Any

# Hosts that the list does not trace to their provider.
HOSTS = (
    (r"^https://[a-z]+\.api\.openai\.com", "openai"),
    (r"^https://([\w-]+\.)*bedrock-(runtime|mantle)[\w.-]*\.(amazonaws\.com|api\.aws)", "aws"),
    (r"^https://[a-z]+\.openrouter\.ai", "openrouter"),
    (r"^https://[\w-]+\.api\.x\.ai", "x-ai"),
    (r"^https://api\.together\.ai", "together"),
)

# Names that tell their seller, though the list does not say so.
SELLERS = (
    (r"^(ft:|text-embedding-|chatgpt-|computer-use|codex-)", "openai"),
    (r"^([a-z-]+\.)?(amazon|anthropic|cohere|deepseek|google|meta|mistral|moonshotai)\.", "aws"),
    (r"^([a-z-]+\.)?(nvidia|openai|qwen|writer|xai|zai)\.", "aws"),
)

# What gateways and frameworks call a provider in a name such as `bedrock/…`, where the list differs.
PREFIXES = {
    "azure_ai": "azure",
    "bedrock": "aws",
    "bedrock_converse": "aws",
    "fireworks_ai": "fireworks",
    "gemini": "google",
    "mistralai": "mistral",
    "together_ai": "together",
    "vertex_ai": "google",
    "xai": "x-ai",
}

# Models that are sold at the published rates of a listed one.
SAME_RATES = (
    (r"^gpt-image-2\.6-(flare|sunburst)$", "gpt-image-2.5-sunburst"),
    (r"^openai\.gpt-oss-120b$", "openai.gpt-oss-120b-1:0"),
    (r"^openai\.gpt-oss-20b$", "openai.gpt-oss-20b-1:0"),
)

# The most tokens of output. Open models are here only where one host's name for them tells the limit.
MOST_OUTPUT = (
    (r"gpt-5[\d.]*-chat|gpt-4o(?!-2024-05-13|.*transcribe)|gpt-audio|gpt-4\.5", 16_384),
    (r"gpt-4o.*transcribe", 2_000),
    (r"gpt-5-pro", 272_000),
    (r"gpt-[56]\b", 128_000),
    (r"gpt-4\.1", 32_768),
    (r"gpt-4|gpt-3\.?5", 4_096),
    (r"\bo1-mini", 65_536),
    (r"\bo1-preview", 32_768),
    (r"(^|[ /])(o[134]|codex-mini)\b", 100_000),
    (r"(^| )computer-use", 1_024),
    (r"claude-3[.-]5", 8_192),
    (r"claude-3[.-]7|claude-(haiku|sonnet|opus)-4[.-]5", 64_000),
    (r"claude-(3|2|v)", 4_096),
    (r"claude-((opus|sonnet)-4[.-][6-9]|[a-z]+-5)", 128_000),
    (r"claude-(opus-4|4-opus)", 32_000),
    (r"claude-(sonnet-4|4-sonnet)", 64_000),
    (r"gemini.*-tts", 16_384),
    (r"gemini.*-lite-image", 4_096),
    (r"gemini.*-(image|nano-banana|transcribe)", 32_768),
    (r"gemini-(1\.|2\.0|flash-1|pro-1)|gemma-[23]n?-", 8_192),
    (r"gemini-2\.5-flash-lite", 65_535),
    (r"gemini-(2\.5|3)", 65_536),
    (r"gemini-4-(argon|carbon|hydrogen|neon)", 1_048_576),
    (r"(^| )deepseek-(v4|flash)", 393_216),
    (r"^deepseek-reasoner", 65_536),
    (r"^deepseek-chat", 8_192),
    (r"amazon\.nova-2", 64_000),
    (r"amazon\.nova", 10_000),
    (r"meta\.llama3-(8|70)b", 2_048),
    (r"meta\.llama3|amazon\.titan-text|mistral\.mi[sx]tral-(7b|8x7b|[a-z]+-2402)", 4_000),
    (r"llama-?4|deepseek\.r1|qwen\.qwen3-(32b|vl)|mistral\.(mini|vox)|nvidia\.nemotron-nano", 8_000),
    (r"writer\.palmyra", 8_192),
)

# Context windows that the list lacks, or has too low.
WINDOWS = (
    (r"gpt-4\.1", 1_047_576),
    (r"gpt-5\.[45](?!-(mini|nano))|gpt-5\.6|gpt-6", 1_050_000),
    (r"gpt-5(?![\d.]*-chat)", 400_000),
    (r"gpt-4o(?!.*(transcribe|realtime|tts))|gpt-4\.5", 128_000),
    (r"gemini-embedding-001", 2_048),
    (r"gemini.*-tts", 8_192),
    (r"gemini.*-(image|nano-banana|transcribe|live|omni|robotics)", 131_072),
    (r"gemini-(1\.5-pro|pro-1\.5)", 2_097_152),
    (r"gemini-(1\.5|flash-1\.5|[2-4])", 1_048_576),
    (r"llama-?4|^mistral-large-latest", 1_048_576),
    (r"^deepseek-(chat|reasoner)", 131_072),
    (r"^(mistral-(small|medium)|magistral-[a-z]+|ministral-\d+b)-latest", 262_144),
    (r"qwen-?3-coder", 262_144),
    (r"glm-4\.[67](?!v)", 204_800),
    (r"deepseek/deepseek-(chat|r1)", 163_840),
    (r"pixtral|gpt-oss|llama-?3\.[1-3]", 131_072),
    (r"^voyage-[34]", 32_000),
    (r"llama3-\d+b-8192", 8_192),
)

# Hosts that keep a call within a region, and the models that cost a tenth more there.
REGIONS = (
    (r"^https://[a-z]+\.api\.openai\.com", r"gpt-(5\.[4-9]|[6-9])"),
    (
        r"^https://([\w-]+-aiplatform|aiplatform\.\w+\.rep)\.googleapis\.com",
        r"claude-[a-z]+-(4-[5-9]|[5-9])|gemini-(3\.1-flash|3\.[5-9]|[4-9])",
    ),
)
REGIONAL = Decimal("1.1")  # also for Anthropic's `inference_geo: "us"`

# Multiples of the standard rates, by seller and by the tier or speed. OpenRouter's are the most that its
# routes charge, and serve only for holds, since its replies state their cost.
TIERS = {
    ("aws", "flex"): Decimal("0.5"),
    ("aws", "priority"): Decimal("1.75"),
    ("aws", "optimized"): Decimal("1.25"),
    ("google", "flex"): Decimal("0.5"),
    ("google", "priority"): Decimal("1.8"),
    ("x-ai", "priority"): Decimal(2),
    ("openrouter", "priority"): Decimal("2.5"),
    ("openrouter", "fast"): Decimal(6),
    ("openrouter", "ultrafast"): Decimal(6),
}

LONG_WRITE = 2  # times the input's rate, for Anthropic's cache of an hour and OpenAI's of twelve

# Models that search at every call, and their fee for a thousand.
SEARCH_MODELS = ((r"gpt-5-search-api", Decimal(10)), (r"gpt-4o(-mini)?-search-preview", Decimal(25)))


@lru_cache(1024)
def first(table: tuple[tuple[str, Any], ...], text: str) -> Any:
    """The value of the first row whose pattern is found in the text, or None."""
    return next((value for pattern, value in table if re.search(pattern, text)), None)
