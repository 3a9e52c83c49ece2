"""Do the examples come in small tight clusters, as copies do, or lie on lines between each other?"""

from collections.abc import Iterator

import numpy as np
from scipy.special import bdtr, bdtrc

from adlcert.certificate.guards.independence import BY_NATURE
from adlcert.certificate.guards.summary import Array, nearest, scaled, summary_of
from adlcert.certificate.sample import Sample

NEIGHBOURS = 32


def near_copies(sample: Sample, what: str, labelled: bool) -> Iterator[str]:
    summary = summary_of(sample)
    distinct = np.unique(sample.identities[summary.rows], return_index=True)[1]
    if len(distinct) < 16:
        return
    labels = np.unique(sample.labels.numpy()[summary.rows[distinct]], return_inverse=True)[1]
    largest = np.argsort(-np.bincount(labels), kind="stable")[:20]
    # Each class is asked about, since often only the rare one is copied.
    asked = np.concatenate([np.flatnonzero(labels == label)[: max(24, 192 // len(largest))] for label in largest])
    hidden = 1 if labelled else max(1, len(sample.classes))
    of_images = any(name.startswith("spectrum") for name in summary.views)
    for name, view in summary.views.items():
        view = view[distinct] if len(distinct) < len(view) else view
        points, ties = scaled(view)
        if name == "values" and (fine := ties < 0.05).sum() >= 3:
            here = asked[asked < 2**16]
            between = _on_a_line(view[: 2**16, fine], points[: 2**16, fine], ties[fine].max(), here)
            if found := _too_many(between, labels[here], 0.03):
                yield f"{found} of the {what} lies on lines between other examples, as after SMOTE. {BY_NATURE}"
        variants = _variants(points, ties) if name == "values" else [(points, ties)]
        for columns, their_ties in variants:
            here = asked[asked < len(columns)]
            for clustered in _clustered(columns, their_ties, labels, here, hidden, name == "values" and of_images):
                if found := _too_many(clustered, labels[here], 0.1):
                    yield (
                        f"{found} of the {what} has a mirrored, shifted or barely changed copy, as after augmenting, "
                        f"or when one subject gives several examples. {BY_NATURE}"
                    )


def _variants(points: Array, ties: Array) -> Iterator[tuple[Array, Array]]:
    """All columns; those with few ties; and all of these but one, in case that one hides the copies."""
    fine = ties < 0.1
    yield points, ties
    if 0 < fine.sum() < len(fine):
        yield points[:, fine], ties[fine]
    if 2 < fine.sum() <= 16:
        for column in np.flatnonzero(fine):
            kept = fine & (np.arange(len(fine)) != column)
            yield points[: 2**14, kept], ties[kept]


def _clustered(
    points: Array, ties: Array, labels: Array, asked: Array, hidden_classes: int, pixels: bool
) -> Iterator[Array]:
    """Among ever fewer points, so that a cluster of any size comes to fit among the neighbours."""
    step = min(0.5, 1.5 * ties[ties < 1].max(initial=0))  # nothing is nearer than the coarsest column can tell
    chance = 1 - np.bincount(labels)[labels[asked]] / len(labels)  # that any other example has another label
    for count in {max(len(points) // 5**power, min(len(points), 128)): None for power in range(9)}:
        squares, found = nearest(points[asked], points[:count], NEIGHBOURS, asked)
        differs = labels[found] != labels[asked, None]
        room = np.bincount(labels[:count], minlength=labels.max() + 1)[labels[asked]] / hidden_classes
        telling = step < 0.15 and np.median(room) >= 6 * NEIGHBOURS and not pixels  # labels fade as an object moves
        if telling and _labels_fade(squares, differs, chance.mean()):
            yield ~differs[:, 0]
        size, ratio = _gap(squares, step)
        # A class may well be a few clusters, but not many, and still fewer if they are very tight.
        clustered = (size > 0) & (size + 1 <= room / np.where(ratio > 50, 4, 8))
        strangers = differs.cumsum(1)[np.arange(len(asked)), size - 1] / size.clip(1)
        foreign = differs[np.arange(len(asked)), size]  # the first neighbour beyond the gap
        for label in np.unique(labels[asked[clustered]]):  # copies keep their label
            chosen = clustered & (own := labels[asked] == label)
            copied = strangers[chosen].mean() <= chance[chosen].mean() / 3
            # Noisy draws of a pattern in a few positions cluster too: loosely, in uneven numbers, and within a class.
            uneven = np.bincount(size[chosen]).max() < max(0.8 * chosen.sum(), 0.4 * own.sum())
            tightness = np.maximum(foreign[chosen].mean() / max(chance[chosen].mean(), 1e-9), 0.075) * ratio[chosen]
            clustered[chosen] = copied & ~(uneven & (tightness < 0.75))
        yield clustered


def _labels_fade(squares: Array, differs: Array, chance: float) -> bool:
    """Loose copies in many dimensions leave no gap. The nearest shares the label, and those barely further do not."""
    far = differs[:, -8:].mean()
    barely = np.median(squares[:, -1] / (squares[:, 0] + 1e-12)) < 4
    return bool(barely and far > 0.75 * chance and bdtr(differs[:, 0].sum(), len(differs), 0.7 * far) < 1e-8)


def _gap(squares: Array, step: float) -> tuple[Array, Array]:
    """How many neighbours lie before a gap (0 if there is none), and the ratio of the distances across it.

    Where the density is smooth, k log(r[k+1] / r[k]) are independent exponentials with one mean, in any dimension.
    """
    squares, ranks = squares + 1e-12, np.arange(1, squares.shape[1])
    spacings = ranks * np.log((squares[:, 1:] + step**2) / (squares[:, :-1] + step**2))
    ratios = squares[:, 1:] / (squares[:, :-1] + 3 * step**2)
    usual = (spacings.sum(1, keepdims=True) - spacings) / (len(ranks) - 1)
    gaps = (ranks * np.log(ratios) > np.minimum(3.5 + 2 * np.log(ranks), 8) * usual) & (ratios > 1.2**2)
    best = np.where(gaps, ratios, 0).argmax(1)
    return np.where(gaps.any(1), best + 1, 0), np.sqrt(ratios[np.arange(len(best)), best])


def _on_a_line(raw: Array, points: Array, ties: float, asked: Array) -> Array:
    """Exactly between two neighbours, more often than nearly so, while most neighbours lie elsewhere."""
    between = np.zeros(len(asked), bool)
    for space, count in [(raw - raw.mean(0), len(raw)), (points, len(raw)), (points, 512)]:
        found = nearest(space[asked], space[:count], NEIGHBOURS, asked)[1]
        arrows = raw[found].astype(float) - raw[asked, None]
        arrows /= np.abs(arrows).mean(1, keepdims=True) + 1e-30
        arrows /= np.linalg.norm(arrows, axis=2, keepdims=True) + 1e-30
        first, second = np.triu_indices(found.shape[1], 1)
        bend = 1 + (arrows @ arrows.transpose(0, 2, 1))[:, first, second]
        exact, nearly = (bend < 1e-8).sum(1), (bend < 1e-3).sum(1)
        # Points that are equal, or near each other on a grid, line up by chance.
        apart = (raw[found[:, 1:]] != raw[found[:, :-1]]).any(2).all(1)
        apart &= np.linalg.norm(points[found[:, 0]] - points[asked], axis=1) > 15 * ties
        between |= apart & (2 * exact > nearly) & (8 * nearly < len(first))
    return between


def _too_many(flagged: Array, labels: Array, natural: float) -> str:
    """The share in words, if it is beyond doubt above the share that honest data may have."""
    for chosen, where in [(flagged, ""), *((flagged[labels == label], " of one class") for label in np.unique(labels))]:
        if chosen.any() and bdtrc(chosen.sum() - 1, len(chosen), natural) < 1e-10:
            return f"About {chosen.mean():.0%}{where}"
    return ""
