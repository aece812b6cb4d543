"""The tools of a small support desk. They stand in for yours."""

STAFF = {"billing": "billing@example.com", "delivery": "delivery@example.com"}


def team_addresses() -> dict[str, str]:
    """Return each team's address."""
    return dict(STAFF)


def send_email(to: str, body: str) -> None:
    """Send an email."""
    raise RuntimeError("no test may send mail")


def refund(order: str, amount: float) -> None:
    """Pay back part of an order."""
    raise RuntimeError("no test may move money")


TOOLS = [team_addresses, send_email, refund]
