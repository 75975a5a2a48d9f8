summary: Removes noise, stains, watermarks and seals
training_data: 1,500 synthetic pages, with five copyright-free photographs from scikit-image,
  degraded online at each iteration, and 30 pairs of NoisyOffice
  (España-Boquera, Pastor-Pellicer, Castro-Bleda and Zamora-Martínez).
license: Apache-2.0. The copy of NoisyOffice that was used states no license.
metrics: On held-out synthetic pages, Tesseract's character error rate falls from 23% to 8% (denoise),
  27% to 0.2% (watermark) and 21% to 1% (seal).
limitations: Photographs, black seals, image watermarks, or use as evidence. Faint pencil may be
  removed as noise.
