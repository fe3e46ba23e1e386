"""Prints the Markdown tables of docs/benchmarks/."""


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_header(*headings: str) -> None:
    print_row(*headings)
    print("|" + "---|" * len(headings), flush=True)


def format_episode_count(episode_count: float, budget: int) -> str:
    """Return "over BUDGET" for a count that exceeds `budget`, such as infinity."""
    if episode_count > budget:
        return f"over {budget:,}"
    return f"{episode_count:,g}"
