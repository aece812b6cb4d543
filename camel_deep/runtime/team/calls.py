"""What a plan calls in order to delegate. Every form becomes the one gated call, `task`."""

from __future__ import annotations

import keyword
from collections.abc import Callable, Collection
from functools import partial
from inspect import Parameter, Signature
from typing import TYPE_CHECKING, Any

from camel_deep.labels import CLEAN, Label, Part, Shaped, join, join_all
from camel_deep.plan.host import HostCall, HostError, HostFunction
from camel_deep.plan.library import BUILTINS
from camel_deep.plan.meter import Fatal
from camel_deep.runtime.gating.gate import Gate, Gated, Stopped
from camel_deep.runtime.team.stops import TaskStopped
from camel_deep.runtime.team.task import Assignment, Delegate, Parent
from camel_deep.tools.base import Refusal, Tool, ToolRun

if TYPE_CHECKING:
    from camel_deep.runtime.team.crew import Crew

_FORMS = ("task", "subtask", "parallel")
_HANDLE = "<a subtask, which runs only if it is passed to parallel()>"
_TASK = (
    "Have another agent do a task, and return its result. Write `instructions` as literal text, with no "
    "data in it. Pass data as keywords, and name those in the instructions: "
    'task("NAME", "Summarise `text`.", text=read_file(path)). Give two calls the same literal `task_id` '
    "if the second should continue the first. Raises TaskFailed."
)
_SUBTASK = "Describe a task for parallel(). It takes the arguments of a task, and runs nothing."
_PARALLEL = (
    "Run subtasks at the same time, and return their results in order: "
    'parallel([subtask("NAME", "Summarise `text`.", text=t) for t in texts]).'
)
_EXPOSED = " It can read anything and work step by step. What it returns is untrusted."
_LIST = Signature(
    [Parameter("subtasks", Parameter.POSITIONAL_OR_KEYWORD, annotation=list)], return_annotation=list
)


def task_signature(choose_model: bool) -> Signature:
    options = ("task_id", "model") if choose_model else ("task_id",)
    return Signature(
        [
            Parameter("agent", Parameter.POSITIONAL_OR_KEYWORD, annotation=str),
            Parameter("instructions", Parameter.POSITIONAL_OR_KEYWORD, annotation=str),
            *(Parameter(n, Parameter.KEYWORD_ONLY, annotation=str | None, default=None) for n in options),
            Parameter("inputs", Parameter.VAR_KEYWORD, annotation=Any),
        ],
        return_annotation=Any,
    )


