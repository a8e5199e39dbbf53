"""OpenAI's chat completions, which many other providers speak too."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import httpx2

from pgperimeter.meter._wires import dialects
from pgperimeter.meter._wires.base import Mark, unmarked
from pgperimeter.meter._wires.found import Found, Stored, Tool
from pgperimeter.meter._wires.parts import survey_part
from pgperimeter.meter._wires.routed import Routed
from pgperimeter.meter._wires.values import Json, dig, encoded, kind, nested, objects, whole

_LIMITS = ("max_completion_tokens", "max_tokens")
_CALLERS_TOOLS = ("", "function", "custom")
_CALL_FIELDS = ("function", "custom", "name", "arguments")
_TEXTS = ("content", "refusal", "reasoning", "reasoning_content")


class Chat(Routed):
    path = re.compile(r"/chat/completions$")
    turns_field = "messages"
    limit_field: str | None = "max_tokens"
    shares_window = True
    counts_only_media = True

    _hides_usage = False
    _audio_id: object = None
    _finished = 0

    def survey(self, found: Found) -> None:
        super().survey(found)
        given = [name for name in self._binding_limits() if self.body.get(name) is not None]
        self.limit_field = (given or self._binding_limits())[0]
        if prediction := self.body.get("prediction"):
            found.output += len(encoded(prediction))  # what is rejected of it is billed as output
            if self.is_from_openai and not given:  # which takes no limit beside a prediction
                self.limit_field = None
        for tool in objects(self.body.get("tools")):
            if kind(tool) not in _CALLERS_TOOLS:
                self.survey_other_tool(tool, found)
        if self.body.get("data_sources"):  # Azure samples once for a query, and again with what it finds
            found.tool(Tool({"type": "data_sources"}, uses=1, is_fixed=True))
        if self.body.get("web_search_options") is not None and self.dialect.routes:
            self.survey_plugin({"id": "web"}, found)

    def survey_turn(self, turn: Json, found: Found) -> None:
        found.include(dig(turn, "audio", "id"))
        for part in nested(turn.get("content")):
            survey_part(part, found)

    def marks(self, turn: Any) -> Iterator[Mark]:
        role = dig(turn, "role")
        if role == "user":
            yield "person", None
        elif role in ("tool", "function"):
            yield "result", dig(unmarked(turn), "content")
        for call in objects(dig(turn, "tool_calls")) + objects(dig(turn, "function_call")):
            yield "call", {name: value for name, value in call.items() if name in _CALL_FIELDS}

    def limit(self) -> int | None:
        return max([whole(self.body, name) or 0 for name in _LIMITS if name in self.body], default=0) or None

    def choices(self) -> int:
        return max(whole(self.body, "n") or 1, whole(self.body, "best_of") or 1)

    def counter(self) -> tuple[httpx2.URL, Json] | None:
        """OpenAI counts only responses, but a file or a picture takes the same tokens in either format."""
        media, others = [], Found()
        for turn in objects(self.turns()):
            others.include(dig(turn, "audio", "id"))
            for part in nested(turn.get("content")):
                if kind(part) == "file" and isinstance(file := part.get("file"), dict):
                    media.append(file | {"type": "input_file"})
                elif kind(part) == "image_url" and (url := dig(part, "image_url", "url")):
                    detail = dig(part, "image_url", "detail") or "auto"
                    media.append({"type": "input_image", "image_url": url, "detail": detail})
                else:
                    survey_part(part, others)
        if not media or others != Found() or "responses" not in self.dialect.counters:
            return None
        url = self.url.copy_with(path=self.path.sub("/responses/input_tokens", self.url.path))
        return url, {"model": self.model(), "input": [{"role": "user", "content": media}]}

    def set_limit(self, tokens: int) -> None:
        for name in _LIMITS:
            if (given := whole(self.body, name)) or name == self.limit_field:
                self.write(self.body, name, min(given or tokens, tokens))

    def prepare(self) -> None:
        super().prepare()
        options = next(iter(objects(self.body.get("stream_options"))), {})
        if self.body.get("stream") and not options.get("include_usage") and self._takes_stream_options():
            self.write(self.body, "stream_options", options | {"include_usage": True})
            self._hides_usage = True

    def merge(self, reply: Json, event: Json) -> Json:
        for choice in objects(event.get("choices")):
            self._audio_id = dig(choice, "delta", "audio", "id") or self._audio_id
            self._finished += bool(choice.get("finish_reason"))
        return super().merge(reply or {"id": event.get("id")}, event)

    def output(self, event: Json) -> Iterator[object]:
        for choice in objects(event.get("choices")):
            for delta in objects(choice.get("delta")):
                yield from filter(None, map(delta.get, _TEXTS))
                yield dig(delta, "audio", "data")
                for call in objects(delta.get("tool_calls")):
                    for function in objects(call.get("function")):
                        yield from function.values()

    def has_last_usage(self, event: Json) -> bool:
        has_usage = bool(event.get("usage") or dig(event, "x_groq", "usage"))
        return has_usage and (self._finished >= self.choices() or not event.get("choices"))

    def has_failed(self, event: Json) -> bool:
        return super().has_failed(event) or "error" in _reasons(event)

    def hit_limit(self, event: Json) -> bool:
        return "length" in _reasons(event)

    def hides(self, event: Json) -> bool:
        return self._hides_usage and bool(event.get("usage")) and not event.get("choices")

    def made(self, reply: Json, usage: Mapping[str, int]) -> Iterator[Stored]:
        sounds = [dig(choice, "message", "audio", "id") for choice in objects(reply.get("choices"))]
        for sound in filter(None, (*sounds, self._audio_id)):
            yield Stored(str(sound), "item", usage.get("output_tokens"))

    def _binding_limits(self) -> tuple[str, ...]:
        """OpenAI's reasoning models refuse the old name. DeepSeek and Ollama ignore the new one."""
        if self._is_old_azure():
            return ("max_tokens",)
        if self.is_from_openai and not self.dialect.routes:
            return _LIMITS
        is_another_makers = self.dialect.runs_makers_servers and self.priced.listed
        return ("max_tokens",) if is_another_makers else self.dialect.chat_limits

    def _takes_stream_options(self) -> bool:
        is_mistrals = dialects.is_among(dialects.REFUSES_UNKNOWN_FIELDS, self.priced)
        is_strict = self.dialect.runs_makers_servers and is_mistrals
        return self.dialect.takes_stream_options and not is_strict and not self._is_old_azure()

    def _is_old_azure(self) -> bool:
        """Azure's search over the caller's data, and its early versions, refuse fields that came later."""
        version = self.url.params.get("api-version", "") if self.url.query else ""
        return bool(self.body.get("data_sources")) or "2" < version < "2024-09"


def _reasons(event: Json) -> list[object]:
    return [choice.get("finish_reason") for choice in objects(event.get("choices"))]
