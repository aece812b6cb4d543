"""Finds the user's own words in an ADK invocation.

The task is the one piece of text that the planner trusts, and ADK delivers much else under the
role `user`. Nothing here reads session state or the text of another event.
"""

from google.adk.agents import InvocationContext
from google.adk.events import Event
from google.genai import types

# What ADK's SaveFilesAsArtifactsPlugin leaves in place of an attachment. It quotes the file's name.
_ATTACHMENT_NOTES = ("[Uploaded Artifact:", "[Upload Error:")
# The end of the metadata key that ADK's server puts on each event that a client supplies.
_SEEDED_MARK = "restored_event"
_INSTEAD = "Give this agent the user's own message, and let it read other text through a tool."


class NoTask(Exception):
    """The invocation holds nothing that may be trusted as a task. The message quotes none of it."""


def users_task(ctx: InvocationContext, agent_name: str | None) -> str:
    """Return the text of the message with which the user began this invocation.

    It is refused if the named agent has begun on it already, and ADK is resuming.
    """
    check_sender(ctx)
    events = [event for event in ctx.session.events if event.invocation_id == ctx.invocation_id]
    messages = messages_sent(ctx)
    sent = [event.content for event in messages if event.content and not event.get_function_responses()]
    answered = len(sent) < len(messages)
    resumed = (ctx.is_resumable or answered) and any(event.author == agent_name for event in events)
    if resumed or len(sent) > 1:
        raise NoTask("This agent does not resume a turn, since that could repeat its effects. Ask again.")
    # Resuming an invocation takes its message from the session, where a client may have seeded it.
    seeded = any(map(is_seeded, events))
    if not sent or seeded or ctx.user_content not in (sent[0], messages[-1].content):
        raise NoTask(f"The request is not the message that the user sent. {_INSTEAD}")
    return _text_of(sent[0])


def check_sender(ctx: InvocationContext) -> None:
    if called_by_agent_tool(ctx) or _called_over_a2a(ctx):
        raise NoTask(f"The request came from another agent, which may have read anything. {_INSTEAD}")


def messages_sent(ctx: InvocationContext) -> list[Event]:
    """Return the user's messages in this invocation: its task, then any answers to calls."""
    events = (event for event in ctx.session.events if event.invocation_id == ctx.invocation_id)
    # A Workflow records what it hands to a node as a user's event too, but under that node's path.
    return [
        event for event in events if event.author == "user" and event.content and not event.node_info.path
    ]


def is_seeded(event: Event) -> bool:
    return any(key.endswith(_SEEDED_MARK) for key in event.custom_metadata or ())


def called_by_agent_tool(ctx: InvocationContext) -> bool:
    # AgentTool runs the agent in a fresh session. ADK has no public sign of that, so tests pin these two.
    forwarded = type(ctx.artifact_service).__name__ == "ForwardingArtifactService"
    return forwarded or getattr(ctx, "_parent_invocation_id", None) is not None


def _called_over_a2a(ctx: InvocationContext) -> bool:
    metadata = ctx.run_config.custom_metadata if ctx.run_config else None
    return ctx.user_id.startswith("A2A_USER_") or "a2a_metadata" in (metadata or {})


def _text_of(message: types.Content) -> str:
    texts = []
    for part in message.parts or ():
        if part.text is None or part.thought or part.text.startswith(_ATTACHMENT_NOTES):
            raise NoTask(
                "This agent takes no attachments. Put the file where a tool can read it, "
                "and send the task as text."
            )
        texts.append(part.text)
    if not (task := "\n".join(texts).strip()):
        raise NoTask("The message is empty. Say what to do.")
    return task
