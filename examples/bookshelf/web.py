"""The page's server. It has no ADK in it: it holds the token, and relays the advisor's SSE."""

import json
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import Any

import httpx
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, Response, StreamingResponse
from starlette.routing import Route

PAGE = Path(__file__).with_name("page")
LONGEST_QUESTION = 500
# The script builds only text nodes. Should it slip, the browser still loads nothing.
HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    "x-content-type-options": "nosniff",
}


def create_page(advisor_url: str, token: str) -> Starlette:
    async def ask(request: Request) -> Response:
        # The question is trusted as the owner's, so no other site may send one.
        if request.headers.get("origin") != f"http://{request.headers['host']}":
            return PlainTextResponse("Ask from the page.", 403)
        body = b""
        async for chunk in request.stream():
            if len(body := body + chunk) > 4 * LONGEST_QUESTION:
                break
        question = body.decode(errors="replace").strip()
        if not 0 < len(question) <= LONGEST_QUESTION:
            return PlainTextResponse(f"Ask a question of up to {LONGEST_QUESTION} characters.", 400)
        lines = (f"data: {json.dumps(news)}\n\n" async for news in relay(question))
        return StreamingResponse(lines, media_type="text/event-stream", headers=HEADERS)

    async def relay(question: str) -> AsyncIterator[dict[str, Any]]:
        headers = {"authorization": f"Bearer {token}"}
        try:
            async with httpx.AsyncClient(
                base_url=advisor_url, headers=headers, timeout=None, trust_env=False
            ) as http:
                session = (await http.post("/apps/advisor/users/owner/sessions")).raise_for_status().json()
                run = {
                    "sessionId": session["id"],
                    "newMessage": {"role": "user", "parts": [{"text": question}]},
                }
                async with http.stream("POST", "/run_sse", json=run) as response:
                    async for line in response.raise_for_status().aiter_lines():
                        for news in _news(json.loads(line[6:])) if line.startswith("data: ") else ():
                            yield news
        except httpx.HTTPError as error:
            yield {"error": f"The advisor cannot be reached: {error}"}

    def file(path: str, name: str) -> Route:
        return Route(path, lambda request: FileResponse(PAGE / name, headers=HEADERS), name=name)

    files = [file("/", "index.html"), file("/page.js", "page.js"), file("/page.css", "page.css")]
    return Starlette(
        routes=[*files, Route("/ask", ask, methods=["POST"])],
        middleware=[Middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])],
    )


def _news(event: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Keep of one event what the page shows."""
    facts = event.get("customMetadata", {}).get("camel_deep", {})
    for part in event.get("content", {}).get("parts", []):
        if part.get("functionCall", {}).get("name") == "call_remote" and facts["decision"] == "allow":
            yield {"step": facts["agent"]}
    if facts.get("status") == "done":
        yield {"advice": json.loads(facts["output"])}
    elif "status" in facts or "error" in event:
        yield {"error": facts.get("error") or event.get("error")}
