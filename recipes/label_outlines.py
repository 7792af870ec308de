"""Model-label outlines of real crops with Segment Anything, for ``train_outliner``.

python -m recipes.label_outlines POLLEN73S/train labels.npz
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from contourpy import contour_generator
from scipy import ndimage
lazy from transformers import SamModel

from palynology.core.picture import Floats, Pixels
from palynology.io.images import read_image
from palynology.morphometry.outline import Outline

SHARP_SPINES = {"aspilia_grazielae", "cosmos_caudatus", "sida_cerradoensis", "mauritia_flexuosa"}
BLURRED_SPINES = {"chromolaena_laevigata", "tridax_procumbens"}
STORED_SIDE = 256
_ON_GRAIN = [(0.5, 0.5), (0.3, 0.5), (0.7, 0.5), (0.5, 0.3), (0.5, 0.7)]
_OFF_GRAIN = [(0.02, 0.02), (0.98, 0.02), (0.02, 0.98), (0.98, 0.98)]


def fitted(pixels: Pixels, side: float) -> Pixels:
    zoom = side / max(pixels.shape)
    method = cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC
    return np.asarray(cv2.resize(pixels, None, fx=zoom, fy=zoom, interpolation=method), np.uint8)


def border(image: np.ndarray) -> np.ndarray:
    return np.concatenate([image[2], image[-3], image[:, 2], image[:, -3]])


@torch.inference_mode()
def candidates(files: list[Path], across: int) -> Iterator[tuple[Path, Floats, Floats]]:
    """Yield each file's three SAM mask logits and scores. Crops share SAM's fixed-cost canvas."""
    sam, cell = SamModel.from_pretrained("facebook/sam-vit-base"), 1024 // across
    for start in range(0, len(files), across**2):
        canvas, places = np.zeros((1024, 1024, 3), np.float32), {}
        for index, file in enumerate(files[start : start + across**2]):
            crop = fitted(read_image(file).pixels, cell * 0.84).astype(np.float32)
            background, (height, width) = np.median(border(crop), axis=0), crop.shape[:2]
            gain = min(2.5, 70 / np.percentile(np.abs(crop - background), 95))
            feather = ndimage.distance_transform_cdt(np.pad(np.ones((height - 2, width - 2)), 1))
            fade = (feather * 80 / cell).clip(0, 1)[..., None]
            detail = (crop - background) * max(1, gain) * fade
            top, left = index // across * cell, index % across * cell
            fill = background if gain <= 1 else background / 2 + 85
            canvas[top : top + cell, left : left + cell] = fill
            top, left = top + (cell - height) // 2, left + (cell - width) // 2
            canvas[top : top + height, left : left + width] += detail
            places[file] = left, top, width, height
        levels = (canvas.clip(0, 255) / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
        embedding = sam.get_image_embeddings(torch.tensor(levels).float().permute(2, 0, 1)[None])
        for file, (left, top, width, height) in places.items():
            points = torch.tensor(np.array(_ON_GRAIN + _OFF_GRAIN) * (width, height) + (left, top))
            answer = sam(
                image_embeddings=embedding,
                input_points=points.float()[None, None],
                input_labels=torch.tensor([[[1] * len(_ON_GRAIN) + [0] * len(_OFF_GRAIN)]]),
            )
            logits = F.interpolate(answer.pred_masks[0], size=1024, mode="bicubic")[0]
            scores = answer.iou_scores[0, 0].numpy()
            yield file, logits[:, top : top + height, left : left + width].numpy(), scores


def largest(mask: np.ndarray) -> np.ndarray:
    """Return the largest connected component, with its holes filled."""
    parts, _ = ndimage.label(ndimage.binary_fill_holes(mask))
    return parts == 1 + np.bincount(parts.ravel(), minlength=2)[1:].argmax()


def solidity(mask: np.ndarray) -> float:
    return mask.sum() / max(1, cv2.contourArea(cv2.convexHull(np.argwhere(mask).astype(np.int32))))


def choose(pixels: Pixels, taxon: str, logits: Floats, scores: Floats) -> Outline | None:
    """Outline the most plausible mask, trimmed of any bright halo; return None if doubtful."""
    rated = []
    for logit, score in zip(logits, scores, strict=True):
        mask = largest(cv2.resize(logit, pixels.shape[1::-1], interpolation=cv2.INTER_CUBIC) > 0)
        if 0.25 < mask.mean() < 0.92:
            stability = (logit > 1).sum() / (logit > -1).sum()
            rated.append((score + stability + solidity(mask) - 2 * border(mask).mean(), mask))
    if not rated:
        return None
    rating, mask = max(rated, key=lambda pair: pair[0])
    grey = ndimage.gaussian_filter(pixels.mean(2), 1)
    background = np.median(grey[~mask])
    rim = mask & ~ndimage.binary_erosion(mask, iterations=6)
    has_halo = taxon not in SHARP_SPINES and (grey[rim] > background).mean() > 0.45
    if taxon in BLURRED_SPINES or has_halo:
        dark = largest(mask & (grey < background - 0.15 * (background - np.percentile(grey, 5))))
        min_solidity = 0.86 if taxon in BLURRED_SPINES else 0.94
        if dark.sum() < 0.65 * mask.sum() or solidity(dark) < min_solidity:
            return None
        mask = dark
    elif rating < (2.6 if taxon in SHARP_SPINES else 2.85):
        return None
    if border(mask).mean() > 0.12 or mask.sum() > 0.86 * mask.any(0).sum() * mask.any(1).sum():
        return None
    smoothing = 0.7 if taxon in SHARP_SPINES | BLURRED_SPINES else 3
    smooth = np.pad(ndimage.gaussian_filter(mask * 1.0, smoothing), 1)
    curves = contour_generator(z=smooth).lines(0.5)
    return Outline.through(max(map(np.asarray, curves), key=len) - 0.5)


def write_labels(proposals: Iterator[tuple[Path, Floats, Floats]], target: Path) -> None:
    arrays: dict[str, np.ndarray] = {}
    for index, (file, logits, scores) in enumerate(proposals):
        pixels, taxon = fitted(read_image(file).pixels, STORED_SIDE), file.parent.name
        if outline := choose(pixels, taxon, logits, scores):
            kind = "spiny" if taxon in SHARP_SPINES | BLURRED_SPINES else "smooth"
            _, jpeg = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 95])
            arrays[f"{kind}-{index}"] = jpeg
            arrays[f"outline-{index}"] = outline.points.astype(np.float32)
    np.savez(target, allow_pickle=False, **arrays)


def propose(folder: Path) -> Iterator[tuple[Path, Floats, Floats]]:
    """Run SAM on ten crops of each smooth taxon, and on more and larger crops of spiny taxa."""
    taxa = {taxon.name: sorted(taxon.iterdir()) for taxon in sorted(folder.iterdir())}
    spiny = SHARP_SPINES | BLURRED_SPINES
    smooth = [name for name in taxa if name not in spiny]
    yield from candidates([file for name in smooth for file in taxa[name][:10]], 5)
    yield from candidates([file for name in sorted(spiny) for file in taxa[name][:12]], 3)
    yield from candidates([file for name in sorted(SHARP_SPINES) for file in taxa[name][12:22]], 2)


if __name__ == "__main__":
    write_labels(propose(Path(sys.argv[1])), Path(sys.argv[2]))
