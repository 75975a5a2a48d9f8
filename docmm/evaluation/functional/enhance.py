"""Image quality and binarization metrics. Images are uint8, with a dark foreground."""

import cv2
import numpy as np
from rapidfuzz.distance import Levenshtein
from skimage.metrics import structural_similarity
from skimage.morphology import thin

MAX_PSNR = 60.0
"""The PSNR of identical images in dB, so that one such page does not make a mean infinite."""


def _to_grayscale(image: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) if image.ndim == 3 else image


def compute_psnr(prediction: np.ndarray, target: np.ndarray) -> float:
    """Compute the peak signal-to-noise ratio.

    Args:
        prediction, target: Images of the same shape.

    Returns:
        The PSNR in dB, at most ``MAX_PSNR``.
    """
    return min(cv2.PSNR(prediction, target), MAX_PSNR)


def compute_ssim(prediction: np.ndarray, target: np.ndarray) -> float:
    """Compute the structural similarity in grayscale, with the Gaussian window of Wang et al.

    Args:
        prediction, target: RGB or grayscale images of the same size. A side shorter than the
            window's 11 pixels is padded.

    Returns:
        The mean SSIM, at most 1.
    """
    padding = [(0, max(11 - length, 0)) for length in target.shape[:2]]
    ssim = structural_similarity(
        np.pad(_to_grayscale(prediction), padding, 'edge'),
        np.pad(_to_grayscale(target), padding, 'edge'),
        gaussian_weights=True,
        use_sample_covariance=False,
        data_range=255,
    )
    return float(ssim)


def _compute_gradient_magnitude(image: np.ndarray) -> np.ndarray:
    gray = _to_grayscale(image)
    return cv2.magnitude(cv2.Sobel(gray, cv2.CV_32F, 0, 1), cv2.Sobel(gray, cv2.CV_32F, 1, 0))


def compute_edge_error(prediction: np.ndarray, target: np.ndarray) -> float:
    """Compute the relative error of the Sobel gradient magnitude.

    Args:
        prediction, target: RGB or grayscale images of the same size.

    Returns:
        The summed absolute error, divided by the target's summed magnitude.
    """
    pred_magnitude = _compute_gradient_magnitude(prediction)
    gt_magnitude = _compute_gradient_magnitude(target)
    return float(np.abs(pred_magnitude - gt_magnitude).sum() / max(gt_magnitude.sum(), 1))


def compute_f_measure(
    pred_mask: np.ndarray, gt_mask: np.ndarray, recall_mask: np.ndarray | None = None
) -> float:
    """Compute the pixel F-measure of a binarization.

    Args:
        pred_mask, gt_mask: Boolean foreground masks of shape ``(H, W)``.
        recall_mask: The pixels over which recall is computed; by default ``gt_mask``.

    Returns:
        A score in [0, 1].
    """
    if recall_mask is None:
        recall_mask = gt_mask
    precision = gt_mask[pred_mask].mean() if pred_mask.any() else 1.0
    recall = pred_mask[recall_mask].mean() if recall_mask.any() else 1.0
    return float(2 * precision * recall / max(precision + recall, 1e-12))


def compute_drd(pred_mask: np.ndarray, gt_mask: np.ndarray) -> float:
    """Compute the distance-reciprocal distortion of a binarization.

    Args:
        pred_mask, gt_mask: Boolean foreground masks of shape ``(H, W)``.

    Returns:
        The total distortion, divided by the number of non-uniform 8x8 blocks of ``gt_mask``.
    """
    distances = np.hypot(*np.mgrid[-2:3, -2:3])
    weights = np.divide(1, distances, out=np.zeros((5, 5)), where=distances > 0)
    kernel = weights / weights.sum()
    foreground_density, background_density = (
        cv2.filter2D(mask.astype(float), -1, kernel, borderType=cv2.BORDER_CONSTANT)
        for mask in (gt_mask, ~gt_mask)
    )
    row_count, column_count = np.array(gt_mask.shape) // 8
    blocks = gt_mask[: 8 * row_count, : 8 * column_count].reshape(row_count, 8, column_count, 8)
    non_uniform_count = np.count_nonzero(blocks.sum((1, 3)) % 64)
    false_positive_distortion = background_density[pred_mask & ~gt_mask].sum()
    false_negative_distortion = foreground_density[gt_mask & ~pred_mask].sum()
    distortion = false_positive_distortion + false_negative_distortion
    return float(distortion / max(non_uniform_count, 1))


def score_image(prediction: np.ndarray, target: np.ndarray) -> dict[str, float]:
    """Compute all scores of an enhanced page.

    Args:
        prediction: An RGB image, or a binarized image of shape ``(H, W)``.
        target: The ground truth, of the same size.

    Returns:
        For RGB: ``psnr``, ``ssim`` and ``edge_error``. For a binarization, DIBCO's ``f``,
        ``pseudo_f``, ``psnr`` and ``drd``. The pseudo F-measure has its 2010 definition, in which
        recall is computed on the skeleton of the ground truth.
    """
    if prediction.ndim == 3:
        return {
            'psnr': compute_psnr(prediction, target),
            'ssim': compute_ssim(prediction, target),
            'edge_error': compute_edge_error(prediction, target),
        }
    pred_mask = prediction < 128
    gt_mask = _to_grayscale(target) < 128
    return {
        'f': compute_f_measure(pred_mask, gt_mask),
        'pseudo_f': compute_f_measure(pred_mask, gt_mask, thin(gt_mask)),
        'psnr': compute_psnr(pred_mask * np.uint8(255), gt_mask * np.uint8(255)),
        'drd': compute_drd(pred_mask, gt_mask),
    }


def compute_character_error_rate(pred_text: str, gt_text: str) -> float:
    """Compute the character error rate.

    Args:
        pred_text, gt_text: The texts. Each run of whitespace counts as one space.

    Returns:
        The edit distance, divided by the length of ``gt_text``.
    """
    pred_text = ' '.join(pred_text.split())
    gt_text = ' '.join(gt_text.split())
    return Levenshtein.distance(pred_text, gt_text) / max(len(gt_text), 1)