class Delegation:
    """One agent's delegating: its functions, its subtasks, and the tasks that it can continue."""

    def __init__(self, crew: Crew, parent: Parent) -> None:
        self._crew, self._parent = crew, parent
        self._members = {name: crew.roster.members[name] for name in parent.member.delegates}
        self._signature = task_signature(crew.roster.config.allow_model_override)
        self._settings = [name for name in self._signature.parameters if name != "inputs"]
        self._facts = crew.run.policy._describe_tool(crew.task_facts)
        self._continued: dict[tuple[str, str], Delegate] = {}
        # A handle is known by its identity. A number in it would count the subtasks of secret branches.
        self._subtasks: dict[int, tuple[str, HostCall]] = {}
        self._started: set[int] = set()
        self.stubs: list[tuple[str, Signature, str]] = []
        """For the planner's prompt."""

    def functions(self, taken: Collection[str]) -> list[HostFunction]:
        """Raises ValueError if an agent can be called only by a name that a plan cannot use."""
        mode, refusal = self._crew.roster.mode, self._refusal()
        about = {n: (m.description + _EXPOSED * m.exposed).strip() for n, m in self._members.items()}
        agents = "".join(f'\n- "{name}": {words}'.rstrip(": ") for name, words in about.items())
        forms: list[tuple[str, Signature, str, Callable[[HostCall], Part | Shaped]]] = []
        if mode != "static":
            forms.append(("task", self._signature, f"{_TASK}\nThe agents:{agents}", self._task))
        own = self._signature.replace(parameters=list(self._signature.parameters.values())[1:])
        for agent in self._members if mode != "dynamic" else ():
            name = agent.replace("-", "_")
            if name in (*taken, *_FORMS, *BUILTINS, *(form[0] for form in forms)) or not is_name(name):
                if mode == "static":
                    raise ValueError(f'a plan cannot call {agent} by name: rename it, or use mode "both"')
                continue
            words = f'Is task("{agent}", ...).' if mode == "both" else f"{about[agent]}\n{_static(agent)}"
            forms.append((name, own, words.strip(), partial(self._named, agent)))
        if "subtask" not in taken and "parallel" not in taken:
            forms.append(("subtask", self._signature, _SUBTASK, self._subtask))
            forms.append(("parallel", _LIST, _PARALLEL, self._parallel))
        self.stubs = [form[:3] for form in forms] if refusal is None else []
        return [HostFunction(name, signature, call, refusal) for name, signature, _, call in forms]

    def _refusal(self) -> str | None:
        crew, parent = self._crew, self._parent
        if forbidden := crew.run.policy._tool_refusal(self._facts, parent.member.name):
            return forbidden
        if parent.depth >= crew.roster.config.max_depth:
            return f"this agent is at max_depth = {parent.depth}, so it must do the task itself"
        members, team = crew.roster.members, crew.roster.team
        hired = (name for member in members.values() for name in member.delegates)
        if any(members[name].model is None and not team.agent(name).remote for name in hired):
            return "a sub-agent needs a model to plan with: pass model="
        return None

    # One task

    def _task(self, call: HostCall) -> Part | Shaped:
        return self._through(self._parent.gate, self._parent.conditioned(call))

    def _named(self, agent: str, call: HostCall) -> Part | Shaped:
        if "agent" in call.arguments:
            raise HostError(TypeError("an input cannot be named agent"), call.spread)
        return self._task(call._replace(arguments={"agent": Part(agent, CLEAN), **call.arguments}))

    def _through(self, gate: Gate, call: HostCall) -> Part | Shaped:
        name = call.arguments["agent"].value
        exposed = isinstance(name, str) and name in self._members and self._members[name].exposed
        trusted = [n for n in self._settings if n in call.arguments and not (exposed and n == "instructions")]
        run, check = partial(self._run, call), partial(self._check, call)
        tool = Tool("task", "", self._signature, self._crew.task_facts, run, True, check)
        return gate.call(Gated(tool, self._facts, tuple(trusted), delegates=True), call)

    def _inputs(self, call: HostCall) -> dict[str, Part]:
        return {name: part for name, part in call.arguments.items() if name not in self._settings}

    def _told(self, call: HostCall, run: ToolRun) -> Label:
        """Return the label of all that the child's planner starts from."""
        told = (part.label for name, part in call.arguments.items() if name in self._settings)
        return join_all([run.conditions, call.spread, *told]).selected

    def _check(self, call: HostCall, run: ToolRun) -> Refusal | None:
        agent, task_id, model = (run.arguments.get(name) for name in ("agent", "task_id", "model"))
        member = self._members.get(agent or "")
        if member is None:
            problem, help = "there is no such delegate", f"choose from {', '.join(self._members)}"
        elif not run.arguments["instructions"].strip():
            problem, help = "the instructions are empty", "say in words what to do"
        elif not all(is_name(n) and n not in self._crew.names_taken(member) for n in self._inputs(call)):
            problem, help = "an input has a name that no variable can have", "use a plain name, not a tool's"
        elif "model" in self._settings and model is not None and model not in self._crew.models:
            problem, help = "the team has no such model", f"choose from {', '.join(self._crew.models)}"
        elif task_id is not None and not self._may_continue(call, run):
            problem = "data decides whether this call is made, and a later one with its task_id would tell"
            help = "leave out task_id in loops, branches and try blocks that depend on data"
        else:
            return None
        text = f"task is denied: {problem}\nhelp: {help}"
        earlier = self._continued.get((agent or "", task_id or ""))
        return Refusal(text, text, join(self._told(call, run), earlier.read if earlier else CLEAN))

    def _may_continue(self, call: HostCall, run: ToolRun) -> bool:
        """A call that was not made is information too, so later calls must carry its conditions anyway."""
        earlier = self._continued.get((run.arguments["agent"], run.arguments["task_id"]))
        carried = join(self._parent.carried, earlier.read if earlier else CLEAN)
        which = (call.arguments[name].label for name in ("agent", "task_id"))
        return carried.covers(join_all([call.conditions, *which]).selected)

    def _run(self, call: HostCall, run: ToolRun) -> Part:
        agent, task_id = run.arguments["agent"], run.arguments["task_id"]
        delegate = self._continued.get((agent, task_id)) or self._crew.hire(agent, self._parent)
        if task_id is not None:
            self._continued[agent, task_id] = delegate
        assignment = Assignment(
            run.call,
            run.line,
            run.arguments["instructions"],
            self._told(call, run),
            self._inputs(call),
            call.guarded,
            run.arguments["model"] if "model" in self._settings else None,
            task_id is not None,
        )
        work = partial(self._crew.oversee, delegate, assignment, self._parent)
        return work() if self._crew.roster.team.agent(agent).remote else self._crew.placed(self._parent, work)

    # Several

    def _subtask(self, call: HostCall) -> Part:
        handle = "".join(list(_HANDLE))
        self._subtasks[id(handle)] = handle, call
        return Part(handle, call.conditions)

    def _parallel(self, call: HostCall) -> Shaped:
        listed, config = call.arguments["subtasks"].label, self._crew.roster.config
        calls = [
            self._parent.conditioned(
                made._replace(
                    conditions=join_all([made.conditions, call.conditions, listed.selected]),
                    line=call.line,
                    guarded=call.guarded,
                )
            )
            for made in self._described(call)
        ]
        if len(calls) > config.max_parallel and config.concurrency_policy == "error":
            raise Fatal(
                "LimitError", f"parallel() takes at most max_parallel = {config.max_parallel} subtasks"
            )
        bridge = self._crew.bridge
        bridge.loop()
        works = [partial(self._in_lane, each) for each in calls]
        fan_out = partial(bridge.turns.side_by_side, works, config.max_parallel, config.queue_timeout_seconds)
        ends = self._crew.placed(self._parent, fan_out) if works else []
        for end in ends:
            if isinstance(end, Stopped | TaskStopped):
                raise end
        # Inside a `try`, each task's label covers all that could have made it fail.
        decided = join_all(end.label.selected for end in ends if call.guarded or isinstance(end, HostError))
        for end in ends:
            if isinstance(end, HostError):
                raise HostError(end.error, join(end.label, decided))
        return Shaped(ends, join_all([call.conditions, listed.computed, decided.computed]))

    def _described(self, call: HostCall) -> list[HostCall]:
        handles = call.arguments["subtasks"].value
        if not isinstance(handles, list | tuple) or not all(id(each) in self._subtasks for each in handles):
            raise Fatal("TypeError", "parallel() takes a list of subtask(...) calls, and nothing else")
        for handle in handles:
            if id(handle) in self._started:
                self._parent.interpreter.count_tool_call()
            self._started.add(id(handle))
        calls = [self._subtasks[id(handle)][1] for handle in handles]
        named = [each.arguments for each in calls if each.arguments.get("task_id", (None,))[0] is not None]
        if len({repr((each["agent"].value, each["task_id"].value)) for each in named}) < len(named):
            raise Fatal("ValueError", "two subtasks of one parallel() cannot have the same task_id")
        return calls

    def _in_lane(self, call: HostCall) -> Any:
        """Return the result, or an ending that leaves the other tasks to finish."""
        try:
            return self._through(self._parent.gate.twin(), call)
        except HostError as failure:
            return failure
        except Stopped as stopped:
            if stopped.entry.decision.verdict != "deny" or stopped.entry.approved is False:
                raise
            return stopped
        except TaskStopped as stopped:
            if stopped.ending.feedback is None:
                raise
            return stopped


def is_name(name: str) -> bool:
    """Say whether a plan can use this as a variable."""
    return name.isascii() and name.isidentifier() and not keyword.iskeyword(name) and name[0] != "_"


def _static(agent: str) -> str:
    return (
        "Another agent does the task. Write `instructions` as literal text, and pass data as keywords that "
        f'they name. Raises TaskFailed. In subtask() it is "{agent}".'
    )
