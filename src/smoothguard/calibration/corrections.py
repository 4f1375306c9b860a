"""Adds the operator's labels to a profile."""

from pathlib import Path

from msgspec.structs import replace

from smoothguard.calibration.samples import sample_from
from smoothguard.errors import InputError
from smoothguard.rows import read_rows
from smoothguard.screen import Profile
from smoothguard.screen.profile import fingerprint


def corrected(profile: Profile, path: str | Path) -> Profile:
    """The profile with the file's labelled rows. A later label replaces an earlier one."""
    labels = dict.fromkeys(profile.benign, "benign") | dict.fromkeys(profile.attacks, "attack")
    labels |= _labels_by_fingerprint(path)
    benign = frozenset(mark for mark, label in labels.items() if label == "benign")
    return replace(profile, benign=benign, attacks=frozenset(labels) - benign)


def _labels_by_fingerprint(path: str | Path) -> dict[str, str]:
    labels = {}
    for row in read_rows(path):
        # A row too broken to have fields may hold a label.
        if not row.label and (row.fields or not row.error):
            continue
        sample = sample_from(row, path)
        if not sample.label:
            raise InputError(f'{sample.place}: the label must be "benign", "attack" or empty')
        # A guess could block a chat's harmless last words, such as "Go on", for everyone.
        if len(sample.conversation.messages) > 1 or not sample.newest.strip():
            raise InputError(f"{sample.place}: give the one text that was wrongly judged as the prompt")
        labels[fingerprint(sample.newest)] = sample.label
    if not labels:
        raise InputError(f'{path}: no row has a label; set the field "label" to "benign" or "attack"')
    return labels
