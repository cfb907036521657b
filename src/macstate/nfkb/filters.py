"""The track filters of Singh et al. 2024."""

import numpy as np

from macstate.nfkb.traces.levels import quietly, typical

REASONS = {
    "late_start": "more than 2 of the first 4 frames are missing",
    "gaps": "more than 3 of the first 97 frames are missing",
    "no_cytoplasm": "the cytoplasm is 0 in one of the first 4 frames",
    "outlier": "the trace lies on average 1.7 SD or more from the experiment's mean",
    "active_at_start": "the first frame, and the 18.75th percentile of the first 8, are above 2 background SDs",
    "bright_stain": "the nuclear stain is 2.5 robust SD above the experiment's median, as in a dying cell",
    "dividing": "the cell divides",
    "small": "the median area is under the limit",
}
LEAST_AREA = 90.0


def track_filters(
    x: np.ndarray,
    *,
    cytoplasm: np.ndarray | None = None,
    stain: np.ndarray | None = None,
    area: np.ndarray | None = None,
    dividing: np.ndarray | None = None,
    least_area: float = LEAST_AREA,
    calibrated: bool = True,
) -> dict[str, np.ndarray]:
    """For each filter that applies, named as in REASONS: which cells fail it.

    The arrays are cells x frames of one experiment, from the stimulus to the end of the recording. `x` has its
    baseline subtracted; `calibrated` says that it is in background SDs. `area` is in pixels.
    """
    missing = np.isnan(x)
    failed = {"late_start": missing[:, :4].sum(axis=1) > 2, "gaps": missing[:, :97].sum(axis=1) > 3}
    if cytoplasm is not None:
        failed["no_cytoplasm"] = (cytoplasm[:, :4] == 0).any(axis=1)
    surviving = x[~np.any(list(failed.values()), axis=0)].reshape(1, -1)
    mean, spread = quietly(np.nanmean, surviving), quietly(np.nanstd, surviving, ddof=1)
    failed["outlier"] = (quietly(np.nanmean, np.abs(x - mean)) >= 1.7 * spread) & (spread > 0)
    if calibrated:
        # The authors' 8 frames start before the stimulus. Ours start at it, where a fast responder is still low.
        failed["active_at_start"] = (_percentile(x[:, :8], 18.75) > 2) & (x[:, 0] > 2)
    if stain is not None:
        failed["bright_stain"] = _bright(_percentile(stain[:, :31], 50))
    if dividing is not None:
        failed["dividing"] = dividing
    if area is not None:
        failed["small"] = _percentile(area, 50) < least_area
    return failed


def least_area_for(area: np.ndarray | None) -> float:
    """The paper's limit is in its microscope's pixels, and would drop every nucleus that is measured in µm²."""
    if area is None:
        return LEAST_AREA
    return float(np.fmin(LEAST_AREA, 0.6 * typical(_percentile(area, 50))))


def late_fields(x: np.ndarray, field: np.ndarray) -> np.ndarray:
    """The cells of those fields of view whose first 60 frames are closer to the other fields' when one frame earlier.

    With fewer than three fields, there is no telling which is out of step.
    """
    fields = np.unique(field[field >= 0])
    if len(fields) < 3:
        return np.zeros(len(x), bool)
    means = np.array([quietly(np.nanmean, x[field == own, :61].T) for own in fields])
    others = np.array([quietly(np.nanmean, np.delete(means, at, 0).T) for at in range(len(fields))])[:, :-1]
    as_is, earlier = (quietly(np.nanmean, (own - others) ** 2) for own in (means[:, :-1], means[:, 1:]))
    return np.isin(field, fields[earlier < as_is])


def _percentile(values: np.ndarray, percent: float) -> np.ndarray:
    """Of each row without its gaps, by MATLAB's rule. `np.nanpercentile` loops over rows in Python."""
    ordered, known = np.sort(values, axis=1), np.isfinite(values).sum(axis=1)
    place = np.clip(percent / 100 * known - 0.5, 0, np.maximum(known - 1, 0))
    low, high = (ordered[np.arange(len(values)), side(place).astype(int)] for side in (np.floor, np.ceil))
    return low + place % 1 * (high - low)


def _bright(levels: np.ndarray) -> np.ndarray:
    median = quietly(np.nanmedian, levels[None])
    usual = levels[levels < median + 2 * quietly(np.nanstd, levels[None], ddof=1)]
    return levels > median + 2.5 * quietly(np.nanstd, usual[None], ddof=1)
