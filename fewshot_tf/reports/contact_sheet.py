"""The report of `predict`: the images under their labels, least sure first."""

from collections.abc import Sequence

from fewshot_tf.classifier.review import Review
from fewshot_tf.reports.page import write_page

MOST_PICTURES = 3000  # About 20 MB. Past it, each label shows its least sure images.


def write_contact_sheet(
    path: str, model: str, labelled: Sequence[tuple[str, str | None, float]], review: Review | None
) -> None:
    """`labelled` holds each image's path, label (None if rejected) and probability."""
    groups: dict[str | None, list[tuple[str, float]]] = {}
    for image, label, probability in sorted(labelled, key=lambda row: row[2]):
        groups.setdefault(label, []).append((image, probability))
    most = len(labelled) if len(labelled) <= MOST_PICTURES else max(1, MOST_PICTURES // len(groups))
    write_page(
        path,
        "contact_sheet.html",
        model=model,
        total=len(labelled),
        groups=sorted(groups.items(), key=lambda group: (group[0] is None, group[0])),
        most=most,
        review=review,
    )
