"""A `BaseLlm` for our llama.cpp server, which it sends token numbers and not text.

The server's chat endpoint would turn `<|im_start|>` in a document into the real control token. So the
template is rendered around placeholders, and the messages are tokenized apart from it, as plain text.
"""

from __future__ import annotations

import os
import re
import secrets
from collections.abc import AsyncGenerator, Iterable
from contextlib import suppress
from typing import Any

import httpx
from google.adk.models.base_llm import BaseLlm
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.genai import types

from camel_deep.models.errors import InputTooLong, ModelError
from camel_deep.models.local.prefixes import PrefixStore
from camel_deep.models.local.worker import SLOTS, WINDOW
from camel_deep.models.provider import Progress, Role
from camel_deep.text import printable

_PLACEHOLDER = re.compile(r"@@(\d+)@@")
# llama.cpp matches tokens such as <think> and [INST] even when told not to parse special ones.
_MARKER = re.compile(r"<.*\w.*>|\[.*\w.*\]", re.DOTALL)


class LlamaLlm(BaseLlm):
    http: httpx.AsyncClient
    role: Role
    fixed_turns: int
    prefixes: PrefixStore
    progress: Progress

    async def generate_content_async(
        self, llm_request: LlmRequest, stream: bool = False
    ) -> AsyncGenerator[LlmResponse, None]:
        config = llm_request.config
        messages = [("system", str(config.system_instruction))] + [
            (
                "assistant" if turn.role == "model" else "user",
                "".join(part.text or "" for part in turn.parts or ()),
            )
            for turn in llm_request.contents
        ]
        pieces = await self.tokenize(messages)
        tokens = _joined(pieces)
        room = WINDOW - (config.max_output_tokens or 0)
        if len(tokens) > room:
            raise InputTooLong(
                f"The model {self.model} can read {room} tokens, and this request has {len(tokens)}. "
                "Shorten the task, give it fewer tools, or choose a model with a larger window."
            )
        if self.role == "planner":
            await self._load_prefix(_joined(pieces[: 2 * (1 + self.fixed_turns) + 1]))
        options: dict[str, Any] = {"temperature": config.temperature, "n_predict": config.max_output_tokens}
        if config.response_json_schema is not None:
            options["json_schema"] = config.response_json_schema
        reply = await self._complete(tokens, **options)
        whole = reply["stop_type"] == "eos" and not reply["truncated"]
        yield LlmResponse(
            content=types.Content(role="model", parts=[types.Part(text=reply["content"])]),
            finish_reason=types.FinishReason.STOP if whole else types.FinishReason.MAX_TOKENS,
            usage_metadata=types.GenerateContentResponseUsageMetadata(
                prompt_token_count=len(tokens), candidates_token_count=reply["tokens_predicted"]
            ),
        )

    async def tokenize(self, messages: list[tuple[str, str]]) -> list[list[int]]:
        """Runs of tokens: the template's and the messages', by turns."""
        outline = [{"role": role, "content": f"@@{number}@@"} for number, (role, _) in enumerate(messages)]
        rendered = await self._post(
            "/apply-template", messages=outline, chat_template_kwargs={"enable_thinking": False}
        )
        pieces = _PLACEHOLDER.split(rendered["prompt"])
        if pieces[1::2] != [str(number) for number in range(len(messages))]:
            raise ModelError(
                f"The chat template of {self.model} leaves out messages. Use another model file."
            )
        runs = []
        for position, piece in enumerate(pieces):
            if position % 2:
                runs.append(await self._plain_tokens(messages[position // 2][1]))
            else:
                found = await self._post(
                    "/tokenize", content=piece, parse_special=True, add_special=not position
                )
                runs.append(found["tokens"])
        return runs

    async def _plain_tokens(self, text: str) -> list[int]:
        found = await self._post("/tokenize", content=text, parse_special=False, with_pieces=True)
        tokens: list[int] = []
        spelled: dict[str, list[int]] = {}
        for token in found["tokens"]:
            piece = token["piece"]
            if isinstance(piece, str) and _MARKER.fullmatch(piece):
                if piece not in spelled:
                    spelled[piece] = await self._plain_tokens(piece[0]) + await self._plain_tokens(piece[1:])
                tokens += spelled[piece]
            else:
                tokens.append(token["id"])
        return tokens

    async def _load_prefix(self, tokens: list[int]) -> None:
        """Put the fixed start of the prompt in the planner's slot, from disk if it was read before."""
        path, slot = self.prefixes.path(tokens), f"/slots/{SLOTS['planner']}"
        if self.prefixes.loaded == path:
            return
        if (
            path.exists()
            and (await self.http.post(f"{slot}?action=restore", json={"filename": path.name})).is_success
        ):
            with suppress(OSError):
                os.utime(path)
        else:
            self.progress("Reading the tools and the policy. The next run with the same ones will skip this.")
            await self._complete(tokens, n_predict=0)
            written = path.with_name(f"{secrets.token_hex(8)}.unfinished")
            saved = await self.http.post(f"{slot}?action=save", json={"filename": written.name})
            # Any other length means that another task used the slot in between.
            if saved.is_success and saved.json()["n_saved"] == len(tokens):
                self.prefixes.keep(written, path)
            with suppress(OSError):
                written.unlink()
        self.prefixes.loaded = path

    async def _complete(self, tokens: list[int], **options: Any) -> Any:
        return await self._post(
            "/completion", prompt=tokens, id_slot=SLOTS[self.role], cache_prompt=True, **options
        )

    async def _post(self, path: str, **body: Any) -> Any:
        response = await self.http.post(path, json=body)
        if not response.is_success:
            kind = InputTooLong if "exceed_context_size" in response.text else ModelError
            said = printable(response.text[:300], keep_newlines=False)
            raise kind(f"The model {self.model} refused the request: {said}")
        return response.json()


def _joined(runs: Iterable[list[int]]) -> list[int]:
    return [token for run in runs for token in run]
