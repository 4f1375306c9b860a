from smoothguard.engine import Defense


class NoDefense(Defense, frozen=True):
    """Allows everything: the baseline."""

    name = "none"
    reads_text = False
