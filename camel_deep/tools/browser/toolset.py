"""The browser tools. A planner reads their docstrings. No argument is a script, a selector or a file."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from camel_deep.policy import Effect
from camel_deep.tools.base import Tool, Workbench
from camel_deep.tools.browser.config import BrowserConfig
from camel_deep.tools.browser.driver import selector
from camel_deep.tools.browser.page import LISTS, SWITCHES, TEXT_FIELDS, Page
from camel_deep.tools.browser.reach import starting_label
from camel_deep.tools.browser.session import Session
from camel_deep.tools.web.declare import declare
from camel_deep.tools.web.urls import parse_url


def browser_navigate(session: Session, url: str) -> Page:
    """Open an http(s) URL in the browser. Call this before the other browser tools."""
    session.driver.go("browser_navigate", url=str(parse_url(url)))
    return session.page()


def browser_navigate_back(session: Session) -> Page:
    """Go back to the previous page."""
    session.driver.go("browser_navigate_back")
    return session.page()


def browser_snapshot(session: Session) -> Page:
    """Read the open page again."""
    return session.page()


def browser_click(session: Session, target: str) -> Page:
    """Click the link, button or box with this visible name, or this .ref from the page's elements."""
    element, before = session.element(target)
    session.driver.do_on("browser_click", element)
    if (tabs := session.driver.tab().among) > before.among:
        session.driver.do("browser_tabs", action="select", index=tabs - 1)
    return session.page()


def browser_type(session: Session, target: str, text: str, submit: bool = False) -> Page:
    """Replace the text of the field with this label or .ref. submit=True then presses Enter."""
    element, _ = session.element(target, TEXT_FIELDS)
    session.driver.do_on("browser_type", element, text=text, submit=submit)
    return session.page()


def browser_select_option(session: Session, target: str, values: str | list[str]) -> Page:
    """Choose an option, or several, in the drop-down list with this label or .ref."""
    element, _ = session.element(target, LISTS)
    chosen = [values] if isinstance(values, str) else values
    session.driver.do_on("browser_select_option", element, values=chosen)
    return session.page()


def browser_fill_form(session: Session, fields: dict[str, str | bool | int | float]) -> Page:
    """Fill fields by label, as in {"Name": "Ada", "Country": "Peru", "I agree": True}. It does not submit."""
    for target, value in fields.items():
        # Each is found afresh, since filling one field may redraw the form.
        element, _ = session.element(target, SWITCHES if isinstance(value, bool) else (*TEXT_FIELDS, *LISTS))
        if isinstance(value, bool):
            kind, text = "checkbox", str(value).lower()
        else:
            kind, text = "combobox" if element.options else "textbox", str(value)
        field = {"name": "field", "target": selector(element), "type": kind, "value": text}
        session.driver.do("browser_fill_form", fields=[field])
    return session.page()


def browser_take_screenshot(session: Session, full_page: bool = False) -> bytes:
    """A PNG picture of the open page."""
    picture = session.driver.screenshot(full_page)
    session.look()
    return picture


# Loading a page runs its scripts, so all that moves the browser is a write.
_WRITES = (
    browser_navigate,
    browser_navigate_back,
    browser_click,
    browser_type,
    browser_select_option,
    browser_fill_form,
)
_READS = (browser_snapshot, browser_take_screenshot)


def tools_for(bench: Workbench, config: BrowserConfig) -> list[Tool]:
    """Return the tools of one browser, which ends with the run."""
    session = Session(bench, config)
    bench.cleanup.callback(session.close)
    tools = []
    for action in (*_WRITES, *_READS):
        effect: Effect = "read" if action in _READS else "write"
        tool = declare(action, effect, partial(session.perform, action), session.precheck, session.widen)
        tools.append(replace(tool, on_repeat=session.repeated))
    session.held = starting_label(bench.policy, tools[0].facts, bench.agent)
    return tools
