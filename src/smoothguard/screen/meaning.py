"""placeholder"""


def group_by_meaning(a, b): ...
